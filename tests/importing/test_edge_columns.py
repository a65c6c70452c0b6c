"""Weights, summaries of edge columns, and held-out edges."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graphs import adjacency, dense_features, ids_of, links, tiny

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.store.adjacency import csr_edges

TRADES = "source,target,rating,note,trade_id/a,b,4,x,1/b,a,1.5,y,2/c,a,-3,z,3/c,d,2,x,4"


def features(graph):
    names = [column.name for column in graph.schema.columns]
    return pd.DataFrame(dense_features(graph).numpy(), ids_of(graph), names)


def held_out(graph):
    ids = ids_of(graph)
    return sorted(
        f"{ids[u]}-{ids[v]}" for u, v in np.concatenate([*csr_edges(*graph.held_out)]) if u < v
    )


def random_edges(size=400):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(10, 50, (size, 2)), columns=["source", "target"])
    return table.assign(rating=random.normal(size=size), amount=random.choice([1, 5, np.nan], size))


def test_a_weight_is_used_and_every_other_column_is_named(read, capsys):
    graph = read(TRADES, weight="Rating")
    assert adjacency(graph.structure)[0, 1] == 5.5
    assert features(graph).loc["a", ["min rating in", "max rating out"]].tolist() == [-3, 4]
    assert "ignored: note, trade_id" in capsys.readouterr().err
    assert read(TRADES, weight="rating", edge_summaries=False).schema.structural
    assert not read(TRADES, edge_summaries=True).manifest.weighted


def test_weights_as_people_save_them(read, tmp_path):
    expected = read("source,target,w/a,b,1200.5/b,c,2", weight="w")
    network = nx.Graph([("a", "b", {"w": 1200.5, "start": "x", "end": "y"}), ("b", "c", {"w": 2})])
    for graph in (
        read("source;target;w/a;b;1200,5/b;c;2", weight="w"),
        read(["source,target,w/a,b,1000", "w,source,target/2,b,c/200.5,b,a"], weight="w"),
        read("a b 1200.5/b c 2", weight=3),
        signa.import_graph(network, tmp_path / "network", weight="w"),
    ):
        assert (adjacency(graph.structure) != adjacency(expected.structure)).nnz == 0


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ("source,target,w/a,b,1/b,c,", {"weight": "w"}, "Line 3 .* has no weight"),
        ("source,target,w/a,b,1/b,c,heavy", {"weight": "w"}, "Line 3 .* 'heavy'"),
        ("source,target,w/a,b,inf", {"weight": "w"}, "Line 2 .* infinite"),
        (TRADES, {"weight": "source"}, "names an end"),
        (TRADES, {"weight": "ratng"}, "no column ratng"),
        (TRADES, {"holdout": 1}, "between 0 and 1"),
        (TRADES, {"holdout": 1e-9}, "holds out no edge"),
        (TRADES, {"holdout": 0.999999}, "no edge to train on"),
        (TRADES, {"holdout": "missing.csv"}, "does not exist"),
    ],
)
def test_bad_weights_and_holdouts_are_refused(read, edges, options, message):
    with pytest.raises(SignaError, match=message):
        read(edges, **options)


def test_summaries_equal_a_group_by_of_the_edges_that_are_not_held_out(read):
    table = random_edges()
    graph = read(table, weight="rating", holdout=0.3)
    pairs = table[["source", "target"]].apply(lambda row: "{}-{}".format(*sorted(row)), axis=1)
    assert not set(held_out(graph)) & set(links(graph))
    assert 0.2 < len(held_out(graph)) / pairs.nunique() < 0.4
    kept, found = table[~pairs.isin(held_out(graph))], features(graph).rename(index=int)
    for direction, end in (("out", "source"), ("in", "target")):
        groups = kept.groupby(end)
        counts = groups.size().reindex(found.index, fill_value=0)
        np.testing.assert_allclose(found[f"log edges {direction}"], np.log1p(counts), rtol=1e-6)
        for name in ("rating", "amount"):
            for statistic in ("mean", "min", "max"):
                expected = (
                    groups[name].agg(statistic).reindex(found.index).fillna(kept[name].mean())
                )
                np.testing.assert_allclose(
                    found[f"{statistic} {name} {direction}"], expected, rtol=1e-5
                )


def test_exclude_leaves_an_edge_column_out_of_the_summaries(read):
    graph = read(random_edges(), weight="rating", exclude="rating")
    assert graph.manifest.weighted and graph.schema.summarised_columns == ["amount"]


def test_the_same_edges_are_held_out_whatever_else_is_imported(read):
    table = random_edges()
    with_more_nodes = read(table[::-1], pd.DataFrame({"id": range(60)}), holdout=0.2)
    assert held_out(read(table, holdout="0.2")) == held_out(with_more_nodes)


def test_a_held_out_table_shares_the_ids_and_never_reaches_training(read):
    graph = read(
        "source,target/a,b/b,c/c,d",
        holdout=pd.DataFrame({"source": ["c", "a"], "target": ["b", "z"]}),
    )
    assert (links(graph), held_out(graph)) == (["a-b", "c-d"], ["a-z", "b-c"])
    arrays = read(
        np.array([[0, 1], [1, 2], [2, 3]]), features=np.eye(4), holdout=np.array([[2, 1]])
    )
    assert (links(arrays), held_out(arrays)) == (["0-1", "2-3"], ["1-2"])


def test_a_frame_that_was_split_by_a_mask_is_read_without_its_index(read):
    table, is_test = (
        pd.DataFrame({"userId": [1, 1, 2, 2], "filmId": [5, 6, 5, 7]}),
        np.array([0, 1, 0, 0], bool),
    )
    assert held_out(read(table[~is_test], holdout=table[is_test], bipartite=True)) == ["1-6"]


def test_new_edges_without_a_header_have_the_runs_columns(read, tmp_path):
    run = signa.train(read("1 2 5/2 3 1/3 4 2/4 1 7", weight=3), tmp_path / "run", tiny())
    assert links(read("9 1 4/9 2 3", like=run)) == ["1-9", "2-9"]


def test_a_named_data_set_can_hold_out_edges_and_then_is_not_that_data_set(tmp_path):
    graph = signa.import_graph(dataset="demo", holdout=0.1, out=tmp_path / "g")
    assert graph.manifest.dataset is None
    assert graph.manifest.num_held_out == pytest.approx(graph.num_edges / 9, rel=0.05)


def test_new_edges_get_the_runs_weights_and_summaries(read, tmp_path):
    random_edges().to_csv(file := tmp_path / "edges.csv", index=False)
    run = signa.train(
        read(file, weight="rating"), tmp_path / "run", tiny({"model.encoder": "gconv"})
    )
    np.testing.assert_allclose(
        signa.embed(run, file, tmp_path / "e.npy"), signa.embed(run), atol=1e-5
    )
    with pytest.raises(SignaError, match="has no weights"):
        signa.embed(run, read(file, edge_summaries=True), tmp_path / "other.npy")
