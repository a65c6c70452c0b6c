"""A networkx graph, or a file that networkx reads, as an edge table and a node table."""

import numbers
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import pyarrow as pa

from signa_scale.errors import SignaError
from signa_scale.importing.files import format_of, open_bytes
from signa_scale.importing.readers.common import reading
from signa_scale.importing.tables import names
from signa_scale.store.ids import id_text


def read_file(path: Path) -> Any:
    readers = {".graphml": nx.read_graphml, ".gexf": nx.read_gexf, ".gml": _read_gml}
    try:
        with reading(path), open_bytes(path) as file:
            graph = readers[format_of(path)](file)
    except (nx.NetworkXException, ParseError) as error:
        raise SignaError(f"{path} is damaged or not in the expected layout: {error}") from error
    # These formats write every id as text, integers too.
    if all(re.fullmatch(r"0|[1-9][0-9]{0,17}", str(node)) for node in graph):
        graph = nx.relabel_nodes(graph, int)
    defaults = graph.graph.get("node_default", {})
    for _, record in graph.nodes(data=True):
        record.update(defaults | record)
        # GEXF calls a node's display name its label.
        if format_of(path) == ".gexf":
            record.pop("label", None)
    return graph


def _read_gml(file: Any) -> Any:
    """Nodes go by their `label` if each has its own, as networkx writes them; otherwise by `id`."""
    # Published files repeat edges without saying so, which networkx takes only in a multigraph.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", file.read().decode(), count=1)
    graph = nx.parse_gml(text, label="id")
    labels = nx.get_node_attributes(graph, "label")
    if len(set(labels.values())) < len(graph):
        return graph
    for _, record in graph.nodes(data=True):
        del record["label"]
    return nx.relabel_nodes(graph, labels)


def as_tables(graph: Any) -> tuple[Any, Any]:
    """The edges and the nodes. The node table has the ids first, then each attribute."""
    if len(graph) == 0:
        raise SignaError("The graph has no nodes.")
    ids, row_of = _ids(list(graph)), {node: row for row, node in enumerate(graph)}
    ends = [pa.array([row_of[edge[n]] for edge in graph.edges()], pa.int64()) for n in (0, 1)]
    # The ends are found by name, so an attribute's name must not compete with theirs.
    described = _attributes([record for *_, record in graph.edges(data=True)])
    ends_alike = {(word,) for pair in names.ENDS for word in pair}
    described = {
        f"edge {n}" if names.kind_of(n) in ends_alike else n: c for n, c in described.items()
    }
    edges = pa.table({"source": ids.take(ends[0]), "target": ids.take(ends[1])} | described)
    columns = _attributes([record for _, record in graph.nodes(data=True)])
    # An attribute must not be taken for the ids.
    columns = {
        f"attribute {n}" if names.plain(n) in names.NODE_IDS else n: c for n, c in columns.items()
    }
    return edges, pa.table({"id": ids} | columns)


def _attributes(records: list[dict[Any, Any]]) -> dict[str, Any]:
    attributes = dict.fromkeys(name for record in records for name in record)
    return {str(name): _column([record.get(name) for record in records]) for name in attributes}


def _ids(nodes: list[Any]) -> Any:
    if all(isinstance(node, numbers.Integral) and abs(int(node)) < sys.maxsize for node in nodes):
        return pa.array(map(int, nodes), pa.int64())
    texts = [id_text(node) for node in nodes]
    text, count = Counter(texts).most_common(1)[0]
    if count > 1:
        raise SignaError(f"Two nodes are both written {text}. Ids are kept as text, so rename one.")
    return pa.array(texts, pa.string())


def _column(values: list[Any]) -> Any:
    """Values of mixed types become text, which is then read as a file's would be."""
    values = [_plain(value) for value in values]
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else value
