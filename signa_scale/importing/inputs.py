"""Recognising what the user handed over, and choosing its reader."""

import numbers
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.importing import accepted
from signa_scale.importing.classes import number_classes
from signa_scale.importing.files import WORKBOOKS, format_of
from signa_scale.importing.folders import folder_parts, role_of, unread_note
from signa_scale.importing.leaks import without_leaks
from signa_scale.importing.offsets import with_offsets
from signa_scale.importing.options import LABEL_OPTIONS, TableOptions
from signa_scale.importing.readers import arrays, graphsaint, ogb, ppi, tu
from signa_scale.importing.readers.workbooks import read_sheets
from signa_scale.importing.source import GraphSource
from signa_scale.importing.values import is_number
from signa_scale.runtime.interrupts import interruptible
from signa_scale.store.schema import Schema

NETWORKS = (".graphml", ".gexf", ".gml")
NOT_READ = (".zip", ".tar", ".tgz", ".7z", ".pt", ".pth", ".pkl", ".pickle", ".gpickle", ".h5")

Part = tuple[str, Any]


class Inputs(NamedTuple):
    """Either a whole `graph`, or its parts. Each part may be a list of tables."""

    graph: Any = None
    edges: Any = None
    nodes: Any = None
    features: Any = None
    labels: Any = None
    # A share of the edges to keep out of training, or tables of such edges.
    holdout: Any = None

    def parts(self) -> list[Part]:
        parts = []
        for role in self._fields[1:-1]:
            value = getattr(self, role)
            items = value if _is_several(role, value) else [] if value is None else [value]
            parts += [(role, _as_path(item)) for item in items]
        for role, value in parts:
            accepted.check_part(role, value)
        return parts

    @property
    def held_out_share(self) -> float | None:
        is_share = isinstance(self.holdout, numbers.Real | str) and is_number(str(self.holdout))
        if is_share and not 0 < float(self.holdout) < 1:
            raise SignaError(
                f"--holdout is a share between 0 and 1, or a file, not {self.holdout}."
            )
        return float(self.holdout) if is_share else None

    def held_out_parts(self) -> list[Part]:
        if self.holdout is None or self.held_out_share:
            return []
        return [("holdout", value) for _, value in Inputs(edges=self.holdout).parts()]


def _is_several(role: str, value: Any) -> bool:
    if not isinstance(value, list) or not all(map(_is_table, value)):
        return False
    # A list of words may be the labels themselves.
    words = [item for item in value if isinstance(item, str)]
    return role != "labels" or all(map(os.path.isfile, words))


def _is_table(value: Any) -> bool:
    return accepted.is_path(value) or accepted.is_frame(value)


def _as_path(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    if not Path(value).exists():
        raise SignaError(f"{value} does not exist.")
    if format_of(Path(value)) in NOT_READ:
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
        share, holdout = inputs.held_out_share, source.holdout
        if holdout is None and (listed := inputs.held_out_parts()):
            holdout = [_as_node_numbers(value) for _, value in listed]
        yield with_offsets(replace(source, holdout=share or holdout), feature_dtype, like)


def _as_node_numbers(edges: Any) -> Array:
    """Held-out edges for a graph that came as arrays."""
    if not arrays.is_array(edges):
        raise SignaError(
            "The graph is made of arrays, so --holdout takes a share, or an array of node numbers."
        )
    return arrays.edge_pairs(edges)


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
            yield without_leaks(_with_classes(whole, options))
            return
        notes: list[str] = []
        if graph is not None:
            parts, notes = _parts_of(graph, options, like)
        if not parts:
            raise SignaError(
                "Nothing to import. Give --edges, --nodes, --dataset, or a file or folder. "
                f"In Python, `graph` takes {accepted.GRAPHS}."
            )
        parts = [piece for part in parts for piece in _unpacked(*part, options)]
        if not options.bipartite and (numbered := _as_numbered(parts)):
            source = replace(arrays.read_arrays(**numbered), notes=notes)
            yield without_leaks(_with_classes(source, options))
            return
        # DuckDB and Arrow are imported only where tables are read.
        from signa_scale.importing.tables.database import Database
        from signa_scale.importing.tables.reader import read_tables

        with interruptible(), closing(Database(scratch, options)) as database:
            parts = _with_matrix_nodes(parts, options) + inputs.held_out_parts()
            source = read_tables(database, parts, like)
            source.notes.extend(notes)
            yield source


def _parts_of(
    graph: Any, options: TableOptions, like: Schema | None
) -> tuple[list[Part], list[str]]:
    """The parts of a graph that is given whole, and notes on what was not read."""
    if isinstance(graph, Path) and graph.is_dir():
        return folder_parts(graph, needs_edges=not (like and like.has_node_features))
    if format_of(graph) in WORKBOOKS and not options.sheet:
        roles = {sheet: role_of(sheet) for sheet in read_sheets(graph)}
        if "edges" in roles.values():
            unread = unread_note(graph, [Path(sheet) for sheet in roles if not roles[sheet]])
            return [(role, graph) for role in dict.fromkeys(roles.values()) if role], unread
    # A lone table is the edges, unless a trained model needs features from its new graph.
    is_nodes = like and like.has_node_features and not _is_network(graph)
    return [("nodes" if is_nodes else "edges", graph)], []


def _is_network(value: Any) -> bool:
    return accepted.is_network(value) or format_of(value) in NETWORKS


def _unpacked(role: str, value: Any, options: TableOptions) -> list[Part]:
    """A network is a table of edges and one of nodes. A file of one array is read just once."""
    if format_of(value) == ".mat" or (_is_network(value) and role != "edges"):
        raise SignaError(f"{value} holds a whole graph. Give it alone, without --{role}.")
    if role == "edges" and isinstance(value, Path) and arrays.is_array(value):
        return [(role, arrays.as_array(value))]
    if not _is_network(value):
        return [(role, value)]
    from signa_scale.importing.readers import networks

    unusable = ("source", "target", "id", "layout", "bipartite")
    options.refuse(unusable, "a network says itself what its nodes and edges are")
    network = networks.read_file(value) if format_of(value) else value
    edges, nodes = networks.as_tables(network)
    return [("edges", edges), ("nodes", nodes)]


def _with_matrix_nodes(parts: list[Part], options: TableOptions) -> list[Part]:
    """An adjacency matrix lists its nodes, those without edges too, unless a table does."""
    roles = {role for role, _ in parts}
    shapes = [value.shape for role, value in parts if role == "edges" and sparse.issparse(value)]
    if not shapes or options.bipartite or "nodes" in roles:
        return parts
    return [*parts, ("nodes", np.arange(max(map(max, shapes))))]


def _with_classes(source: GraphSource, options: TableOptions) -> GraphSource:
    usable = () if source.labels is None else (*LABEL_OPTIONS, "as_written")
    unusable = [name for name in options.given() if name not in usable]
    options.refuse(unusable, "the input is made of arrays, and has no table to apply it to")
    if source.labels is None:
        return source
    labels, class_names = number_classes(source.labels, options)
    schema = source.schema.model_copy(update={"class_names": class_names})
    return replace(source, labels=labels, schema=schema if class_names else source.schema)


def _as_numbered(parts: list[Part]) -> dict[str, Any] | None:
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
        read = {".npz": arrays.read_npz, ".mat": arrays.read_mat}.get(graph.suffix.lower())
        return read(graph) if read else None
    if (graph / "adj_full.npz").exists():
        return graphsaint.read(graph)
    if (graph / "train_graph.json").exists():
        return ppi.read(graph)
    for folder in (graph, graph / "raw"):
        if any(folder.glob(tu.LANDMARK)):
            return tu.read(folder)
    return ogb.read(graph, scratch) if (graph / "raw").is_dir() else None
