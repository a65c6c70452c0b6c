"""Recognising what the user handed over, and choosing its reader."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from scipy import sparse

from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.importing import accepted
from signa_scale.importing.classes import number_classes
from signa_scale.importing.offsets import with_offsets
from signa_scale.importing.options import TableOptions
from signa_scale.importing.readers import arrays, graphsaint, ogb, ppi
from signa_scale.importing.source import GraphSource
from signa_scale.runtime.interrupts import interruptible
from signa_scale.store.schema import Schema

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
        for role, value in parts:
            accepted.check_part(role, value)
        return parts


def _is_table(value: Any) -> bool:
    return accepted.is_path(value) or accepted.is_frame(value)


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
    inputs: Inputs,
    options: TableOptions,
    scratch: Path,
    like: Schema | None = None,
    feature_dtype: str = "fp32",
) -> Iterator[GraphSource]:
    with _open_reader(inputs, options, scratch, like) as source:
        yield with_offsets(source, feature_dtype, like)


@contextmanager
def _open_reader(
    inputs: Inputs, options: TableOptions, scratch: Path, like: Schema | None
) -> Iterator[GraphSource]:
    graph, parts = _as_path(inputs.graph), inputs.parts()
    if graph is not None:
        accepted.check_graph(graph)
    if graph is not None and parts:
        raise SignaError(
            "Give either a whole graph or its parts (--edges, --nodes, ...), not both."
        )
    with scratch_folder(scratch):
        if graph is not None and (whole := _read_whole(graph, scratch)):
            yield _with_classes(whole)
            return
        if isinstance(graph, Path) and graph.is_dir():
            parts = _folder_parts(graph)
        elif accepted.is_network(graph):
            from signa_scale.importing.readers.networks import as_tables

            edges, nodes = as_tables(graph)
            parts = [("edges", edges), ("nodes", nodes)]
            options = replace(options, id=nodes.column_names[0])
        elif graph is not None:
            # A lone table is the edges; but a trained model's new graph must bring features.
            parts = [("nodes" if like else "edges", graph)]
        if not parts:
            raise SignaError(
                "Nothing to import. Give --edges, --nodes, --dataset, or a file or folder. "
                f"In Python, `graph` takes {accepted.GRAPHS}."
            )
        if numbered := _as_numbered(parts):
            yield _with_classes(arrays.read_arrays(**numbered))
            return
        # DuckDB and Arrow are imported only where tables are read.
        from signa_scale.importing.tables.reader import TableReader

        with interruptible(), closing(TableReader(parts, options, scratch, like)) as reader:
            yield reader.read()


def _with_classes(source: GraphSource) -> GraphSource:
    if source.labels is None:
        return source
    labels, class_names = number_classes(source.labels)
    schema = source.schema.model_copy(update={"class_names": class_names})
    return replace(source, labels=labels, schema=schema if class_names else source.schema)


def _as_numbered(parts: list[tuple[str, Any]]) -> dict[str, Any] | None:
    """The parts by role, if they are arrays with a row for each node.

    In a lone list of pairs, the numbers are ids.
    """
    by_role = dict(parts)
    if len(by_role) < len(parts) or "nodes" in by_role:
        return None
    for role, value in parts:
        if role != "edges" and arrays.is_series(value):
            features = by_role.get("features")
            size = arrays.as_array(features).shape[0] if arrays.is_array(features) else len(value)
            has_numbers = role == "labels" or value.dtype.kind in "biuf"
            by_role[role] = arrays.in_id_order(value, size) if has_numbers else None
    if not all(map(arrays.is_array, by_role.values())):
        return None
    is_pairs = list(by_role) == ["edges"] and not sparse.issparse(arrays.as_array(by_role["edges"]))
    return None if is_pairs else by_role


def _read_whole(graph: Any, scratch: Path) -> GraphSource | None:
    if not isinstance(graph, Path):
        return arrays.read_data(graph) if accepted.is_pyg(graph) else None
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
