"""One reading gives the graph, and several give a question whose flags settle it.

In the text of a table, `/` is a line break.
"""

import shlex

import numpy as np
import pandas as pd
import pytest
from graphs import dense_features, ids_of, links, tiny
from scipy import sparse

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.store.labels import SparseLabels

RING = "s,d/" + "/".join(f"{n},{(n + 1) % 6}" for n in range(6))
PATH, MATRIX = ["a-b", "b-c"], {"layout": "matrix"}
STAR = ["0-1", "0-2", "0-3", "1-2"]


def offered(error):
    """The readings that a question offers, as keyword arguments."""
    readings = []
    for line in str(error.value).split("\n")[1:]:
        words, options = shlex.split(line.strip().split("  ")[0].replace("=", " ")), {}
        while words:
            name = words.pop(0).removeprefix("--")
            is_switch = not words or words[0].startswith("--")
            value = not name.startswith("no-") if is_switch else words.pop(0)
            options[name.removeprefix("no-").replace("-", "_")] = value
        readings.append(options)
    return readings


def answering(read, answer, *tables, **parts):
    """The graph, after a question that offers `answer`."""
    with pytest.raises(SignaError) as error:
        read(*tables, **parts)
    assert answer in offered(error), error.value
    return read(*tables, **parts, **answer)


def column(name, cells):
    return f"id,{name}/" + "/".join(f"{n},{cell}" for n, cell in enumerate(cells.split("/")))


def labels_of(graph):
    names = graph.schema.class_names or list(map(str, range(graph.manifest.num_classes)))
    if graph.manifest.multilabel:
        return ["+".join(np.array(names)[row > 0]) for row in graph.labels[:]]
    return [names[label] if label >= 0 else None for label in graph.labels]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b friend/b c foe/c a friend", ["a-b", "a-c", "b-c"]),
        ("0 1 0.5/1 2 1.5/2 0 2", ["0-1", "0-2", "1-2"]),
        ("0 1 3/0 2 1/0 3 2/1 2 2", STAR),
        ("0 1 1/0 2 1/0 3 1/1 2 1", STAR),
        ("0::1::0.3/0::2::0.1/0::3::0.2/1::2::0.7", STAR),
        ("0 1 {}/0 2 {'a': 1, 'b': 2}/0 3 {}/1 2 {'a': 'x y'}", STAR),
        ("0,1,{'a': 1, 'b': 2}/0,2,{}/0,3,{}/1,2,{}", STAR),
        ("sep=;/s;d/0;1/0;2/0;3/1;2", STAR),
        ("from_time,to_time,u,v/09:00,10:00,a,b/11:00,12:00,b,c", ["a-b", "b-c"]),
        (",0,1/0,7,8/1,8,9/2,9,7", ["7-8", "7-9", "8-9"]),
        ("start,end,weight/1,2,5/2,3,7", ["1-2", "2-3"]),
        ("Ann Lee\tBo Lee/Bo Lee\tCy Day", ["Ann Lee-Bo Lee", "Bo Lee-Cy Day"]),
        ('s,d,note/a,b,"two/lines"/b,c,5" nail', ["a-b", "b-c"]),
        ('s,d,"two/lines"/a,b,x/b,c,y', ["a-b", "b-c"]),
        ("s,d/e\u0301,b/\u00e9,c", ["b-é", "c-é"]),
        ("s\td\na\tb".encode("utf-16"), ["a-b"]),
    ],
)
def test_edges_with_one_reading(read, text, expected):
    assert links(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        (
            "a\tlikes\tb/b\tlikes\tc/c\tknows\ta",
            {"source": "1", "target": "3"},
            ["a-b", "a-c", "b-c"],
        ),
        ("2020-01-01,a,b/2020-01-02,b,c", {"source": "2", "target": "3"}, ["a-b", "b-c"]),
        ("id,start,end,u,v/1,1990,1995,a,b/2,1991,1999,b,c", {"source": "u", "target": "v"}, PATH),
        ("0 1 1 1/1 0 1 0/1 1 0 0/1 0 0 0", MATRIX, STAR),
        ("0,0.5,2,1/0.5,0,3,0/2,3,0,0/1,0,0,0", MATRIX, STAR),
        (",a,b,c/a,0,1,0/b,0,0,2/c,0,0,0", MATRIX, ["a-b", "b-c"]),
        ("ann,bo,cy/0,1,0/1,0,1/0,1,0", MATRIX, ["ann-bo", "bo-cy"]),
        ("0 2 0 0 0/0 0 3 0 0/0 0 0 0 0/0 0 0 0 0/0 0 4 0 0", MATRIX, ["0-1", "1-2", "2-4"]),
        ("0,0,1/1,0,2/2,0,3/3,1,2", {"source": "2", "target": "3"}, STAR),
        ("0 0 1/0 1 2/0 0 3/1 0 2/3 1 0", {"source": "1", "target": "3"}, STAR),
        ("1 likes 2/2 likes 3/3 knows 1", {"source": "1", "target": "3"}, ["1-2", "1-3", "2-3"]),
        ("u1,buys,p1/u2,sees,p1/u2,buys,p2", {"source": "1", "target": "3"}, None),
        ("0 0 0 1/1 2 3 2", {"layout": "transposed"}, STAR),
        ("0 1 2/1 2 0/2 3 0/3 0 1", {"layout": "lists"}, None),
        ("s,d/a,b;c/b,c;d/c,a", {"layout": "lists"}, ["a-b", "a-c", "b-c", "b-d"]),
        ('s,d/0,"[1, 2, 3]"/1,[2]/2,[]', {"layout": "lists"}, STAR),
        ("s,d/u,The Fly/v,The End/w,The Fly End", {"layout": "pairs"}, None),
        ("1,1,5/1,2,4/2,1,4/3,1,5", {"bipartite": True}, ["1-1", "1-2", "2-1", "3-1"]),
        ("1::2::5::978300760/1::3::3::978302109/3::1::4::978301968", {"bipartite": True}, None),
        ('s,d,n/a,b,"x/b,c,y/c,d,z"', {"quotes": False}, ["a-b", "b-c", "c-d"]),
    ],
)
def test_edges_with_several_readings(read, text, answer, expected):
    found = links(answering(read, answer, text))
    assert found == expected if expected else len(found) >= 3


@pytest.mark.parametrize("first", ["0,1", "9,4"])
def test_a_first_row_that_may_be_pandas_header_or_the_counts(read, first):
    text = f"{first}/5,6/6,7/7,8/8,5"
    with pytest.raises(SignaError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).num_nodes == 4


def test_a_stray_quote_far_below_the_sample_loses_no_row(read):
    text = "s\td\tn/" + "a\tb\tx/" * 300_000 + 'b\tc\t"y/c\td\tz/d\te\t9"'
    assert links(answering(read, {"quotes": False}, text)) == ["a-b", "b-c", "c-d", "d-e"]


def test_adjacency_lists_keep_nodes_without_neighbours(read):
    with pytest.raises(SignaError, match="--layout lists"):
        read("0 1 2 3/1 2/4")
    for text in ("#script.py/# today/0 1 2 3/1 2/2/3/4", "4/0: 1 2 3/1: 2", "0,1,2,3/1,2,,/4,,,"):
        graph = read(text, layout="lists")
        assert (links(graph), graph.num_nodes) == (STAR, 5)
    frame = pd.DataFrame({"source": [0, 1, 4], "target": [[1, 2, 3], [2], []]})
    assert read(frame).manifest.fingerprint == graph.manifest.fingerprint


def test_a_declared_or_rectangular_bipartite_graph(read):
    assert read("% bip unweighted/1 1/1 2/2 1").num_nodes == 4
    graph = read(",x,y,z/a,1,0,0/b,1,1,0", layout="matrix", bipartite=True)
    assert (links(graph), graph.num_nodes) == (["a-x", "b-x", "b-y"], 5)


def test_parts_of_one_table_are_stacked(read):
    graph = read(
        ["s,d/0,1/1,2", "w\td\ts/1\t3\t2"],
        ["id,a,label/0,1.5,x/1,2.5,y", "a;node_id/3.5;2/4.5;3"],
    )
    assert (links(graph), labels_of(graph)) == (["0-1", "1-2", "2-3"], ["x", "y", None, None])
    assert graph.features.ravel().tolist() == [1.5, 2.5, 3.5, 4.5]
    graph = read(RING, labels=["id,label/0,x/1,y", "node,class/1,y/5,z", "4,x/3,x"])
    assert labels_of(graph) == ["x", "y", None, "x", "x", "z"]
    with pytest.raises(SignaError, match=r"Line 3 of .*nodes1.csv repeats the id '1'"):
        read(RING, ["id,a/0,1/1,2/2,3", "id,a/3,1/1,2/4,1/5,1"])
    with pytest.raises(SignaError, match=r"Line 3 of .*nodes1.csv has more cells"):
        read(RING, ["id,a/0,1/1,2/2,3", "id,a/3,1/4,2,1/5,1"])


def test_tables_of_the_same_nodes_are_joined_though_their_columns_are_alike(read):
    graph = read("0,1", features=["0 1.5/1 2.5", "1 4.5/0 3.5"])
    assert graph.features.tolist() == [[1.5, 3.5], [2.5, 4.5]]


def test_bipartite_parts_are_matched_by_name(read):
    graph = read(["user,film/1,1", "film,user/2,1"], bipartite=True)
    assert (ids_of(graph), links(graph)) == (["1", "1", "2"], ["1-1", "1-2"])


@pytest.mark.parametrize(
    "nodes", ["id/New York/b/San Jose", "name/New York/b//San Jose", "b/New_York"]
)
def test_a_list_of_ids_is_a_node_table(read, nodes):
    graph = read("s,d/b,b", nodes)
    assert graph.num_nodes == len([line for line in nodes.split("/") if line]) - (nodes[0] != "b")


def test_rows_without_ids_follow_edges_that_are_numbered_from_zero(read):
    for text in ("0.5 1/1.5 0/2.5 0", "f,g/0.5,1/1.5,0/2.5,0", "1,1/0,0/1,0"):
        graph = read("0,1/1,2", features=text, labels="label/x/y/x")
        assert (dense_features(graph)[:, 1].tolist(), labels_of(graph)) == ([1, 0, 0], list("xyx"))
    with pytest.raises(SignaError, match="--id row-number"):
        read("1,2/2,3", features="0.5 1/1.5 0/2.5 0")
    assert read("0,1", features="7 1/5 0/2 0", id="row-number").features[2].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("cells", "members"),
    [
        ("a|b/b/c|a/a//c", list("abc")),
        ("a; b/b/c; a/a//c", list("abc")),
        ('"a, b"/b/"c, a"/a//c', list("abc")),
        ("\"['a', 'b']\"/['b']/\"['c', 'a']\"/['a']/[]/['c']", list("abc")),
        ("0 1/1/2 0/0//2", list("012")),
    ],
)
def test_a_cell_may_hold_a_set(read, cells, members):
    graph = read(RING, column("tags", cells))
    assert graph.schema.columns[0].categories == members
    assert dense_features(graph)[:5].tolist() == [
        [1, 1, 0],
        [0, 1, 0],
        [1, 0, 1],
        [1, 0, 0],
        [0] * 3,
    ]


def test_new_nodes_get_the_members_of_training(read, tmp_path):
    tags = pd.DataFrame({"id": range(6), "tags": [["a", "b"], ["b"], ["c"], [], ["a"], None]})
    run = signa.train(read(RING, tags), tmp_path / "run", tiny())
    graph = read(nodes='id,tags/7,"c,z"/8,b', like=run)
    assert dense_features(graph).tolist() == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "mark"), [("id;a/0;1.200/1;950", "."), ("id\ta/0\t1,200/1\t950", ",")]
)
def test_thousands_are_asked_about(read, text, mark):
    assert answering(read, {"thousands": mark}, "0,1", text).features.tolist() == [[1200], [950]]
    assert read("0,1", text, decimal=mark).features[0, 0] == pytest.approx(1.2)


@pytest.mark.parametrize("mark", [",", " ", "'"])
def test_grouped_digits_are_no_list(read, mark):
    text = f'id,a/0,"1{mark}200{mark}000"/1,"3{mark}400.5"'
    with pytest.raises(SignaError, match="--thousands"):
        read("0,1", text)
    assert read("0,1", text, thousands=mark).features.tolist() == [[1_200_000], [3400.5]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1/2/1", ["1", "2", "1"]),
        ("0/1/5000", ["0", "1", "5000"]),
        ("None/mild/", ["None", "mild", None]),
        ("NA/EU/", ["NA", "EU", None]),
        ("NA/cats/dogs", [None, "cats", "dogs"]),
        ("-1/0/1/", ["-1", "0", "1", None]),
        ("-1/-2/0", ["-1", "-2", "0"]),
        ("Arts; Crafts/Travel", ["Arts; Crafts", "Travel"]),
        ("Deep Learning/Rule Learning", ["Deep Learning", "Rule Learning"]),
        ("[New York]/[Rome]", ["New York", "Rome"]),
        ("3 1/1/2 3", ["1+3", "1", "2+3"]),
    ],
)
def test_the_classes_are_the_values_that_occur(read, cells, expected):
    graph = read(RING, labels=column("label", cells))
    assert labels_of(graph)[: len(expected)] == expected
    assert graph.manifest.num_classes == len({p for e in expected if e for p in e.split("+")})


@pytest.mark.parametrize("cells", ["None/mild/bad", "NA/EU/AS", "-1/0/1"])
def test_a_class_that_may_mean_no_label_is_asked_about(read, cells):
    word, labels = cells.split("/")[0], column("label", cells)
    assert labels_of(answering(read, {"unlabelled": ""}, RING, labels=labels))[0] == word
    assert labels_of(answering(read, {"unlabelled": word}, RING, labels=labels))[0] is None


def test_arrays_of_labels_are_numbered_alike(read):
    graph = read([(0, 1)], features=np.eye(4), labels=np.array([1, 5000, 2, -1]))
    assert (labels_of(graph), graph.manifest.num_classes) == (["1", "5000", "2", None], 3)


def test_several_labels_on_a_line_or_one_to_a_row(read):
    expected = ["a+b", "b", "a+c"]
    assert labels_of(read("0,1/1,2", labels="0 a b/1 b/2 c a")) == expected
    rows = "id,group/0,a/1,b/2,c/0,b/2,a"
    assert labels_of(answering(read, {"multilabel": True}, "0,1/1,2", labels=rows)) == expected


def people(count=60):
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=count)
    return pd.DataFrame({"id": range(count), "age": rng.integers(20, 25, count), "label": label})


def test_a_quantity_is_no_label_unless_the_user_says_so(read):
    nodes = people().assign(visits=np.arange(60) ** 2 // 20 * 7)
    answer = {"label": "visits", "categorical": "visits"}
    with pytest.raises(SignaError, match="quantity") as error:
        read(RING, nodes, label="visits")
    assert answer in offered(error)
    assert read(RING, nodes, **answer).manifest.num_classes == nodes.visits.nunique()


@pytest.mark.parametrize(
    "disguise",
    [
        lambda y: y * 0.25 + 7,
        lambda y: np.array(list("xyz"))[y],
        lambda y: y == 1,
        lambda y: list(np.eye(3)[y]),
        lambda y: np.array(["a|b", "b", "c|a"])[y],
        lambda y: 2 * y + np.arange(len(y)) % 2,
        lambda y: y.where(np.arange(len(y)) % 2 == 0),
    ],
)
def test_the_label_in_disguise_is_no_feature_unless_included(read, capsys, disguise):
    nodes = people().assign(other=lambda frame: disguise(frame.label))
    assert [column.name for column in read(RING, nodes).schema.columns] == ["age"]
    assert "gives the label away (--include keeps it): other" in capsys.readouterr().err
    assert len(read(RING, nodes, include="other").schema.columns) == 2


def test_a_feature_id_that_gives_the_label_away_is_dropped_alone(read, capsys):
    nodes = people()
    rows = [(n, "age", age) for n, age in enumerate(nodes.age)]
    rows += [(n, "is_one", 1) for n in nodes.id[nodes.label == 1]]
    rows += [(n, "copy", label) for n, label in enumerate(nodes.label)]
    parts = RING, nodes[["id", "label"]], pd.DataFrame(rows, columns=["node", "feature", "value"])
    assert read(*parts).features.ravel().tolist() == nodes.age.tolist()
    assert "(--include keeps it): copy, is_one." in capsys.readouterr().err
    assert read(*parts, include="copy").schema.columns[0].categories == ["age", "copy"]
    with pytest.raises(SignaError, match="has a column cpy"):
        read(*parts, include="cpy")


@pytest.mark.parametrize("edges", [RING, np.array([(0, 1), (1, 2), (2, 3)])])
def test_an_entry_of_an_array_that_gives_the_label_away_is_named(read, capsys, edges):
    nodes = people()
    x = np.stack([np.arange(60) / 7, nodes.label], axis=1)
    assert read(edges, features=x, labels=nodes.label.to_numpy()).num_features == 2
    assert "The label is given away by entry 1 (from 0)" in capsys.readouterr().err


def test_a_first_row_with_two_separators_is_asked_about(read):
    with pytest.raises(SignaError, match="--delimiter ' '"):
        read("u p,q,r/v q/w p,r", layout="lists")
    graph = read("u p,q,r/v q/w p,r", layout="lists", delimiter=" ", header=False)
    assert links(graph) == ["p-u", "p-w", "q-u", "q-v", "r-u", "r-w"]
    graph = answering(read, {"delimiter": ","}, "0,1", labels="0,Arts; Crafts/1,Travel")
    assert labels_of(graph) == ["Arts; Crafts", "Travel"]


def test_grouped_thousands_among_decimal_commas_are_refused(read):
    with pytest.raises(SignaError, match=r"Line 3 .* '1\.200' .*--thousands \."):
        read("0,1", "id;a/0;950,5/1;1.200")


def test_a_feature_that_only_predicts_well_is_kept(read):
    nodes = people().assign(hint=lambda frame: frame.label.where(frame.id % 10 > 0, 0))
    assert len(read(RING, nodes).schema.columns) == 2


def test_flags_and_values_outrank_names(read):
    nodes = people(6).assign(label=list("uvwxyz"), train=[1, 1, 0, 0, 0, 0], test=[0] * 5 + [1])
    graph = read(RING, nodes)
    assert (graph.labels, graph.num_features) == (None, 1)
    assert graph.splits[:, 0].tolist() == [1, 1, 0, 0, 0, 3]
    assert read(RING, nodes, label="label").manifest.num_classes == 6
    assert read(RING, nodes.drop(columns="test")).splits is None
    parts = people(6).assign(usage=["train", "test"] * 3)
    assert read(RING, parts).splits[:, 0].tolist() == [1, 3] * 3
    churn = pd.DataFrame({"id": range(6), "name": list("uvwxyz"), "left": list("ynnyyn")})
    assert labels_of(read(RING, people(6), labels=churn)) == list("ynnyyn")


@pytest.mark.parametrize("classes", ["aabbcc", "223344"])
def test_a_last_column_without_a_name_may_be_the_class(read, classes):
    nodes = "/".join(f"{n} {n % 2} {n // 5} {label}" for n, label in enumerate(classes))
    graph = answering(read, {"label": "4"}, RING, nodes)
    assert (labels_of(graph), graph.num_features) == (list(classes), 2)


@pytest.mark.parametrize(
    ("parts", "options"),
    [
        ({"edges": RING}, {"id": "a"}),
        ({"edges": RING}, {"sheet": "a"}),
        ({"edges": RING, "nodes": people(6)[["id"]]}, {"label_separator": "|"}),
        ({"nodes": people(6)}, {"source": "a"}),
        ({"nodes": people(6)}, {"delimiter": ";"}),
        ({"edges": [(0, 1)], "features": np.eye(2)}, {"exclude": "a"}),
    ],
)
def test_an_option_that_cannot_be_used_is_an_error(read, parts, options):
    with pytest.raises(SignaError, match=f"--{min(options).replace('_', '-')} cannot be used"):
        read(**parts, **options)


def test_a_few_of_many_classes_are_stored_by_number_and_read_as_rows(read):
    rows = np.zeros((600, 600), np.int8)
    rows[np.arange(600), np.arange(600)] = rows[:, 7] = 1
    rows[[3, 599]], rows[[4, 598]] = -1, 0
    graph = read([(0, 1)], labels=rows)
    assert isinstance(graph.labels, SparseLabels)
    assert (graph.path / "labels.npy").stat().st_size < rows.nbytes / 40
    for index in (slice(None), slice(2, 9), np.array([599, 3, 4, 3]), 5, (slice(9), 7), []):
        assert np.array_equal(graph.labels[index], rows[index])
    assert np.array_equal(graph.is_labelled(slice(None)), rows[:, 0] >= 0)
    beside_a_table = read(RING, labels=sparse.csr_array(rows[:, :100]))
    assert labels_of(beside_a_table)[:6] == ["0+7", "1+7", "2+7", "", "", "5+7"]


def test_the_table_is_read_as_often_for_many_columns_of_flags_as_for_few(read, monkeypatch):
    from signa_scale.importing.tables.database import Database

    real, queries = Database._run, []
    monkeypatch.setattr(Database, "_run", lambda *call: queries.append(1) or real(*call))
    counts = []
    for width in (3, 60):
        flags = pd.DataFrame(np.eye(6, width, dtype=bool)).add_prefix("f").rename_axis("id")
        read(RING, flags.to_csv())
        counts.append(len(queries) - sum(counts))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "parts",
    [
        {"edges": "s,d/ann,bo/bo,cy/ANN,cy/ann,di"},
        {"edges": "s,d/17,18/18,19/\uff11\uff17,19/17,20"},
        {"edges": "s,d/-,-/1,2/2,3/3,4"},
        {"edges": "s,d/1,2/2,1.23457E+15"},
        {"edges": RING, "labels": column("label", "red/red/red./blue")},
        {"edges": RING, "nodes": column("town", "Rome/Rome/Oslo/Oslo/rome/Oslo")},
        {"edges": RING, "features": "node,feature,value/0,aa,1/1,aa,1/2,Aa,1"},
    ],
)
def test_a_likely_slip_is_asked_about(read, parts):
    assert answering(read, {"as_written": True}, **parts).num_edges >= 2


def test_ids_in_which_case_matters_stay_apart(read):
    assert read("s,d/a,A/A,b/Ann,ann/Ann,b/ann,a").num_nodes == 5


def test_years_are_not_taken_for_ends_beside_numeric_ids(read):
    with pytest.raises(SignaError, match="--source p --target q"):
        read("p,q,start,end/1,2,1999,2001/2,3,1990,2004")
