"""What users take away: exports, new nodes, predictions, neighbours and the encoder itself."""

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import dense_features, edge_index, planted_arrays, tiny
from sklearn.preprocessing import normalize
from torch_geometric.data import Data

import signa_scale as signa
from signa_scale import SignaError

ODD_IDS = ["007", "7", "NA", str(2**63 + 1), "北京", 'a,"b"', "@name", "-5", "=1+1"]
TOPICS = np.array(["cats", "dogs", "=cmd|x"])


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Tables with odd ids, gaps and categories; their store; and an MLP run on it."""
    folder = tmp_path_factory.mktemp("shop")
    edges, x, labels, _ = planted_arrays()
    ids = np.array(ODD_IDS + [f"n{n}" for n in range(len(ODD_IDS), 211)])
    nodes = pd.DataFrame(x * np.logspace(-4, 6, 10), columns=list("abcdefghij"))
    nodes = nodes.assign(
        sku=ids, colour=np.array(["red", "blue", "teal"])[(labels + (x[:, 9] > 1)) % 3]
    )
    nodes = nodes.assign(topic=np.where(np.arange(211) % 2, TOPICS[labels], None))
    nodes.loc[::5, "c"] = np.nan
    links = pd.DataFrame(ids[edges], columns=["source", "target"])
    graph = signa.import_graph(edges=links, nodes=nodes, id="sku", label="topic", out=folder / "g")
    config = tiny({"train.steps": 80, "train.lr": 0.01, "model.dropout": 0.1})
    run = signa.train(graph, folder / "run", config)
    signa.embed(run, out=folder / "all.parquet")
    return run, nodes, links, pd.read_parquet(folder / "all.parquet").set_index("id")


def test_every_export_has_the_users_ids_and_the_same_numbers(shop, tmp_path):
    run, nodes, _, table = shop
    assert sorted(table.index) == sorted(nodes.sku)
    for name in ("e.csv", "e.npy"):
        assert (np.array(signa.embed(run, out=tmp_path / name)) == table.to_numpy()).all()
    escaped = [f"'{i}" if i == "=1+1" else i for i in table.index]
    for name in ("e.csv", "e.ids.csv"):
        written = pd.read_csv(tmp_path / name, dtype={"id": str}, keep_default_na=False)
        assert (written.columns[0], written.id.tolist()) == ("id", escaped)


def test_integer_ids_stay_integers_and_a_bipartite_export_names_the_side(read, tmp_path):
    run = signa.train(
        read("user_id,item_id/7,7/8,7/8,20", bipartite=True), tmp_path / "run", tiny()
    )
    table = pd.read_parquet(signa.embed(run, out=tmp_path / "e.parquet").path)
    assert table.id.tolist() == [7, 8, 7, 20]
    assert table.kind.tolist() == ["user_id"] * 2 + ["item_id"] * 2
    assert {(r["kind"], r["id"]) for r in signa.similar(run, "item_id:7")} == {
        *(("user_id", 7), ("user_id", 8), ("item_id", 20)),
    }
    with pytest.raises(SignaError, match="user_id:7 or item_id:7"):
        signa.similar(run, 7)


def test_new_nodes_get_the_training_columns_in_any_order(shop, read, tmp_path):
    run, nodes, _, table = shop
    few = nodes.loc[[25, 21, 10], nodes.columns[::-1]].drop(columns="topic").assign(extra=1)
    few.to_csv(tmp_path / "new.csv", index=False)
    whole = nodes[nodes.colour != "blue"].dropna(subset="c")[nodes.columns[::-1]]
    sources = [tmp_path / "new.csv", few, read(nodes=few, like=run), read(nodes=whole, id="sku")]
    for source in sources:
        new = pd.read_parquet(signa.embed(run, source, tmp_path / "n.parquet", overwrite=True).path)
        np.testing.assert_allclose(new.set_index("id"), table.loc[new.id], atol=1e-5)
    unseen = signa.embed(run, few.assign(colour="mauve"), tmp_path / "u.npy")
    assert (np.array(unseen) == signa.embed(run, few.assign(colour=""), tmp_path / "m.npy")).all()


def test_a_new_graph_that_cannot_be_right_is_refused(shop, read, graph, tmp_path):
    run, nodes, links, _ = shop
    gconv = signa.train(run.graph(), tmp_path / "gconv", tiny({"model.encoder": "gconv"}))
    structural = signa.train(read(links), tmp_path / "structural", tiny())
    for trained, source, message in [
        (run, nodes.drop(columns="b"), "column b"),
        (run, read(nodes=nodes.drop(columns="b"), id="sku"), "lacks the number column b"),
        (run, read(nodes=nodes[:50], id="sku"), "its own mean"),
        (run, graph, "a plain matrix"),
        (gconv, nodes, "needs the new graph's edges"),
        (structural, read("source,target/x,y/y,z"), "shares no node"),
    ]:
        with pytest.raises(SignaError, match=message):
            signa.embed(trained, source, tmp_path / "n.npy")
    assert not (tmp_path / "n.npy").exists()


def test_predict_labels_the_unlabelled(shop, tmp_path):
    run, nodes, _, _ = shop
    table = (
        pd.read_parquet(signa.predict(run, tmp_path / "p.parquet")).set_index("id").loc[nodes.sku]
    )
    is_right = table.label.to_numpy() == TOPICS[np.arange(211) % 3]
    assert is_right[::2].mean() > 0.6
    assert table.confidence.between(1 / 3, 1).all()
    assert table.confidence[is_right].mean() > table.confidence[~is_right].mean()
    assert "'=cmd|x" in set(pd.read_csv(signa.predict(run, tmp_path / "p.csv")).label)
    with pytest.raises(SignaError, match="--overwrite"):
        signa.predict(run, tmp_path / "p.csv")


def test_predict_joins_several_labels(tmp_path):
    x = np.random.default_rng(0).choice([-1.0, 1.0], (200, 2))
    graph = signa.import_graph(features=x, labels=x > 0, out=tmp_path / "g")
    table = pd.read_parquet(
        signa.predict(signa.train(graph, tmp_path / "run", tiny()), tmp_path / "p.parquet")
    )
    assert table.label.tolist() == ["|".join(map(str, np.flatnonzero(row > 0))) for row in x]


def test_similar_equals_a_full_sort(shop, monkeypatch):
    run, _, _, table = shop
    monkeypatch.setattr("signa_scale.disk.chunks.CHUNK_VALUES", 60)
    unit = pd.DataFrame(normalize(table), table.index)
    found = pd.DataFrame(signa.similar(run, ["007", "北京"], k=5))
    for query, rows in found.groupby("query"):
        expected = (unit @ unit.loc[query]).drop(query).nlargest(5)
        assert rows.id.tolist() == expected.index.tolist()
        np.testing.assert_allclose(rows.cosine, expected, atol=1e-5)
    assert len(signa.similar(run, "7", k=999)) == 210
    with pytest.raises(SignaError, match="no node with the id '07'"):
        signa.similar(run, "07")


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_a_data_object_trains_and_the_encoder_is_a_plain_module(graph, tmp_path, encoder):
    x, edges = dense_features(graph), edge_index(graph)
    one_way = edges[:, edges[0] < edges[1]]
    run = signa.train(Data(x, one_way), tmp_path / "run", tiny({"model.encoder": encoder}))
    module = signa.load_encoder(run)
    assert isinstance(module, torch.nn.Module)
    np.testing.assert_allclose(module(x, one_way).detach(), signa.embed(run), atol=1e-5)
    if encoder == "gconv":
        with pytest.raises(SignaError, match="edge_index"):
            module(x)
