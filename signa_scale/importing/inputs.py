"""Recognising what the user handed over, and choosing its reader."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from signa_scale.errors import SignaError
from signa_scale.files import scratch_folder
from signa_scale.importing.options import TableOptions
from signa_scale.importing.readers import arrays, graphsaint, ogb, ppi
from signa_scale.importing.source import GraphSource
from signa_scale.schema import Schema

# In a folder of tables, a file's role is the last of these words in its name.
ROLE_WORDS = {
    **dict.fromkeys(("edges", "edge", "edgelist", "links"), "edges"),
    **dict.fromkeys(("nodes", "node", "vertices"), "nodes"),
    **dict.fromkeys(("features", "feats"), "features"),
    **dict.fromkeys(("labels", "label", "target", "targets"), "labels"),
}


class Inputs(NamedTuple):
    """Either a whole `graph`, or its parts. `nodes` and `features` may be lists of tables."""

    graph: Any = None
    edges: Any = None
    nodes: Any = None
    features: Any = None
    labels: Any = None

    def parts(self) -> list[tuple[str, Any]]:
        parts = []
        for role in self._fields[1:]:
            value = getattr(self, role)
            is_several = (
                role in ("nodes", "features")
                and isinstance(value, list)
                and all(map(_is_table, value))
            )
            parts += [
                (role, _as_path(item))
                for item in (value if is_several else [value])
                if item is not None
            ]
        return parts


def _is_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def _as_path(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    if not Path(value).exists():
        raise SignaError(f"{value} does not exist.")
    if Path(value).suffix.lower() in (
        ".xlsx",
        ".xls",
        ".zip",
        ".mtx",
        ".pt",
        ".pkl",
        ".bz2",
        ".xz",
    ):
        raise SignaError(f"{value}: this format is not read. Save or unpack it as CSV or Parquet.")
    return Path(value)


@contextmanager
def open_source(
    inputs: Inputs, options: TableOptions, scratch: Path, like: Schema | None = None
) -> Iterator[GraphSource]:
    graph, parts = _as_path(inputs.graph), inputs.parts()
    if graph is not None and parts:
        raise SignaError(
            "Give either a whole graph or its parts (--edges, --nodes, ...), not both."
        )
    with scratch_folder(scratch):
        if graph is not None and (whole := _read_whole(graph, scratch)):
            yield whole
            return
        if isinstance(graph, Path) and graph.is_dir():
            parts = _folder_parts(graph)
        elif graph is not None:
            # A lone table is the edges; but a trained model's new graph must bring features.
            parts = [("nodes" if like else "edges", graph)]
        if not parts:
            raise SignaError(
                "Nothing to import. Give --edges, --nodes, --dataset, or a file or folder."
            )
        if _are_numbered(parts):
            yield arrays.read_arrays(**dict(parts))
            return
        # DuckDB and Arrow are imported only where tables are read.
        from signa_scale.importing.tables.reader import TableReader

        tables = [table for role, value in parts for table in _as_tables(role, value)]
        with closing(TableReader(tables, options, scratch, like)) as reader:
            yield reader.read()


def _are_numbered(parts: list[tuple[str, Any]]) -> bool:
    """Whether these are arrays with a row for each node. In a lone list of pairs, they are ids."""
    roles = [role for role, _ in parts]
    if len(set(roles)) < len(roles) or "nodes" in roles:
        return False
    if not all(arrays.is_array(value) for _, value in parts):
        return False
    return roles != ["edges"] or sparse.issparse(arrays.as_array(parts[0][1]))


def _read_whole(graph: Any, scratch: Path) -> GraphSource | None:
    if not isinstance(graph, Path):
        is_data = hasattr(graph, "num_nodes") or hasattr(graph, "num_node_features")
        is_list = isinstance(graph, list | tuple) and graph and hasattr(graph[0], "num_nodes")
        return arrays.read_data(graph) if is_data or is_list else None
    if graph.is_file():
        return arrays.read_npz(graph) if graph.suffix.lower() == ".npz" else None
    if (graph / "adj_full.npz").exists():
        return graphsaint.read(graph)
    if (graph / "train_graph.json").exists():
        return ppi.read(graph)
    return ogb.read(graph, scratch) if (graph / "raw").is_dir() else None


def _folder_parts(folder: Path) -> list[tuple[str, Any]]:
    parts = []
    for path in sorted(folder.iterdir()):
        words = re.findall("[a-z]+", path.name.split(".")[0].lower())
        if roles := [ROLE_WORDS[word] for word in words if word in ROLE_WORDS]:
            parts.append((roles[-1], _as_path(path)))
    edges = [path.name for role, path in parts if role == "edges"]
    if not parts or len(edges) > 1:
        problem = (
            f"several edge tables ({', '.join(edges)})" if edges else "no layout that is known"
        )
        raise SignaError(
            f"{folder} has {problem}. Name the files with --edges, --nodes and --features."
        )
    return sorted(parts, key=lambda part: Inputs._fields.index(part[0]))


def _as_tables(role: str, value: Any) -> list[tuple[str, Any]]:
    """An array among tables, as tables. Its row i belongs to the id i."""
    import pyarrow as pa

    if not arrays.is_array(value):
        return [(role, value)]
    if role == "edges":
        source, target = arrays.edge_pairs(value).T
        return [(role, pa.table({"source": source, "target": target}))]
    array = arrays.as_array(value)
    ids = {"id": np.arange(array.shape[0])}
    if role == "nodes" and array.ndim == 1:
        return [(role, pa.table({"id": array}))]
    if sparse.issparse(array):
        entries = array.tocoo()
        long = {"id": entries.row, "feature": entries.col, "value": entries.data}
        return [("nodes", pa.table(ids)), (role, pa.table(long))]
    rows = array.reshape(len(array), -1)
    if role == "labels":
        if rows.shape[1] > 1:
            return [(role, pa.table(ids | {"label": [np.flatnonzero(row) for row in rows]}))]
        return [(role, pa.table(ids | {"label": rows[:, 0]}))]
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    return [(role, pa.table(ids | {"features": vectors}))]
