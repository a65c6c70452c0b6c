"""Every label and feature reaches its own node, and means what the user meant."""

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import dense_features, ids_of
from scipy import sparse
from torch_geometric.data import Data

import signa_scale as signa
from signa_scale import SignaError

N = 30
ORDER = np.random.default_rng(0).permutation(N)
X = np.arange(2 * N).reshape(N, 2) + 0.5
Y = np.random.default_rng(1).integers(3, size=N)
RING = np.stack([np.arange(N), np.roll(np.arange(N), 1)], axis=1)
LINKS = pd.DataFrame(RING, columns=["source", "target"])
SORTED = pd.DataFrame({"id": np.arange(N), "a": X[:, 0], "b": X[:, 1], "topic": Y})
SHUFFLED = SORTED.iloc[ORDER].reset_index(drop=True)
BY_ID = SHUFFLED.set_index("id")
UNNAMED = BY_ID.rename_axis(None)


@pytest.mark.parametrize(
    "parts",
    [
        {"edges": RING, "features": X, "labels": BY_ID.topic},
        {"edges": RING, "features": X, "labels": UNNAMED.topic.astype("Int64")},
        {"features": X, "labels": UNNAMED.topic.astype("category")},
        {"features": X, "labels": UNNAMED[["topic"]]},
        {"features": [BY_ID.a, BY_ID.b[::-1]], "labels": BY_ID.topic},
        {"features": UNNAMED[["a", "b"]], "labels": UNNAMED.topic[::-1]},
        {"features": pd.Series(list(X[ORDER]), ORDER), "labels": UNNAMED.topic},
        {"features": pd.DataFrame(X)[::-1], "labels": pd.Series(Y)},
        {"nodes": BY_ID[["a", "b"]].rename_axis("user"), "labels": BY_ID.topic},
        {"nodes": SHUFFLED, "labels": SHUFFLED.topic},
        {"nodes": SHUFFLED, "labels": SHUFFLED.topic[::-1]},
        {"nodes": SHUFFLED[["id", "a", "b"]], "labels": BY_ID.topic.sort_index()},
        {"nodes": SORTED.iloc[ORDER, :3], "labels": SORTED.topic},
        {"nodes": SORTED[["id"]], "features": X, "labels": Y},
        {"nodes": SORTED.iloc[:, :3].assign(label=0), "labels": Y},
    ],
)
def test_pandas_objects_are_matched_by_their_index(read, parts):
    graph = read(**{"edges": LINKS} | parts)
    assert dense_features(graph).tolist() == X.tolist()
    assert graph.labels.tolist() == Y.tolist()


def test_a_series_may_label_some_nodes_or_be_the_only_feature(read):
    graph = read(RING, features=X, labels=UNNAMED.topic[UNNAMED.index < 20])
    assert graph.labels.tolist() == [*Y[:20], *[-1] * 10]
    assert read(RING, features=UNNAMED.a).features.tolist() == X[:, :1].tolist()


@pytest.mark.parametrize("rename", [lambda n: n + 1, lambda n: "n" + n.astype(str)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_rows_follow_the_node_table_where_ids_are_not_row_numbers(read, rename, form):
    nodes = rename(SHUFFLED[["id"]])
    graph = read(rename(LINKS), nodes, form(X[ORDER]), pd.Series(Y[ORDER]))
    places = [ids_of(graph).index(str(node)) for node in rename(SORTED.id)]
    assert dense_features(graph)[places].tolist() == X.tolist()
    assert graph.labels[places].tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"nodes": SHUFFLED, "labels": Y}, "could belong to the id i, or to row i"),
        ({"nodes": BY_ID, "features": X}, "could belong"),
        ({"features": X[ORDER], "labels": SHUFFLED[["id", "topic"]]}, "could belong"),
        ({"labels": dict(enumerate(Y.tolist()))}, "`labels` takes .* given dict"),
        ({"nodes": SHUFFLED.to_csv(index=False), "labels": Y}, "could belong"),
        ({"nodes": SHUFFLED[["id", "a"]], "labels": SHUFFLED.topic}, "could belong"),
        ({"nodes": SHUFFLED.rename(columns={"id": "user"}).iloc[ORDER]}, "id='user'"),
        ({"nodes": SORTED + 5, "features": X[:9]}, "9 rows of features for the 30 nodes"),
        ({"labels": pd.Series([0, 1], [3, 3])}, "repeats the id '3'"),
        ({"labels": "id,label/0,[0 1 0]/1,[1 0]"}, "from 2 to 3 places"),
        ({"labels": np.full((N, 2), 2)}, "Node 0 has the label 2"),
    ],
)
def test_rows_with_two_readings_or_none_are_refused(read, parts, message):
    with pytest.raises(SignaError, match=message):
        read(LINKS, **parts)


def test_masked_labels_are_unknown(read):
    graph = read(RING, features=X, labels=np.ma.masked_equal(Y, 2))
    assert graph.labels.tolist() == np.where(Y == 2, -1, Y).tolist()


def test_row_i_of_an_array_file_belongs_to_the_id_i(read, tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert read(LINKS, SHUFFLED[["id"]], tmp_path / "x.npy").features.tolist() == X.tolist()


SEVERAL = [[1, 1, 0, 0], [0, 0, 0, 0], [-1, -1, -1, -1]]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[0, 0, 1], [1, 0, 0], [0, 1, 0]], [2, 0, 1]),
        ([[0.0, 1.0], [1.0, 0.0], [np.nan, np.nan]], [1, 0, -1]),
        ([[False, True], [True, False], [False, False]], [1, 0, -1]),
        ([[1], [-1], [1]], [1, 0, 1]),
        ([[1.0], [-1.0], [np.nan]], [1, 0, -1]),
        ([[2], [0], [-1]], [1, 0, -1]),
        (SEVERAL, SEVERAL),
        ([*SEVERAL[:2], [1, np.nan, 0, 0]], SEVERAL),
        ([[1, 1, -1], [-1, -1, -1], [-1, 1, -1]], [[1, 1, 0], [0, 0, 0], [0, 1, 0]]),
    ],
)
def test_rows_of_labels_mean_the_same_in_every_form(read, tmp_path, rows, expected):
    y, edges = np.array(rows), np.array([[0, 1], [1, 2], [2, 0]])
    frame = pd.DataFrame({"id": range(3), "label": list(y)})
    data = Data(edge_index=torch.tensor(edges.T), y=torch.tensor(y), num_nodes=3)
    graphs = [
        read(edges, labels=y),
        read(edges, labels=frame.label[::-1]),
        read(edges, frame[["id"]], labels=y),
        read(edges, frame),
        read(edges, frame.assign(label=y.tolist()).to_csv(index=False)),
        signa.import_graph(data, tmp_path / "data"),
    ]
    assert [graph.labels.tolist() for graph in graphs] == [expected] * len(graphs)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("[0. 1. 0.]/[1. 0. 0.]/", [1, 0, -1]),
        ("0|1|0/1|0|0/-1", [1, 0, -1]),
        ("0|1/1/-1", [[1, 1], [0, 1], [-1, -1]]),
        ("a|b/[]/[nan]", [[1, 1], [0, 0], [-1, -1]]),
        ("a/b/-1", [0, 1, -1]),
        ('"1,0"/"0,0"/', [1, 0, -1]),
    ],
)
def test_written_labels(read, cells, expected):
    rows = "/".join(f"{n},{cell}" for n, cell in enumerate(cells.split("/")))
    assert read("s,d/0,1/1,2", labels=f"id,label/{rows}").labels.tolist() == expected
