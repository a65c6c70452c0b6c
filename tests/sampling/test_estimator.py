"""The sampled loss against a plain, dense equation 12."""

import itertools
from functools import partial

import pytest
import torch
from graphs import adjacency, store, topology
from references import dense_info_nce, dense_loss, every_draw

from signa_scale.config import LossConfig, SamplerConfig
from signa_scale.nn.losses import build_loss
from signa_scale.nn.losses.norm_jsd import norm_jsd
from signa_scale.runtime.replay import Replayer
from signa_scale.sampling.anchors import AnchorStream
from signa_scale.sampling.pairs import PairSampler
from signa_scale.sampling.topology import random_lots

GRAPHS = {
    "star": (5, [(0, leaf) for leaf in range(1, 5)]),
    "clique": (4, list(itertools.combinations(range(4), 2))),
    "isolated": (6, [(0, 1), (1, 2), (2, 0), (2, 3)]),
    "no edges": (4, []),
    "one node": (1, []),
}


def neighbor_lists(graph):
    return adjacency(graph.structure).tolil().rows.tolist()


def embeddings(num_nodes):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(num_nodes, 3, dtype=torch.float64, generator=generator, requires_grad=True)


def roomy_edges(graph, sources, targets):
    lots = random_lots(16, torch.Generator())
    return topology(graph).some_edges_into(sources, targets, slots=12, lots=lots)


def assert_unbiased(
    graph, config, batch_size, num_uniform=0, pool_size=None, padded=False, estimator="norm_jsd"
):
    estimate = build_loss(LossConfig(estimator=estimator))
    neighbors, z = neighbor_lists(graph), embeddings(graph.num_nodes)
    find_edges = partial(roomy_edges, graph) if padded else None
    sampler = PairSampler(topology(graph), config, torch.float64)
    weights = torch.tensor(adjacency(graph.structure).toarray())
    expected, mass = 0, 0
    for chance, draw in every_draw(neighbors, config, batch_size, num_uniform, weights):
        rows, weighed = sampler.weigh(draw, graph.num_nodes, find_edges)
        pools = [None]
        if pool_size and len(rows) > pool_size:
            pools = list(map(torch.tensor, itertools.combinations(range(len(rows)), pool_size)))
        for pool in pools:
            loss = estimate(z[rows], weighed.with_pool(pool)) / batch_size
            expected = expected + chance / len(pools) * loss
        mass += chance
    reference = dense_loss(z, neighbors, config.mask_rate, estimator, weights)
    assert mass == pytest.approx(1)
    # The store keeps `reach` in fp32, which sets the tolerance.
    torch.testing.assert_close(expected, reference, rtol=0, atol=2e-7)
    gradients = (torch.autograd.grad(loss, z)[0] for loss in (expected, reference))
    torch.testing.assert_close(*gradients, rtol=0, atol=2e-7)


@pytest.mark.parametrize("mask_rate", [0, 0.4, 1])
@pytest.mark.parametrize("name", GRAPHS)
def test_expected_loss_and_gradient_equal_the_dense_ones(tmp_path, name, mask_rate):
    graph = store(tmp_path / "g", *GRAPHS[name])
    config = SamplerConfig(mask_rate=mask_rate)
    assert_unbiased(graph, config, batch_size=1, num_uniform=1)
    if graph.num_nodes > 1:
        assert_unbiased(graph, config, batch_size=2)


@pytest.mark.parametrize(
    ("positives", "batch_size", "num_uniform", "pool_size"),
    [
        (0, 2, 0, None),
        (0, 5, 0, None),
        (2, 2, 0, None),
        (1, 2, 1, None),
        (1, 2, 0, 2),
        (1, 3, 0, 1),
    ],
)
def test_every_batch_shape_is_unbiased(tmp_path, positives, batch_size, num_uniform, pool_size):
    graph = store(tmp_path / "g", 5, [(0, 1), (1, 2), (1, 3)])
    config = SamplerConfig(mask_rate=0.4, positives=positives)
    assert_unbiased(graph, config, batch_size, num_uniform, pool_size)


@pytest.mark.parametrize(
    ("positives", "batch_size", "num_uniform", "padded"),
    [(1, 2, 0, False), (1, 1, 1, False), (2, 2, 0, False), (0, 3, 0, False), (1, 2, 0, True)],
)
def test_weighted_batches_are_unbiased(tmp_path, positives, batch_size, num_uniform, padded):
    graph = store(tmp_path / "g", *GRAPHS["isolated"], weights=[1, 8, 0.25, 3])
    config = SamplerConfig(mask_rate=0.4, positives=positives)
    assert_unbiased(graph, config, batch_size, num_uniform, padded=padded)


@pytest.mark.parametrize("pool_size", [None, 2])
@pytest.mark.parametrize("name", ["star", "isolated"])
def test_plain_jsd_is_unbiased(tmp_path, name, pool_size):
    graph = store(tmp_path / "g", *GRAPHS[name])
    assert_unbiased(graph, SamplerConfig(), batch_size=2, pool_size=pool_size, estimator="jsd")


@pytest.mark.parametrize("mask_rate", [0, 0.4])
@pytest.mark.parametrize("name", ["star", "clique", "isolated"])
def test_info_nce_on_a_whole_graph_has_the_dense_gradient(tmp_path, name, mask_rate):
    graph, config = (
        store(tmp_path / "g", *GRAPHS[name]),
        SamplerConfig(mask_rate=mask_rate, positives=0),
    )
    neighbors, z = neighbor_lists(graph), embeddings(graph.num_nodes)
    sampler = PairSampler(topology(graph), config, torch.float64)
    rows, pairs = sampler.sample(torch.arange(len(z)), range(len(z)), torch.Generator())
    loss = build_loss(LossConfig(estimator="infonce", temperature=0.2))(z[rows], pairs) / len(z)
    reference = dense_info_nce(z, neighbors, mask_rate, 0.2)
    torch.testing.assert_close(*(torch.autograd.grad(value, z)[0] for value in (loss, reference)))
    if mask_rate == 0:
        torch.testing.assert_close(loss, reference)


@pytest.mark.parametrize("pool_size", [None, 3])
@pytest.mark.parametrize("name", ["star", "isolated", "no edges"])
def test_padded_batches_are_unbiased(tmp_path, name, pool_size):
    graph = store(tmp_path / "g", *GRAPHS[name])
    assert_unbiased(graph, SamplerConfig(), batch_size=2, pool_size=pool_size, padded=True)


@pytest.mark.parametrize(
    ("batch_size", "negatives", "edge_slots"),
    [(1, 8, None), (3, 3, None), (3, 12, None), (4, 6, 3)],
)
def test_the_real_samplers_long_run_mean_is_the_dense_loss(
    tmp_path, monkeypatch, batch_size, negatives, edge_slots
):
    monkeypatch.setattr(PairSampler, "_edge_slots", lambda *_: edge_slots)
    edges = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (4, 5)]
    graph, config = store(tmp_path / "g", 7, edges), SamplerConfig(negatives=negatives)
    sampler = PairSampler(topology(graph), config, torch.float64)
    stream = AnchorStream(graph.structure.graph_ptr, batch_size, seed=0)
    z, generator = embeddings(7), torch.Generator().manual_seed(0)
    epochs, position = torch.zeros(500, 1 + z.numel(), dtype=torch.float64), 0
    while position < 7 * len(epochs):
        span = stream.span_at(position)
        anchors = torch.from_numpy(stream.anchors(span))
        if edge_slots:
            degrees, replayer = topology(graph).degree(anchors).double(), Replayer(anchors.device)
            rows, pairs = sampler.sample_padded(
                anchors, degrees, int(degrees.sum()), range(7), generator, replayer
            )
        else:
            rows, pairs = sampler.sample(anchors, range(7), generator)
        loss = norm_jsd(z[rows], pairs) / 7
        gradient = torch.autograd.grad(loss, z)[0]
        epochs[position // 7] += torch.cat([loss.detach()[None], gradient.flatten()])
        position = span.end
    loss = dense_loss(z, neighbor_lists(graph), config.mask_rate)
    reference = torch.cat([loss.detach()[None], torch.autograd.grad(loss, z)[0].flatten()])
    standard_error = epochs.std(0) / len(epochs) ** 0.5
    assert standard_error[0] < 0.02 * reference[0]
    assert ((epochs.mean(0) - reference).abs() < 4 * standard_error).all()
