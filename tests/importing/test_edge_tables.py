"""Edge tables as people really save them. In the text of a table, `/` is a line break."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graphs import ids_of, links

import signa_scale as signa
from signa_scale import SignaError

PATH = ["1-2", "2-10"]


@pytest.mark.parametrize(
    "text",
    [
        "source,target/1,2/10,2",
        "1,2/10,2/",
        "\ufeffSource,TARGET\r/1,2\r/10,2\r/",
        "s,d\r1,2\r10,2",
        "s,d\r/1,2/   /\t/,/10,2\r//",
        "src;dst;weight/1;2;0,5/10;2;1,5",
        "from\tto/1\t2/10\t2",
        "a_id|b_id/1|2/10|2",
        " s , d / 1 , 2/10 ,\t2 ",
        '"s","d"/"1","2"/"10","2"',
        "My graph,/s,d/1,2/10,2",
        "My graph/Exported today//source,target/1,2/10,2",
        "# c/1   2/  10  2 ",
        "# Directed graph, of 3 nodes/# FromNodeId\tToNodeId/1\t2/# a note/10\t2",
        "% sym unweighted/1 2 1 1700000000/10 2 1 1700000001",
        "weight,target,source/5,1,2/7,10,2",
        ",source,target/0,1,2/1,10,2",
        "node_1,node_2/1,2/10,2",
        "id_1,id_2/1.0,2/10.0,2",
        "s,d/1,2/2,1/1,2/2,2/2,10/10,2",
    ],
)
def test_every_spelling_gives_the_same_graph(read, text):
    graph = read(text)
    assert links(graph) == PATH
    assert graph.manifest == read("1,2/2,10").manifest


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("alice,bob/bob,carol", ["alice", "bob", "carol"]),
        ("u1,u2/u3,u4", ["u1", "u2", "u3", "u4"]),
        ("s,d/1,2/#3,4/a,C#", ["#3", "1", "2", "4", "C#", "a"]),
        ("s,d/'a',b/a,c", ["'a'", "a", "b", "c"]),
        ("s,d/0x10,16/1e3,1000", ["0x10", "1000", "16", "1e3"]),
        ("s,d/7,007/7.0,+7", ["+7", "007", "7", "7.0"]),
        ("s,d/NA,null/北京,Ünï", ["NA", "null", "Ünï", "北京"]),
        ("s,d/9223372036854775809,9223372036854775808", [str(2**63), str(2**63 + 1)]),
        ('s,d/"a,b","c""d"/New York,x;y', ["New York", "a,b", 'c"d', "x;y"]),
        ("s,d/-5,3/20,3", ["-5", "3", "20"]),
    ],
)
def test_ids_come_back_as_given(read, text, ids):
    assert ids_of(read(text)) == ids


def test_an_odd_id_far_below_the_sample_stays_distinct(read):
    graph = read("s,d/" + "7,8/" * 40_000 + "007,8")
    assert links(graph) == ["007-8", "7-8"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s,d/1,2/3,4/5,6,7", r"Line 4 of .*edges\.csv has more cells"),
        ("s,d/1,2/3/6,7", "Line 3 of .* fewer cells"),
        ("# note//s,d//1,2//3/6,7", "Line 7 of .* fewer cells"),
        ("s,d/1,2//,4", "Line 4 of .* no id in column s"),
        ('s,d/1,2/"3,4/5,6', "Line 3 .* quotation mark"),
        ("alice,bob/carol,dave", "--header or --no-header"),
        ("0,1/alice,bob/bob,carol", "--header or --no-header"),
        ("My graph,/1,2/3,4", "first row .* title"),
        ("Exported,today/source,target/1,2", "Line 2 .* looks like the header"),
        ("source,target/1,2/source,target/3,4", "also occurs as node ids"),
        ("x,y,z/1,2,3", "candidates are x, y, z.* Pass one of:\n  --source x --target y"),
        ("src,dst,from,to/1,2,3,4", "candidates are src, dst, from, to"),
        ("user_id,item_id/7,7", "--bipartite"),
        ("s,d/9007199254740993.0,1", r"below 2\^53"),
        ("1/2/3", "one column"),
        ("", "is empty"),
        ("s,d", "no rows"),
        ("s,d/" + "x" * 4_500_000, "line of over 2,000,000"),
        ("s,d\nÜ,2".encode("cp1252"), "--encoding"),
        ("s,d\n1,2".encode("utf-16-le"), "--encoding"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_and_leaves_no_store(read, tmp_path, text, message):
    with pytest.raises(SignaError, match=message):
        read(text)
    assert not list(tmp_path.rglob("*.npy"))


def test_flags_settle_what_was_asked(read):
    assert links(read("alice,bob/carol,dave", header=False)) == ["alice-bob", "carol-dave"]
    assert links(read("alice,bob/carol,dave", header=True, bipartite=False)) == ["carol-dave"]
    assert links(read("x,y,z/1,2,3", source="X", target="z", bipartite=False)) == ["1-3"]
    assert links(read("s,d\nÜ,2".encode("utf-16"), encoding="utf-16")) == ["2-Ü"]
    assert links(read("s:d/1:2", delimiter=":")) == ["1-2"]


def test_user_7_is_not_item_7(read):
    edges = "user_id,item_id,rating/7,7,5/8,7,1"
    assert read(edges, bipartite=False).num_nodes == 2
    graph = read(edges, ["user_id,age/8,30/7,50", "item_id,age/7,2"], bipartite=True)
    assert (ids_of(graph), links(graph)) == (["7", "8", "7"], ["7-7", "8-7"])
    assert graph.features.tolist() == [[50, 2], [30, 2], [40, 2]]
    with pytest.raises(SignaError, match="user_id or item_id"):
        read(edges, "id,age/7,1", bipartite=True)


def test_awkward_paths_are_read_as_they_are(tmp_path):
    folder = tmp_path / "source=9" / "it's [1]"
    folder.mkdir(parents=True)
    table = pa.table({"source": [1, 10], "target": [2, 2]})
    for decoy in ("e1.csv", "e1.parquet"):
        (folder / decoy).write_text("5,6")
    (folder / "e[1].csv").write_text("1,2\n10,2")
    (folder / "e.txt.gz").write_bytes(gzip.compress(b"1 2\n10 2"))
    pq.write_table(table, folder / "e[1].parquet")
    pq.write_to_dataset(table, folder / "by", partition_cols=["source"])
    (folder / "parts").mkdir()
    (folder / "parts" / "_SUCCESS").touch()
    for n in range(2):
        pq.write_table(table[n : n + 1].select([n, 1 - n]), folder / "parts" / f"part-{n}")
    for name in ("e[1].csv", "e.txt.gz", "e[1].parquet", "parts", "by"):
        graph = signa.import_graph(edges=folder / name, out=folder / "store", overwrite=True)
        assert links(graph) == PATH, name


def test_integer_float_and_text_ids_join(read):
    edges = pd.DataFrame({"source": [1.0, 10.0], "target": np.array([2, 2], np.uint8)})
    graph = read(edges, pd.DataFrame({"id": ["10", "2", "1"], "size": [3, 2, 1]}))
    assert (links(graph), graph.features.ravel().tolist()) == (PATH, [1, 2, 3])
    for bad in (1.5, 2.0**53, np.float32(2**24)):
        with pytest.raises(SignaError, match="Row 1 of the edges table"):
            read(pd.DataFrame({"source": [bad], "target": [1]}))
    with pytest.raises(SignaError, match=r"Row 2 .* no id"):
        read(pd.DataFrame({"source": [1, None], "target": [1, 2]}))


def test_ids_whose_hashes_collide_are_joined_as_text(read, monkeypatch):
    from signa_scale.importing.tables.database import Database

    real = Database.__init__

    def with_a_bad_hash(self, *arguments):
        real(self, *arguments)
        self.rows("CREATE MACRO hash(x) AS 1::UBIGINT")

    monkeypatch.setattr(Database, "__init__", with_a_bad_hash)
    assert links(read("1,2/10,2")) == PATH


def test_the_summary_says_what_was_dropped_and_ignored(read, capsys):
    assert read("s,d,weight,time/1,2,1,1/2,1,1,1/3,3,1,1").schema.structural
    summary = capsys.readouterr().err
    expected = [
        "weight, time",
        "undirected",
        "1 without edges",
        "merged 1",
        "1 self-loops",
        "no features",
    ]
    assert all(text in summary for text in expected)
