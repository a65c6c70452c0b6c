"""Sizes past 2^31 (in sparse files), a hub with a million neighbours, and overlap."""

import threading

import numpy as np
import pytest
import torch
from graphs import CPU, store, tiny

from signa_scale.disk.npy import map_array
from signa_scale.disk.row_file import RowFile
from signa_scale.inference.embedder import Embedder
from signa_scale.nn.model import Signa
from signa_scale.runtime.threads import worked_ahead
from signa_scale.sampling.topology import Topology
from signa_scale.store.adjacency import Structure, csr_edges
from signa_scale.tensors.products import sum_rows
from signa_scale.tensors.rows import as_tensor, feature_tensors, select_rows
from signa_scale.training.job import build_loader

FAR = 2**31 + 5


def ending_in(path, length, tail):
    """A file of `length` rows, of which only the last few take any disk."""
    array = np.lib.format.open_memmap(path, "w+", tail.dtype, (length, *tail.shape[1:]))
    array[-len(tail) :] = tail
    return map_array(path)


def test_edges_past_2_to_the_31(tmp_path):
    indices = ending_in(tmp_path / "i.npy", FAR + 4, np.array([2, 3, 1, 1], np.int32))
    indptr = np.array([0, FAR, FAR + 2, FAR + 3, FAR + 4])
    topology = Topology.of(Structure(indptr, indices, np.ones(4), np.array([0, 4])), CPU.device)
    nodes = torch.tensor([1, 3])
    assert topology.sample_neighbors(nodes, -1, torch.Generator())[1].tolist() == [2, 3, 1]
    assert len(topology.sample_neighbors(torch.tensor([0]), 10, torch.Generator())[1]) == 10
    assert [part.tolist() for part in topology.edges_into(nodes, nodes)[:2]] == [[0, 1], [1, 0]]
    (edges,) = csr_edges(indptr, indices, slice(1, 4))
    assert edges.tolist() == [[1, 2], [1, 3], [2, 1], [3, 1]]


def test_dense_values_past_2_to_the_31(tmp_path):
    num_rows, row = FAR // 128 + 2, np.arange(128, dtype=np.float32)[None]
    file = RowFile.create(tmp_path / "x.npy", (num_rows, 128), np.float32, is_shared=False)
    file.write(num_rows - 1, row)
    table, last = as_tensor(map_array(tmp_path / "x.npy")), torch.tensor([num_rows - 1])
    assert (select_rows(table, last).numpy() == row).all()
    assert (sum_rows(table, torch.tensor([0, 1]).int(), last.int(), None).numpy() == row).all()


def test_sparse_values_past_2_to_the_31(tmp_path):
    indices = ending_in(tmp_path / "i.npy", FAR + 2, np.array([1, 3], np.int32))
    values = ending_in(tmp_path / "v.npy", FAR + 2, np.array([5, 7], np.float16))
    features = feature_tensors((np.array([0, FAR, FAR + 2]), indices, values), 4)
    assert select_rows(features, torch.tensor([1])).to_dense().tolist() == [[0, 5, 0, 7]]


def test_a_hub_with_a_million_neighbours(tmp_path):
    size = 1_000_001
    edges = np.stack([np.zeros(size - 1), np.arange(1, size)], axis=1)
    graph = store(tmp_path / "g", size, edges, np.ones((size, 2)))
    changes = {"model.encoder": "gconv", "model.dim": 4, "features.scaling": "none"}
    config = tiny(changes | {"embed.batch_size": 100_000, "model.layer_norm": False})
    loader = build_loader(graph, config, CPU, tmp_path)
    loader.stream.anchors = lambda span: np.arange(span.size)
    batch = loader.load(loader.stream.span_at(0))
    assert len(batch.n_id) < 100
    assert len(batch.pairs.edge_rows) < 100

    encoder = Signa(2, config).encoder.eval()
    Embedder(encoder, graph, config, CPU).write(tmp_path / "out.npy")
    # Leaves are all alike, so sampling a few of them and scaling up is exact.
    sampled = encoder.encode(batch.x, batch.blocks).detach()
    np.testing.assert_allclose(map_array(tmp_path / "out.npy")[:2], sampled[:2], rtol=0.02)


def test_loading_runs_ahead_of_training_on_another_thread():
    second_loaded = threading.Event()

    def load(key):
        if key == 1:
            second_loaded.set()
        return 12 // (3 - key), threading.current_thread()

    batches = worked_ahead(range(5), load, depth=2)
    _, (value, thread) = next(batches)
    assert second_loaded.wait(30)
    assert (value, thread is threading.current_thread()) == (4, False)
    assert [next(batches)[1][0] for _ in range(2)] == [6, 12]
    with pytest.raises(ZeroDivisionError):
        next(batches)
