"""Features, labels and splits from tables. In the text of a table, `/` is a line break."""

import layouts
import numpy as np
import pandas as pd
import pytest
import torch
from graphs import dense_features, ids_of, links
from scipy import sparse
from torch_geometric.data import Data

import signa_scale as signa
from signa_scale import SignaError

EDGES = "s,d/1,2/2,3"


def values(graph):
    return dense_features(graph).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b/3,3,30/1,1.5,10/2,2.5,20",
        "1;1,5;10/2;2,5;20/3;3;30",
        "\ufeffNode ID;a;b\r/ 1 ; 1,5 ; 10\r/\r/2;2,5;20\r/3;3;30\r/;;\r/",
        "Sizes,,/a,id,b/1.5,1,1e1/2.5,2,20/3,3,30",
        "# id a b/1 1.5 10/2 2.5 20/3 3 30",
        ",id,a,b/0,1,1.5,10/1,2,2.5,20/2,3,3,30",
        'id,v/1,"[1.5, 10]"/2,"[2.5, 20]"/3,"[3, 30]"',
        "id,v/1,1.5 10/2,2.5 20/3,3 30",
        "node,feature,value/1,0,1.5/1,1,10/2,1,20/2,0,2.5/3,0,3/3,1,30/3,1,30",
        "node,feature,value,/1,0,1.5,/1,1,10,/2,1,20,/2,0,2.5,/3,0,3,/3,1,30,",
        '{"3": {"0": 3, "1": 30}, "1": {"0": 1.5, "1": 10}, "2": {"1": 20, "0": 2.5}}',
    ],
)
def test_every_form_gives_the_same_features(read, text):
    assert values(read(EDGES, features=text)) == [[1.5, 10], [2.5, 20], [3, 30]]


def test_feature_ids_join_columns_and_allow_empty_nodes(read):
    graph = read(EDGES, "id,size/1,5/2,6/3,7/4,8", '{"2": ["b", "a", "a"], "1": ["b"], "3": []}')
    assert values(graph) == [[5, 0, 1], [6, 1, 1], [7, 0, 0], [8, 0, 0]]


def test_missing_values_are_filled_and_counted(read, capsys):
    graph = read(EDGES, "id,size,colour/NA,NA,red/1,1,/2, ,blue/3,5,red")
    assert ids_of(graph) == ["1", "2", "3", "NA"]
    assert values(graph) == [[1, 0, 0], [3, 1, 0], [5, 0, 1], [3, 0, 1]]
    assert "size 2, colour 1" in capsys.readouterr().err


def test_gaps_are_filled_from_training_nodes_only(read):
    graph = read(EDGES, "id,size,split/1,2,train/2,,train/3,100,test")
    assert values(graph) == [[2], [2], [100]]


def people(count=40):
    n = np.arange(count)
    return pd.DataFrame(
        {
            "id": n,
            "facebook_id": 10**15 + 7 * n,
            "page_name": [f"Page no {i}" for i in n],
            "joined": pd.to_datetime("2020-01-01") + pd.to_timedelta(n % 3, "D"),
            "row": n[::-1] + 1,
            "age": n % 7 + 20.5,
            "zip": np.where(n % 5, "01234", "99999"),
            "group_id": n % 3,
            "paid": n % 4 == 0,
            "label": np.where(n % 2, "x", "y"),
            "split": np.array(["train", "Valid", "TEST", ""])[n % 4],
        }
    )


def test_ids_text_labels_and_splits_never_become_features(read, capsys):
    frame = people()
    graph = read(EDGES, frame.to_csv(index=False))
    widths = {column.name: column.width for column in graph.schema.columns}
    assert widths == {"age": 1, "zip": 2, "group_id": 3, "paid": 2}
    summary = capsys.readouterr().err
    assert all(text in summary for text in ("id-like: facebook_id, row", "embeds it): page_name"))
    assert (graph.schema.class_names, graph.labels[:2].tolist()) == (["x", "y"], [1, 0])
    assert graph.splits[:4, 0].tolist() == [1, 2, 3, 0]
    assert read(EDGES, frame.sample(frac=1, random_state=0)).manifest == graph.manifest


def test_flags_choose_the_columns(read):
    def names(**options):
        return [(c.name, c.kind) for c in read(EDGES, people(), **options).schema.columns]

    assert names(columns="AGE,row") == [("row", "number"), ("age", "number")]
    assert names(exclude=["zip", "paid,group_id"], categorical="age") == [("age", "category")]
    assert [name for name, _ in names(label="paid")] == ["age", "zip", "group_id"]
    for options, message in [
        ({"columns": "agee"}, "Did you mean age"),
        ({"columns": "age", "label": "age"}, "cannot be a feature"),
    ]:
        with pytest.raises(SignaError, match=message):
            names(**options)


@pytest.mark.parametrize(
    ("cells", "names", "labels"),
    [
        ("b/a/", ["a", "b"], [1, 0, -1]),
        ("é a/e\u0301\u00a0a/b", ["b", "é a"], [1, 1, 0]),
        ("1.0/0.0/NA", [], [1, 0, -1]),
        ("2/0/-1", ["0", "2"], [1, 0, -1]),
        ("1/-1/1", ["-1", "1"], [1, 0, 1]),
        ("100/9/100", ["9", "100"], [1, 0, 1]),
        ('"Paris, TX"/Rome/Rome', ["Paris, TX", "Rome"], [0, 1, 1]),
        ("a|b/b/", ["a", "b"], [[1, 1], [0, 1], [-1, -1]]),
        ('"a,b"/b/a', ["a", "b"], [[1, 1], [0, 1], [1, 0]]),
        ("\"['a', 'b']\"/['b']/[]", ["a", "b"], [[1, 1], [0, 1], [0, 0]]),
    ],
)
def test_labels_of_every_kind(read, cells, names, labels):
    rows = "/".join(f"{n},{cell}" for n, cell in enumerate(cells.split("/"), 1))
    graph = read(EDGES, labels=f"id,topic/{rows}")
    assert (graph.schema.class_names, graph.labels.tolist()) == (names, labels)


def test_labels_as_columns_of_flags_and_masks_as_a_split(read):
    text = "id,p,q,train_mask,test_mask/1,1,0,True,False/2,0,1,False,True/3,,,False,False"
    graph = read(EDGES, text, label=["p", "q"])
    assert graph.labels.tolist() == [[1, 0], [0, 1], [-1, -1]]
    assert (graph.splits[:, 0].tolist(), graph.schema.structural) == ([1, 3, 0], True)


def test_a_graph_id_groups_the_nodes(read):
    nodes = "id,graph_id,size/1,b,1/2,a,2/3,b,3/4,a,4/5,a,5"
    graph = read("s,d/1,3/2,4", nodes)
    assert (ids_of(graph), graph.structure.graph_ptr.tolist()) == (list("24513"), [0, 3, 5])
    assert values(graph) == [[2], [4], [5], [1], [3]]
    with pytest.raises(SignaError, match="separate graphs"):
        read("s,d/1,2", nodes)


def test_unknown_ids_can_be_kept_or_dropped(read):
    nodes = "id,size/1,1/2,3"
    assert links(read(EDGES, nodes, unknown_ids="drop")) == ["1-2"]
    assert values(read(EDGES, nodes, unknown_ids="keep")) == [[1], [3], [2]]


MANY = "/".join(f"{n},{n % 9}.5" for n in range(1, 30_000))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"nodes": "id,a/1,1/2,1"}, r"Line 3 of .*edges\.csv has the id '3'.*--unknown-ids"),
        ({"nodes": "id,a/1,1/2,1//1,5/3,1"}, r"Line 5 of .*nodes\.csv repeats the id '1'"),
        ({"features": "feature_id,value/1,1/2,1/3,2"}, "no column of nodes.*--id feature_id"),
        ({"nodes": "id,a/1,1/2,1e400/3,1"}, "Line 3 .* inf in a"),
        ({"nodes": "id,a/1,1/2,1/3,-inf"}, "Line 4 .* -inf in a"),
        ({"nodes": "id,a/1,1/2,1e39/3,1"}, "too large for float32"),
        ({"nodes": "id,a/1,1/2,oops/3,1"}, "Line 3 .* 'oops' in a.*--categorical a"),
        ({"nodes": "id,a,b,c/1,1,2,3/2,4,5,6/3,7,oops,9"}, "Line 4 .* 'oops' in b"),
        ({"nodes": "id,a,b/1,1,2/2,4,1e39/3,7,8"}, "Line 3 .* in b, which is infinite"),
        ({"nodes": f"id,a/{MANY}/0,oops"}, "Line 30001 .* 'oops' in a"),
        ({"nodes": 'id,a/1,"1,200"/2,$5/3,12%'}, "Line 2 .* thousands"),
        ({"nodes": "id\ta/1\t1,200/2\t5/3\t7"}, "--decimal"),
        ({"nodes": "id,a/1,1/2,1,7/3,1"}, "Line 3 .* more cells"),
        ({"nodes": "id,v/1,[1 2]/2,[1 2 3]/3,[1 2]"}, "Line 3 .* 3 numbers in v"),
        ({"nodes": "id,a,b/1,1,x/2,1,x/3,1,y/Total,3,"}, "Line 5 .* totals"),
        ({"features": "node,feature,value/1,a,1/2,a,#REF!"}, "Line 3 .* not a number"),
        ({"nodes": "user,2019,2020/1,5,6/2,7,1/3,0,0"}, "--header or --no-header"),
        ({"nodes": "id,a,A/1,1,1"}, "two columns named A"),
        ({"nodes": "id,node_id/1,1"}, "candidates are id, node_id.*\n  --id id"),
        ({"nodes": "id,label,class/1,a,b"}, "candidates are label, class.*\n  --label label"),
        ({"nodes": "id,split/1,train/2,later/3,test"}, "'later'"),
        ({"nodes": "id,target/1,0.5/2,1/3,2"}, "quantity"),
        ({"nodes": "id," + ",".join(f"f{n}" for n in range(10_001))}, "limit is 10,000"),
        ({"labels": "id,label"}, "a header and no rows"),
        ({"labels": "id,label/a,1/b,0"}, "No id in column id"),
        (
            {"features": "node,feature,value/1,a,1/1,a,2"},
            "feature a of node 1 the values 1.0 and 2.0",
        ),
        ({"features": "node,feature,value/1,a,inf"}, "finite"),
        ({"features": '{"1": [0, 1, 0, 0]}'}, "vectors of numbers"),
        ({"features": '{"1": [0.5]}'}, "node 1 has"),
        ({"features": '{"1": [1'}, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_fault_is_named(read, parts, message):
    with pytest.raises(SignaError, match=message):
        read(EDGES, **parts)


def test_rows_reach_their_nodes_when_threads_share_the_file(read, monkeypatch):
    # Short lines make DuckDB's buffers small, so that this file fills many.
    monkeypatch.setattr("signa_scale.importing.tables.text.MAX_LINE", 1000)
    ids = np.random.default_rng(0).permutation(50_000)
    nodes = pd.DataFrame({"id": ids, "half": ids / 2, "pair": [f"[{n} 1.5]" for n in ids]})
    graph = read(EDGES, nodes.to_csv(index=False))
    assert np.array_equal(graph.features[:, :2], np.arange(50_000)[:, None] / [2, 1])


def test_too_many_categories_are_refused(read):
    frame = pd.DataFrame({"id": np.arange(33_000), "town": [f"t{n // 3}" for n in range(33_000)]})
    with pytest.raises(SignaError, match=r"11,000 categories.*--exclude town"):
        read(EDGES, frame)


def test_the_same_graph_in_any_form_gives_the_same_store(tmp_path):
    edges, x, y = layouts.EDGES, layouts.X, layouts.LABELS
    masks = {
        f"{name}_mask": np.isin(np.arange(layouts.N), part)
        for name, part in zip(("train", "val", "test"), layouts.PARTS.values(), strict=True)
    }
    links = pd.DataFrame(edges, columns=["src", "dst"])
    nodes = pd.DataFrame(x, columns=list("abc")).assign(label=y).rename_axis("id")[::-1]
    split = np.repeat(["test", "val", "train"], [3, 3, 6])
    tensors = {name: torch.tensor(array) for name, array in (masks | {"x": x, "y": y}).items()}
    for name, files in (("saint", layouts.flickr()), ("ogb", layouts.ogb("")), ("tables", {})):
        layouts.write(tmp_path / name, files | {"README": b""})
    np.savez(tmp_path / "g.npz", edge_index=edges.T, x=x, y=y, **masks)
    links.to_csv(tmp_path / "tables" / "my_edges.tsv.gz", sep="\t", index=False)
    nodes.assign(split=split).reset_index().to_parquet(tmp_path / "tables" / "nodes.parquet")
    np.save(tmp_path / "x.npy", x)
    sparse.save_npz(tmp_path / "a.npz", layouts.ADJACENCY)
    with_split = [
        *({"graph": tmp_path / name} for name in ("saint", "ogb", "g.npz", "tables")),
        {"graph": Data(edge_index=torch.tensor(edges.T), **tensors)},
        {"edges": links, "nodes": nodes.assign(split=split)},
    ]
    without = [
        {"edges": edges, "features": x, "labels": y},
        {"edges": edges.tolist(), "features": sparse.csr_matrix(x), "labels": y.astype(str)},
        {"edges": layouts.ADJACENCY, "nodes": nodes},
        {"edges": tmp_path / "a.npz", "features": tmp_path / "x.npy", "labels": y},
        {"edges": links, "features": tmp_path / "x.npy", "labels": y},
        {"edges": links, "features": sparse.coo_array(x), "labels": nodes[["label"]]},
    ]

    def content(form):
        """All but the names of columns and classes, which only some forms have."""
        graph = signa.import_graph(**form, out=tmp_path / "out", overwrite=True)
        arrays = {file.name: file.read_bytes() for file in graph.path.glob("*.npy")}
        return arrays, graph.manifest.model_dump(exclude={"fingerprint"})

    for forms in (with_split, without):
        stores = [content(form) for form in forms]
        assert stores == stores[:1] * len(stores)


def test_a_list_of_data_becomes_one_store_of_several_graphs(tmp_path):
    pair = torch.tensor([[0], [1]])
    graphs = [Data(torch.ones(n, 2), pair, y=torch.tensor([1])) for n in (2, 3)]
    graph = signa.import_graph(graphs, tmp_path / "g")
    assert (graph.structure.graph_ptr.tolist(), links(graph)) == ([0, 2, 5], ["0-1", "2-3"])
    assert graph.labels is None
