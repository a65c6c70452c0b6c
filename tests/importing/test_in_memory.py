import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import signa_scale as signa
from signa_scale.store.ids import NodeIds

QUICK = {"train.epochs": 1, "model.dim": 8}
JUNK = [
    *({"a": 1}, 7, 1.5, {1, 2}, b"edges.csv", object(), len, np.float64(1), pd.DataFrame),
    *([object(), object()], [{"a": 1}], [(object(), 1)], [b"a", b"b"], [nx.path_graph(2)]),
    np.array([[{}, {}]] * 3),
]


def ids_of(graph):
    return NodeIds(graph).columns(np.arange(graph.num_nodes))["id"].to_pylist()


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("names", [[5, 7, 9, 11], list("abcd"), [(0, 0), (0, 1), (1, 0), (1, 1)]])
def test_a_network_keeps_its_names_and_lone_nodes(tmp_path, kind, names):
    a, b, c, alone = names
    network = kind([(a, b), (b, a), (b, c), (c, c)])
    network.add_node(alone)
    graph = signa.import_graph(network, tmp_path / "g")
    assert ids_of(graph) == [str(name) if isinstance(name, tuple) else name for name in names]
    assert np.diff(graph.structure.indptr).tolist() == [1, 2, 1, 0]
    assert graph.schema.structural


def test_node_attributes_are_columns(tmp_path):
    network = nx.path_graph(3)
    vectors = [np.array([0.5, 2]), torch.tensor([1.5, 3]), (2.5, 4)]
    for node, vector, club in zip(network, vectors, "aba", strict=True):
        network.nodes[node].update(vector=vector, club=club, id=f"n{node}")
    network.nodes[0]["age"], network.nodes[1]["age"] = 10, 20.0
    graph = signa.import_graph(network, tmp_path / "g", label="club")
    assert graph.features.tolist() == [[0.5, 2, 10], [1.5, 3, 20], [2.5, 4, 15]]
    assert (graph.schema.class_names, graph.labels.tolist()) == (["a", "b"], [0, 1, 0])


def test_names_that_are_written_alike_are_refused(tmp_path):
    with pytest.raises(signa.SignaError, match="both written 1"):
        signa.import_graph(nx.Graph([(1, "1")]), tmp_path / "g")


def test_a_node_named_by_a_tuple_can_be_looked_up(tmp_path):
    run = signa.train(nx.grid_2d_graph(3, 3), tmp_path / "run", settings=QUICK)
    embeddings = signa.embed(run.path)
    assert np.array_equal(embeddings.lookup((1, 0)), embeddings[3])
    assert np.array_equal(embeddings.lookup([(2, 2), (0, 1)]), embeddings[[8, 1]])


@pytest.mark.parametrize(
    "edges",
    [pd.DataFrame({"source": list("abc"), "target": list("bca")}), sparse.eye_array(3, k=1)],
)
def test_train_takes_edges_alone(tmp_path, edges):
    assert signa.train(edges, tmp_path / "run", settings=QUICK).graph().num_nodes == 3


@pytest.mark.parametrize("name", ["graph", "edges", "nodes", "features", "labels", "out", "like"])
def test_import_says_what_it_takes(tmp_path, name):
    good = {"out": tmp_path / "g"} | ({} if name == "graph" else {"edges": [(0, 1), (1, 2)]})
    for junk in JUNK:
        with pytest.raises(signa.SignaError, match=f"`{name}` takes"):
            signa.import_graph(**good | {name: junk})


@pytest.mark.parametrize("name", ["graph", "edges", "nodes", "features", "labels"])
def test_lists_of_the_wrong_shape_are_refused(tmp_path, name):
    good = {} if name == "graph" else {"edges": [(0, 1), (1, 2)]}
    for junk in ([1, "a", None, [2]], [[[1, 2]], [[3, 4]]], [(None, 1), ("a", None)]):
        with pytest.raises(signa.SignaError):
            signa.import_graph(out=tmp_path / "g", **good | {name: junk})


@pytest.mark.parametrize("name", ["label", "source", "delimiter", "header", "dataset", "encoding"])
def test_options_of_the_wrong_type_are_refused(tmp_path, name):
    with pytest.raises(signa.SignaError, match=f"`{name}` takes"):
        signa.import_graph([(0, 1)], tmp_path / "g", **{name: object()})


@pytest.mark.parametrize("name", ["graph", "out", "config", "settings"])
def test_train_says_what_it_takes(tmp_path, name):
    good = {"graph": nx.path_graph(3), "out": tmp_path / "run"}
    for junk in JUNK[name == "settings" :] + [None] * (name in good):
        with pytest.raises(signa.SignaError, match=f"`{name}` takes"):
            signa.train(**good | {name: junk})
    assert not (tmp_path / "run").exists()
