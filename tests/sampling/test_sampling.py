import itertools

import numpy as np
import pytest
import torch
from graphs import CPU, adjacency, dense_features, store, tiny, topology
from scipy import stats
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from signa_scale.sampling.anchors import AnchorStream
from signa_scale.tensors.permutation import permute
from signa_scale.training.job import build_loader


def spans(stream, epochs, position=0):
    while position < epochs * stream.epoch_size:
        yield (span := stream.span_at(position))
        position = span.end


@pytest.mark.parametrize("size", [1, 2, 3, 7, 16, 17, 1000, 65_537])
def test_permute_is_one_to_one(size):
    assert sorted(permute(np.arange(size), size, seed=3)) == list(range(size))


@pytest.mark.parametrize(("size", "places"), [(3, [0, 1]), (7, [0, 1]), (9, [2, 5]), (12, [0, 11])])
def test_every_pair_of_nodes_is_equally_likely_to_share_a_batch(size, places):
    counts = np.zeros((size, size))
    for seed in range(15 * size * size):
        counts[tuple(permute(np.array(places), size, seed))] += 1
    assert stats.chisquare(counts[~np.eye(size, dtype=bool)]).pvalue > 1e-3


def test_neighbouring_anchors_of_a_large_graph_are_unrelated():
    size = 3_000_000_019
    order = permute(np.arange(200_000), size, seed=0)
    cells = np.bincount(order[::2] * 16 // size * 16 + order[1::2] % 16)
    gaps = np.bincount(np.diff(order) % size * 64 // size)
    assert min(stats.chisquare(cells).pvalue, stats.chisquare(gaps).pvalue) > 1e-3


@pytest.mark.parametrize("batch_size", [1, 4, 10, 100])
@pytest.mark.parametrize("sizes", [[13], [1, 22, 5, 9]])
def test_each_node_is_an_anchor_once_an_epoch_within_its_graph(sizes, batch_size):
    graph_ptr = np.cumsum([0, *sizes])
    stream = AnchorStream(graph_ptr, batch_size, seed=0)
    every = list(spans(stream, epochs=3))
    batches = [stream.anchors(span) for span in every]
    epochs = np.concatenate(batches).reshape(3, -1)
    assert (np.sort(epochs) == np.arange(sum(sizes))).all()
    assert (epochs[0] != epochs[1]).any()
    for done, (span, anchors) in enumerate(zip(every, batches, strict=True)):
        assert len(anchors) <= batch_size
        assert span.first_node <= anchors.min() <= anchors.max() < span.first_node + span.num_nodes
        assert span.num_nodes == sizes[graph_ptr.tolist().index(span.first_node)]
        assert stream.batches_left(span.position, 3) == len(every) - done


def test_the_order_of_anchors_does_not_depend_on_the_batch_size():
    streams = [AnchorStream(np.array([0, 9, 40]), size, seed=5) for size in (3, 16)]
    one, other = (np.concatenate([s.anchors(span) for span in spans(s, 2)]) for s in streams)
    assert (one == other).all()


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_the_same_seed_gives_the_same_batches_in_any_order(graph, tmp_path, encoder, backend):
    def batches(seed, order):
        config = tiny({"model.encoder": encoder, "sampler.backend": backend, "train.seed": seed})
        loader = build_loader(graph, config, CPU, tmp_path)
        every = list(spans(loader.stream, epochs=1))
        torch.rand(len(order))
        before = torch.get_rng_state()
        loaded = {i: loader.load(every[i]) for i in order}
        assert torch.equal(before, torch.get_rng_state())
        return loaded

    first, again, other = batches(0, [0, 1, 2, 3]), batches(0, [3, 1]), batches(1, [1])
    for i in again:
        torch.testing.assert_close(first[i], again[i], rtol=0, atol=0)
    assert not torch.equal(first[1].n_id, other[1].n_id)
    assert torch.equal(first[0].x, dense_features(graph)[first[0].n_id])


def test_batches_of_several_graphs_stay_in_one(tmp_path):
    edges = [(0, 1), (1, 2), (3, 4), (5, 6), (6, 9)]
    graph = store(tmp_path / "g", 10, edges, graph_ptr=np.array([0, 3, 10]))
    config = tiny({"model.encoder": "gconv", "train.batch_size": 2})
    loader = build_loader(graph, config, CPU, tmp_path)
    for span in spans(loader.stream, epochs=4):
        assert len((loader.load(span).n_id >= 3).unique()) == 1


def test_sampled_neighbours_are_distinct_real_and_equally_likely(graph):
    generator, nodes = torch.Generator().manual_seed(0), torch.zeros(3000, dtype=torch.long)
    owner, found = topology(graph).sample_neighbors(nodes, 5, generator)
    assert (owner.bincount() == 5).all()
    assert (found.view(-1, 5).sort().values.diff() > 0).all()
    neighbors, counts = found.unique(return_counts=True)
    assert neighbors.tolist() == adjacency(graph.structure)[[0]].indices.tolist()
    assert stats.chisquare(counts).pvalue > 1e-3


def test_edges_are_found_across_scan_chunks(graph, monkeypatch):
    monkeypatch.setattr("signa_scale.sampling.topology.SCAN_CHUNK", 7)
    sources, targets = torch.tensor([210, 0, 5, 17]), torch.arange(0, 211, 2)
    found = topology(graph).edges_into(sources, targets)
    expected = adjacency(graph.structure)[sources.numpy()][:, targets.numpy()].nonzero()
    assert [part.tolist() for part in found[:2]] == [part.tolist() for part in expected]


class LargestNewTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not function.is_view:
            sizes = (t.numel() for t in tree_leaves(result) if isinstance(t, torch.Tensor))
            self.size = max(self.size, *sizes, 0)
        return result


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_a_batch_makes_nothing_the_size_of_the_graph(tmp_path, encoder):
    size = 300_000
    ring = np.stack([np.arange(size), (np.arange(size) + 1) % size], axis=1)
    graph = store(tmp_path / "g", size, ring, np.ones((size, 2)))
    loader = build_loader(graph, tiny({"model.encoder": encoder}), CPU, tmp_path)
    with LargestNewTensor() as largest:
        for span in itertools.islice(spans(loader.stream, 1), 3):
            loader.load(span)
    assert 0 < largest.size < 6000
