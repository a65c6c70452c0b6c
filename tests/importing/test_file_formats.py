"""One graph in each format of file and folder."""

import bz2
import lzma
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from graphs import ids_of, links
from scipy import io, sparse

import signa_scale as signa
from signa_scale import SignaError

TEXT = "source,target\n0,1\n1,2\n"
PATH = ["0-1", "1-2"]
MATRIX = sparse.csr_array(([1, 1], ([0, 1], [1, 2])), shape=(4, 4))


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes some files, and imports."""
    monkeypatch.chdir(tmp_path)

    def run(graph=None, files=(), **options):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return signa.import_graph(graph, "store", overwrite=True, **options)

    return run


def write_workbook(path, **sheets):
    """The least that an .xlsx file holds."""
    schemas = "http://schemas.openxmlformats.org"

    def cell(value):
        is_text = isinstance(value, str)
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>' if is_text else f"<c><v>{value}</v></c>"
        )

    listed = "".join(f'<sheet name="{name}" sheetId="1" r:id="{name}"/>' for name in sheets)
    kind = f"{schemas}/officeDocument/2006/relationships"
    link = '<Relationship Id="{}" Type="{}/{}" Target="{}"/>'
    targets = "".join(link.format(s, kind, "worksheet", f"worksheets/{s}.xml") for s in sheets)
    root = link.format("book", kind, "officeDocument", "xl/workbook.xml")
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{targets}</Relationships>")
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            sheet = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{name}.xml", sheet)


@pytest.mark.parametrize("suffix", ["graphml", "gml", "gexf", "graphml.gz"])
def test_files_that_networkx_reads(load, suffix):
    network = nx.Graph([("a", "b"), ("b", "c")])
    network.add_node("d")
    nx.set_node_attributes(network, dict(zip("abcd", [1.5, 2.5, 3.5, 4.5], strict=True)), "size")
    nx.set_node_attributes(network, dict(zip("abcd", "xyxy", strict=True)), "kind")
    getattr(nx, f"write_{suffix.split('.')[0]}")(network, f"g.{suffix}")
    graph = load(f"g.{suffix}", label="kind")
    assert (ids_of(graph), links(graph)) == (list("abcd"), ["a-b", "b-c"])
    assert (graph.features[3, 0], graph.labels.tolist()) == (4.5, [0, 1, 0, 1])
    with pytest.raises(SignaError, match="--source cannot be used"):
        load(f"g.{suffix}", source="a")


def test_matrices_keep_their_nodes_without_edges(load):
    io.mmwrite("g.mtx", MATRIX)
    io.savemat("g.mat", {"A": MATRIX.toarray(), "label": [1, 2, 1, 2]})
    io.savemat("p.mat", {"Problem": {"A": MATRIX, "name": "path"}})
    labels = {"labels.csv": "id,label\n0,x\n1,y"}
    for graph in (
        load("g.mtx"),
        load("p.mat"),
        load(files=labels, edges="g.mtx", labels="labels.csv"),
    ):
        assert graph.num_nodes == 4
    graph = load("g.mat")
    assert (links(graph), graph.schema.class_names) == (PATH, ["1", "2"])
    np.savez("g.npz", edge_index=[[0, 1, 2], [1, 2, 3]])
    for name in ("g.npz", "g.mat", "g.mtx"):
        with pytest.raises(SignaError, match="--label cannot be used"):
            load(name, label="a")


def test_compressed_and_typed_tables(load, tmp_path):
    (tmp_path / "e.csv.bz2").write_bytes(bz2.compress(TEXT.encode()))
    (tmp_path / "e.csv.xz").write_bytes(lzma.compress(TEXT.encode()))
    (tmp_path / "e.csv.zst").write_bytes(pa.compress(TEXT.encode(), "zstd", asbytes=True))
    pd.DataFrame({"source": [0, 1], "target": [1, 2]}).to_feather("e.feather")
    for name in ("e.csv.bz2", "e.csv.xz", "e.csv.zst", "e.feather"):
        assert links(load(name)) == PATH


@pytest.mark.parametrize(
    "suffix", ["graphml", "gml", "gexf", "mat", "mtx", "xlsx", "csv.zst", "csv.bz2", "parquet"]
)
def test_a_damaged_file_is_named(load, suffix):
    for content in ("", "<a>junk [ 1 2\n" * 20):
        with pytest.raises(SignaError, match=f"bad.{suffix}"):
            load(f"bad.{suffix}", {f"bad.{suffix}": content})


def test_the_sheets_of_a_workbook(load):
    edges, nodes = [["source", "target"], [0, 1], [1, 2]], [["id", "a"], [0, 1.5], [1, 2], [2, 3]]
    write_workbook("both.xlsx", Nodes=nodes, Edges=edges, Notes=[["made up"]])
    graph = load("both.xlsx")
    assert (links(graph), graph.features.ravel().tolist()) == (PATH, [1.5, 2, 3])
    write_workbook("two.xlsx", May=edges, June=edges[:2])
    with pytest.raises(SignaError, match="--sheet May\n  --sheet June"):
        load("two.xlsx")
    assert links(load("two.xlsx", sheet="June")) == PATH[:1]


def test_a_folder_stacks_parts_and_names_what_it_did_not_read(load, capsys):
    files = {"edges_1.csv": TEXT, "edges_2.tsv": "2\t3", "edge_features.csv": "x", "notes.txt": "x"}
    assert load("g", {f"g/{name}": text for name, text in files.items()}).num_edges == 3
    assert "Not read from g: edge_features.csv, notes.txt." in capsys.readouterr().err
    with pytest.raises(SignaError, match=r"--edges g/edges_1.csv --edges g/edges_2.tsv"):
        load("g", {"g/edges_neg.csv": TEXT})
    with pytest.raises(SignaError, match=r"no file named as the edges.*follows\.csv"):
        load("h", {"h/follows.csv": TEXT, "h/nodes.csv": "id\n0"})


def test_a_folder_of_parts_is_one_table(load):
    files = {"e/part-0": TEXT, "e/part-1": "", "e/part-2": "source,target\n", "e/part-3": "2,3"}
    assert load("e", files | {"e/_SUCCESS": "", "e/.part-0.crc": "x"}).num_edges == 3
    nodes = {f"n/part-{n}.csv": f"id,a\n{n},{n}.5" for n in range(4)}
    assert load(files=nodes, edges="e", nodes="n").features.ravel().tolist() == [0.5, 1.5, 2.5, 3.5]


def test_a_tu_folder(load):
    files = {
        "A": "1, 2\n3, 4\n",
        "graph_indicator": "1\n1\n2\n2\n2\n",
        "node_labels": "3\n4\n" * 2 + "3",
    }
    graph = load("T", {f"T/T_{name}.txt": text for name, text in files.items()})
    assert (links(graph), graph.structure.graph_ptr.tolist()) == (["1-2", "3-4"], [0, 2, 5])
    assert graph.schema.class_names == ["3", "4"]
