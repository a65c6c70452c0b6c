"""Edge weights, from the store through sampling and propagation, against dense matrices."""

import numpy as np
import pytest
import torch
from graphs import adjacency, dense_features, planted_arrays, store, tiny, topology
from sklearn.preprocessing import normalize

import signa_scale as signa
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.sampling.topology import random_lots
from signa_scale.store.adjacency import Structure
from signa_scale.store.structure import write_training_subgraph


@pytest.fixture(scope="module")
def listed():
    edges, x, _, roles = planted_arrays()
    return edges, np.random.default_rng(0).lognormal(0, 2, len(edges)), x, roles


@pytest.fixture(scope="module")
def weighted(listed, tmp_path_factory):
    edges, weights, x, roles = listed
    return store(
        tmp_path_factory.mktemp("w") / "g", len(x), edges, x, weights=weights, splits=roles
    )


def normalised(graph):
    """Â, in which a node's self-loop has the mean weight of its edges."""
    a = adjacency(graph.structure).toarray()
    a += np.diag(np.where(a.any(1), a.sum(1) / (a > 0).sum(1).clip(1), 1))
    return a / np.sqrt(np.outer(a.sum(1), a.sum(1)))


@pytest.mark.parametrize("seed", range(4))
def test_repeats_add_up_in_any_chunks(tmp_path, monkeypatch, seed):
    for name in (
        "disk.chunks.CHUNK_VALUES",
        "store.adjacency.CHUNK_VALUES",
        "store.edge_sort.RUN_KEYS",
    ):
        monkeypatch.setattr(f"signa_scale.{name}", 32)
    rng = np.random.default_rng(seed)
    edges, weights = (60 * rng.random((400, 2)) ** 3).astype(int), rng.random(400) + 0.1
    roles = np.append(1, rng.integers(1, 3, 59))[:, None]
    graph, expected = (
        store(tmp_path / "g", 60, edges, weights=weights, splits=roles),
        np.zeros((60, 60)),
    )
    np.add.at(expected, tuple(edges.T), weights)
    expected += expected.T
    np.fill_diagonal(expected, 0)
    write_training_subgraph(graph, tmp_path)
    within = expected[roles[:, 0] == 1][:, roles[:, 0] == 1]
    for structure, a in ((graph.structure, expected), (Structure.open(tmp_path, True), within)):
        chances = normalize(a, "l1")
        np.testing.assert_allclose(adjacency(structure).toarray(), a, rtol=1e-6)
        np.testing.assert_allclose(structure.reach, chances.sum(0), rtol=1e-5)
        np.testing.assert_allclose(
            structure.weights.running_shares, chances.cumsum(1)[a > 0], atol=1e-6
        )


def test_an_edge_of_no_positive_weight_stays_and_hardly_counts(tmp_path):
    graph = store(tmp_path / "g", 4, [(0, 1), (0, 2), (2, 0), (0, 3)], weights=[2, 5, -9, 0])
    np.testing.assert_allclose(adjacency(graph.structure).toarray()[0], [0, 2, 0.02, 0.02])


def test_positives_are_drawn_by_weight(weighted):
    nodes = torch.tensor([0, 5, 210]).repeat_interleave(40_000)
    drawn = topology(weighted).random_neighbor(nodes, random_lots(len(nodes), torch.Generator()))
    shares = np.stack([np.bincount(row, minlength=211) for row in drawn.view(3, -1)]) / 40_000
    chances = normalize(adjacency(weighted.structure).toarray()[[0, 5]], "l1")
    np.testing.assert_allclose(shares[:2], chances, atol=0.008)
    assert shares[2, 210] == 1


def test_sampled_blocks_have_the_whole_graphs_weights(weighted, backend):
    sampler = NeighborhoodSampler(topology(weighted), (-1, -1), backend)
    n_id, (_, outer) = sampler.sample(torch.arange(9), seed=0)
    columns = min(outer.num_columns, len(n_id))
    expected = normalised(weighted)[:9, n_id[:columns]]
    np.testing.assert_allclose(outer.to_dense()[:, :columns], expected, atol=1e-6)


def test_channels_and_the_spectrum_use_the_weights(weighted, tmp_path):
    run = signa.train(
        weighted, tmp_path / "run", tiny({"embed.channels": "signa,signa+1,spectrum"})
    )
    h, spread = np.split(signa.embed(run).array[:, :32], 2, axis=1)
    np.testing.assert_allclose(spread, normalize(normalised(weighted) @ h), atol=1e-5)
    degree = np.diff(weighted.structure.indptr)
    damping = np.sqrt((degree + 1) / (degree + 1 + 0.1 * degree.mean()))
    values = np.linalg.eigvalsh((normalised(weighted) * np.outer(damping, damping))[:-1, :-1])
    np.testing.assert_allclose(np.load(run.spectrum.values_file)[:3], values[:-4:-1], atol=1e-3)


def test_only_the_ratios_of_weights_matter(listed, weighted, tmp_path):
    edges, weights, x, _ = listed
    scaled = store(tmp_path / "g", len(x), edges, x, weights=weights * 2**20)
    config = tiny({"model.encoder": "gconv"})
    one, other = (
        signa.embed(signa.train(g, tmp_path / f"run{n}", config))
        for n, g in enumerate((weighted, scaled))
    )
    np.testing.assert_allclose(one, other, atol=1e-4)


def test_the_encoder_and_its_export_take_the_listed_weights(listed, weighted, tmp_path):
    run = signa.train(weighted, tmp_path / "run", tiny({"model.encoder": "gconv"}))
    inputs = dense_features(weighted), torch.tensor(listed[0].T), torch.tensor(listed[1]).float()
    np.testing.assert_allclose(
        signa.load_encoder(run)(*inputs).detach(), signa.embed(run), atol=1e-4
    )
    session = pytest.importorskip("onnxruntime").InferenceSession(
        signa.export(run, tmp_path / "encoder.onnx")
    )
    names = "x", "edge_index", "edge_weight"
    (h,) = session.run(
        None, {name: value.numpy() for name, value in zip(names, inputs, strict=True)}
    )
    np.testing.assert_allclose(h, signa.embed(run), atol=1e-4)
    with pytest.raises(signa.SignaError, match="edge_weight"):
        signa.load_encoder(run)(*inputs[:2])
