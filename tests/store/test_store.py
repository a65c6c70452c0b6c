import json

import numpy as np
import pytest
from graphs import adjacency, dense_features, store
from scipy import sparse

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.source import GraphSource, in_chunks
from signa_scale.store.adjacency import Structure
from signa_scale.store.structure import write_training_subgraph


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes small graphs take every path that graphs beyond memory do."""
    monkeypatch.setattr("signa_scale.disk.chunks.CHUNK_VALUES", 16)
    monkeypatch.setattr("signa_scale.store.adjacency.CHUNK_VALUES", 16)
    monkeypatch.setattr("signa_scale.store.edge_sort.RUN_KEYS", 64)


def assert_structure(structure, expected):
    assert (adjacency(structure).toarray() == expected).all()
    assert adjacency(structure).has_canonical_format
    np.testing.assert_allclose(structure.reach, expected @ (1 / expected.sum(1).clip(1)), rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_any_edge_list_becomes_a_simple_undirected_graph(tmp_path, small_chunks, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 90)
    edges = (size * rng.random((rng.integers(600), 2)) ** 3).astype(np.uint16)
    roles = np.append(1, rng.integers(4, size=size - 1))[:, None]
    source = GraphSource(size, in_chunks(edges), in_chunks(np.ones((size, 2))), splits=roles)
    graph = build(source, tmp_path / "g", StoreOptions())
    expected = np.zeros((size, size))
    expected[edges[:, 0], edges[:, 1]] = expected[edges[:, 1], edges[:, 0]] = 1
    np.fill_diagonal(expected, 0)
    assert_structure(graph.structure, expected)
    assert graph.num_edges == expected.sum() / 2

    write_training_subgraph(graph, tmp_path)
    trains = roles[:, 0] == 1
    assert_structure(Structure.open(tmp_path), expected[trains][:, trains])


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize(("density", "layout"), [(0.02, "sparse"), (0.5, "dense")])
def test_the_store_depends_on_the_features_not_their_form(
    tmp_path, small_chunks, density, layout, dtype
):
    x = sparse.random(30, 40, density, format="csr", random_state=0)
    graphs = [
        build(GraphSource(30, [], in_chunks(form)), tmp_path / str(i), StoreOptions(dtype))
        for i, form in enumerate([x, x.toarray(), np.asfortranarray(x.toarray())])
    ]
    assert len({graph.manifest for graph in graphs}) == 1
    assert graphs[0].manifest.feature_layout == layout
    np.testing.assert_allclose(dense_features(graphs[0]), x.toarray(), rtol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": [(0, 3)]}, "names node 3"),
        ({"edges": [(-1, 0)]}, "names node -1"),
        ({"x": np.ones((2, 2))}, "features for 2 nodes"),
        ({"x": np.array([[1], [np.nan], [1]])}, "Node 1 .* not a finite"),
        ({"x": sparse.csr_array([[0], [0], [np.inf]])}, "Node 2 .* not a finite"),
        ({"x": np.array([[1], [1e39], [1]])}, "Node 1 .* does not fit in float32"),
        ({"x": np.array([[1], [1], [7e4]]), "dtype": "fp16"}, "Node 2 .* does not fit in float16"),
        ({"labels": np.array([0, 1])}, "2 labels for 3 nodes"),
        ({"labels": np.array([0, 1.5, 1])}, "Node 1 has the label 1.5"),
        ({"labels": np.array([[0, 1], [2, 0], [1, 1]])}, "Node 1 has the label 2"),
        ({"graph_ptr": np.array([0, 1, 3])}, "joins two separate graphs"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, changes, message):
    with pytest.raises(SignaError, match=message):
        store(tmp_path / "g", 3, **({"edges": [(0, 1)]} | changes))
    assert not list(tmp_path.iterdir())


def test_only_a_store_is_replaced_and_only_when_asked(tmp_path):
    out, size = tmp_path / "g", {"nodes": 50, "edges": 100}
    first = signa.generate(out, **size).manifest
    with pytest.raises(SignaError, match="--overwrite"):
        signa.generate(out, **size, seed=1)
    assert signa.generate(out, **size, seed=1, overwrite=True).manifest != first
    assert signa.generate(out, **size, overwrite=True).manifest == first
    (out / "notes.txt").write_text("mine")
    with pytest.raises(SignaError, match=r"notes\.txt"):
        signa.generate(out, **size, overwrite=True)
    assert (out / "notes.txt").read_text() == "mine"


def test_a_damaged_or_newer_store_is_refused(tmp_path):
    path = store(tmp_path / "g", 3, [(0, 1)]).path
    (path / "x.npy").write_bytes((path / "x.npy").read_bytes()[:-4])
    with pytest.raises(SignaError, match=r"x\.npy is not a complete"):
        signa.Graph.open(path)
    np.save(path / "x.npy", np.ones((2, 6), np.float32))
    with pytest.raises(SignaError, match="do not match"):
        signa.Graph.open(path)
    (path / "graph.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(SignaError, match=r"version 99.*Upgrade"):
        signa.Graph.open(path)


def test_the_generator_plants_classes_in_a_power_law_graph(tmp_path):
    graph = signa.generate(tmp_path / "g", nodes=20_011, edges=100_000, features=4, classes=5)
    one, other = adjacency(graph.structure).nonzero()
    degrees = np.diff(graph.structure.indptr)
    assert 0.97 < graph.num_edges / 100_000 <= 1
    assert 0.7 < (graph.labels[one] == graph.labels[other]).mean() < 0.8
    # With a tail of exponent 3, doubling the degree leaves a quarter of the nodes.
    assert (degrees > 80).sum() / (degrees > 40).sum() == pytest.approx(0.25, abs=0.06)
