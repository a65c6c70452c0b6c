"""Stores and tables that the page cache cannot hold give the same results."""

import mmap
import threading

import numpy as np
import psutil
import pytest
import torch
from graphs import CPU, adjacency, planted_arrays, same_weights, store, tiny

import signa_scale as signa
from signa_scale.runtime import memory
from signa_scale.runtime.cores import on_shared_cores
from signa_scale.sampling.neighbor_sums import Adjacency
from signa_scale.tensors.nested import tensors_of
from signa_scale.training.job import _disk_readers, build_loader


def leave_room_for(monkeypatch, num_bytes):
    monkeypatch.setattr("signa_scale.inference.node_tables.MAX_TABLE_BYTES_IN_MEMORY", 0)
    for module in ("runtime.memory", "inference.streaming", "training.job"):
        monkeypatch.setattr(f"signa_scale.{module}.page_cache_room", lambda: num_bytes)


def weighted_graph(path):
    edges, x, labels, _ = planted_arrays()
    random = np.random.default_rng(0)
    labels = np.where(random.random(len(labels)) < 0.6, labels, -1)
    return store(path, len(x), edges, x, weights=random.uniform(1, 5, len(edges)), labels=labels)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    "changes",
    [
        {"model.encoder": "gconv"},
        {"embed.channels": "signa+2,spectrum,features+1,features+2", "embed.width": 20},
    ],
)
def test_little_memory_changes_no_result(tmp_path, monkeypatch, two_threads, changes):
    graph = weighted_graph(tmp_path / "graph")
    config = tiny(changes | {"embed.batch_size": 25, "probe.splits": 1})
    roomy = signa.train(graph, tmp_path / "roomy", config)
    embeddings, scores = signa.embed(roomy).array, signa.evaluate(roomy, tasks=["probe"])
    leave_room_for(monkeypatch, 2 * 7 * 4 * graph.num_nodes)
    cramped = signa.train(graph, tmp_path / "cramped", config)
    assert same_weights(roomy, cramped)
    np.testing.assert_allclose(signa.embed(cramped).array, embeddings, atol=1e-5)
    assert signa.evaluate(cramped, tasks=["probe"])["untrained"] == scores["untrained"]


def test_batches_that_are_loaded_ahead_leave_most_of_the_memory_free(graph, tmp_path, monkeypatch):
    loader = build_loader(graph, tiny({"model.encoder": "gconv"}), CPU, tmp_path)
    batch_bytes = sum(each.nbytes for each in tensors_of(loader.load(loader.stream.span_at(0))))
    for batches_that_fit, readers in [(1, 1), (13, 3), (1000, 8)]:
        leave_room_for(monkeypatch, batches_that_fit * batch_bytes)
        assert _disk_readers(loader) == readers


@pytest.mark.parametrize("most_edges", [1 << 21, 30])
def test_sums_for_scattered_nodes(tmp_path, monkeypatch, most_edges):
    monkeypatch.setattr("signa_scale.sampling.neighbor_sums.CHUNK_VALUES", most_edges)
    structure, random = weighted_graph(tmp_path / "graph").structure, np.random.default_rng(0)
    table = random.standard_normal((structure.num_nodes, 5), np.float32)
    wanted = adjacency(structure) @ table + structure.weights.means[:, None] * table
    for size in (1, 2, 40, 210, 211):
        nodes = np.sort(random.choice(structure.num_nodes, size, replace=False))
        sums = Adjacency(structure).closed_sums(torch.tensor(table), torch.tensor(nodes))
        np.testing.assert_allclose(sums, wanted[nodes], atol=1e-4)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": 2**32, "job/step/memory.max": "max"}),
        ("4:memory:/job\n1:cpu:/\n0::/", {"memory/job/memory.limit_in_bytes": 2**32}),
        # A container sees its own group at the root, whatever it is called outside.
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 2**32}),
    ],
)
def test_a_jobs_memory_limit_counts(tmp_path, monkeypatch, membership, files):
    for name, content in {**files, "own": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    plenty = psutil.virtual_memory()._replace(available=2**40)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: plenty)
    assert 2**30 <= memory.page_cache_room() < 2**32


def test_reading_around_a_row_stops_only_for_files_that_do_not_fit(graph, monkeypatch):
    advice = []

    class Mapping(mmap.mmap):
        def madvise(self, option):
            advice.append(option)

    assert isinstance(memory._mapping_of(graph.features[3:]), mmap.mmap)
    rows = np.frombuffer(Mapping(-1, 4096), np.uint8).reshape(64, 64)
    monkeypatch.setattr(memory, "_mapping_of", lambda array: array.base.base.obj)
    for room in (4096, 4095):
        leave_room_for(monkeypatch, room)
        with memory.read_at_random(rows) as exceeds_memory:
            assert (exceeds_memory, advice) == (room < 4096, [mmap.MADV_RANDOM] * (room < 4096))
    assert advice == [mmap.MADV_RANDOM, mmap.MADV_NORMAL]


def test_shared_cores_keep_the_order_and_are_given_back(two_threads):
    both_at_work = threading.Barrier(2, timeout=30)

    def work(number):
        both_at_work.wait()
        return 12 // (4 - number), torch.get_num_threads(), torch.is_grad_enabled()

    assert list(on_shared_cores(range(4), work)) == [(n, 1, False) for n in (3, 4, 6, 12)]
    with pytest.raises(ZeroDivisionError):
        list(on_shared_cores(range(6), work))
    assert torch.get_num_threads() == 2
