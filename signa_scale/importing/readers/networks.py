"""A networkx graph, as the edge table and the node table that say the same."""

import numbers
import sys
from collections import Counter
from typing import Any

import pyarrow as pa

from signa_scale.errors import SignaError
from signa_scale.store.ids import id_text


def as_tables(graph: Any) -> tuple[Any, Any]:
    """The edges and the nodes. The node table has the ids first, then each attribute."""
    if len(graph) == 0:
        raise SignaError("The graph has no nodes.")
    ids, row_of = _ids(list(graph)), {node: row for row, node in enumerate(graph)}
    ends = [pa.array([row_of[edge[n]] for edge in graph.edges()], pa.int64()) for n in (0, 1)]
    edges = pa.table({"source": ids.take(ends[0]), "target": ids.take(ends[1])})
    records = [record for _, record in graph.nodes(data=True)]
    attributes = dict.fromkeys(name for record in records for name in record)
    columns = {str(name): _column([record.get(name) for record in records]) for name in attributes}
    id_name = "id"
    while id_name in map(str.lower, columns):
        id_name = f"node_{id_name}"
    return edges, pa.table({id_name: ids} | columns)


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
