"""Turns a `GraphSource` into a graph store, all or nothing."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from signa_scale.errors import SignaError
from signa_scale.files import (
    FLOAT_TYPES,
    Array,
    ArrayWriter,
    atomic,
    hidden_sibling,
    locked,
    require_space,
    row_chunks,
    write_array,
)
from signa_scale.graph import ARRAYS, MANIFEST, MAX_NODES, UNLABELLED, Graph, Manifest
from signa_scale.importing.classes import MAX_CLASSES
from signa_scale.importing.features import write_features
from signa_scale.importing.source import GraphSource
from signa_scale.importing.structural import write_structural_features
from signa_scale.importing.structure import write_structure
from signa_scale.progress import say
from signa_scale.schema import SCHEMA

# Entered only once the target is known to be free, because opening one may mean a download.
SourceOpener = Callable[[], AbstractContextManager[GraphSource]]


class StoreOptions(NamedTuple):
    feature_dtype: str = "fp32"
    dataset: str | None = None
    inductive: bool = False


def import_store(opener: SourceOpener, out: Path, options: StoreOptions, overwrite: bool) -> Graph:
    if options.feature_dtype not in FLOAT_TYPES:
        raise SignaError(f"Features are stored as fp32 or fp16, not {options.feature_dtype}.")
    out = out.resolve() if out.is_symlink() else out
    with locked(hidden_sibling(out, "lock"), busy=f"Another job is writing {out}."):
        _check_target(out, overwrite)
        with opener() as source:
            return build(source, out, options)


def _check_target(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise SignaError(f"{out} is a file. A graph store is a folder: choose another path.")
    if out.samefile("."):
        raise SignaError("A graph store replaces its folder: name a new one, not the current one.")
    names = {entry.name for entry in out.iterdir()}
    foreign = (
        names - {MANIFEST, SCHEMA, *(f"{name}.npy" for name in ARRAYS)}
        if MANIFEST in names
        else names
    )
    if foreign:
        raise SignaError(
            f"{out} holds {min(foreign)}, which is not part of a graph store. "
            "Choose another folder."
        )
    if names and not overwrite:
        raise SignaError(f"{out} already holds a graph. Pass --overwrite to replace it.")


def build(source: GraphSource, out: Path, options: StoreOptions) -> Graph:
    num_nodes = source.num_nodes
    if not 1 <= num_nodes <= MAX_NODES:
        raise SignaError(f"A graph has between 1 and {MAX_NODES:,} nodes, not {num_nodes:,}.")
    for name, rows in (("labels", source.labels), ("split entries", source.splits)):
        if rows is not None and len(rows) != num_nodes:
            raise SignaError(f"There are {len(rows):,} {name} for {num_nodes:,} nodes.")
    require_space(out, _bytes_needed(source, options), "Importing this graph")
    graph_ptr = np.array([0, num_nodes]) if source.graph_ptr is None else source.graph_ptr
    with atomic(out) as folder:
        folder.mkdir()
        edges = _EdgeTally(source.edges)
        structure = write_structure(folder, edges, graph_ptr)
        if source.features is None:
            features = write_structural_features(folder, structure, options.feature_dtype)
        else:
            features = write_features(folder, source.features, num_nodes, options.feature_dtype)
        if source.ids is not None:
            from signa_scale.ids import write_ids

            write_ids(folder, source.ids)
        source.schema.model_copy(update={"structural": source.features is None}).write(folder)
        labels = _write_labels(folder, source.labels)
        if source.splits is not None:
            write_array(folder / "splits.npy", source.splits, np.int8)
        Manifest.model_validate(
            {
                **options._asdict(),
                **labels._asdict(),
                "fingerprint": _fingerprint(folder, features.width),
                "num_nodes": num_nodes,
                "num_edges": len(structure.indices) // 2,
                "num_features": features.width,
                "feature_layout": features.layout,
                "num_graphs": len(graph_ptr) - 1,
                "num_splits": 0 if source.splits is None else source.splits.shape[1],
            }
        ).write(folder)
    graph = Graph.open(out)
    say("\n".join([*source.notes, *_summary(graph, edges)]))
    return graph


class _EdgeTally:
    """Counts the listed edges as they pass."""

    def __init__(self, edges: Iterable[Array]) -> None:
        self._edges, self.listed, self.loops = edges, 0, 0

    def __iter__(self) -> Iterator[Array]:
        for chunk in self._edges:
            yield chunk
            if chunk.size:
                self.listed += len(chunk)
                self.loops += int((chunk[:, 0] == chunk[:, 1]).sum())


def _summary(graph: Graph, edges: _EdgeTally) -> Iterator[str]:
    manifest, indptr = graph.manifest, graph.structure.indptr
    chunks = row_chunks(graph.num_nodes)
    alone = sum(int((indptr[1:][rows] == indptr[rows]).sum()) for rows in chunks)
    merged = edges.listed - edges.loops - graph.num_edges
    yield (
        f"{graph.num_nodes:,} nodes ({alone:,} without edges) and {graph.num_edges:,} undirected "
        f"edges; merged {merged:,} repeated or reversed edges, dropped {edges.loops:,} self-loops."
    )
    if graph.schema.structural:
        yield "The graph has no features, so it gets structural ones: neighbours and degree."
    labels = f"{manifest.num_labelled:,} nodes labelled, in {manifest.num_classes:,} classes"
    labels += " (multi-label)" if manifest.multilabel else ""
    yield (
        f"{graph.num_features:,} features, stored {manifest.feature_layout}; "
        f"{labels if manifest.num_classes else 'no labels'}."
    )


def _bytes_needed(source: GraphSource, options: StoreOptions) -> int:
    """Peak disk use: an edge is two 8-byte keys while it is sorted, then two 4-byte indices."""
    value_size = FLOAT_TYPES[options.feature_dtype].itemsize
    return 17 * source.num_nodes + 24 * source.edge_count + value_size * source.value_count


class StoredLabels(NamedTuple):
    num_classes: int = 0
    num_labelled: int = 0
    multilabel: bool = False


def _write_labels(folder: Path, labels: Array | None) -> StoredLabels:
    if labels is None:
        return StoredLabels()
    if labels.dtype.kind not in "biuf" or labels.ndim > 2:
        raise SignaError(f"Labels must be numbers, one or a row per node, not {labels.dtype}.")
    table = labels.reshape(len(labels), -1)
    multilabel = table.shape[1] > 1
    limit, highest, labelled = (1 if multilabel else MAX_CLASSES - 1), -1, 0
    dtype, row_shape = (np.int8, table.shape[1:]) if multilabel else (np.int32, ())
    with ArrayWriter(folder / "labels.npy", dtype, row_shape) as writer:
        for rows in row_chunks(*table.shape):
            values = table[rows].astype(np.float64)
            known = (values >= 0).all(1)
            values[~known] = UNLABELLED
            if (wrong := np.argwhere((values > limit) | (values != values.round()))).size:
                raise SignaError(
                    f"Node {rows.start + wrong[0, 0]} has the label {values[tuple(wrong[0])]:g}. "
                    f"Labels here are whole numbers from 0 to {limit:,}, or -1 for unknown."
                )
            writer.append(values)
            highest, labelled = max(highest, int(values.max())), labelled + int(known.sum())
    if labelled == 0:
        (folder / "labels.npy").unlink()
        return StoredLabels()
    return StoredLabels(table.shape[1] if multilabel else highest + 1, labelled, multilabel)


def _fingerprint(folder: Path, num_features: int) -> str:
    """A digest of the content, leaving out `reach`, which is derived and subject to rounding."""

    def digest(path: Path) -> bytes:
        with path.open("rb") as file:
            return path.name.encode() + hashlib.file_digest(file, "sha256").digest()

    with ThreadPoolExecutor(4) as pool:
        digests = pool.map(digest, sorted(set(folder.glob("*.npy")) - {folder / "reach.npy"}))
    return hashlib.sha256(b"".join([str(num_features).encode(), *digests])).hexdigest()[:32]
