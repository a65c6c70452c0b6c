"""Turns a `GraphSource` into a graph store, all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.locks import sole_writer
from signa_scale.disk.npy import FLOAT_TYPES, ArrayWriter, write_array
from signa_scale.disk.scratch import scratch_folder
from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.importing.classes import MAX_CLASSES
from signa_scale.importing.edge_summaries import EdgeSummaries
from signa_scale.importing.features import StoredFeatures, write_features
from signa_scale.importing.holdout import Holdout
from signa_scale.importing.source import GraphSource, LabelSets, ListedEdges
from signa_scale.importing.structural import log_degrees
from signa_scale.progress import say
from signa_scale.store.adjacency import EdgeChunk
from signa_scale.store.checksums import CHECKSUMS, Checksums, Digests, current_digests, fingerprint
from signa_scale.store.graph import LABELS, MANIFEST, MAX_NODES, SPLITS, Graph, Manifest
from signa_scale.store.labels import UNLABELLED, SparseLabels
from signa_scale.store.ownership import check_store_folder
from signa_scale.store.schema import SCHEMA, Schema
from signa_scale.store.structure import check_ends, write_structure

# Several labels a node are stored by class number if that takes this many times less space.
MIN_SPARSE_SAVING = 4

# Entered only once the target is known to be free, because opening one may mean a download.
SourceOpener = Callable[[], AbstractContextManager[GraphSource]]


class StoreOptions(NamedTuple):
    feature_dtype: str = "fp32"
    dataset: str | None = None
    inductive: bool = False


def import_store(opener: SourceOpener, out: Path, options: StoreOptions, overwrite: bool) -> Graph:
    if options.feature_dtype not in FLOAT_TYPES:
        raise SignaError(f"Features are stored as fp32 or fp16, not {options.feature_dtype}.")
    with sole_writer(out):
        check_store_folder(out, overwrite)
        with opener() as source:
            graph = build(source, out, options)
            # The source maps files in the opener's scratch folder, which is removed next.
            del source
    return graph


def build(source: GraphSource, out: Path, options: StoreOptions) -> Graph:
    num_nodes = source.num_nodes
    if not 1 <= num_nodes <= MAX_NODES:
        raise SignaError(f"A graph has between 1 and {MAX_NODES:,} nodes, not {num_nodes:,}.")
    for name, rows in (("labels", source.labels), ("split entries", source.splits)):
        if rows is not None and len(rows) != num_nodes:
            raise SignaError(f"There are {len(rows):,} {name} for {num_nodes:,} nodes.")
    require_space(out, _bytes_needed(source, options), "Importing this graph")
    graph_ptr = np.array([0, num_nodes]) if source.graph_ptr is None else source.graph_ptr
    # An import can take hours, in which the user may put a file into the old store.
    with atomic(out, before_switch=lambda: check_store_folder(out, overwrite=True)) as folder:
        folder.mkdir()
        if source.ids is not None:
            from signa_scale.store.ids import write_ids

            write_ids(folder, source.ids)
        with scratch_folder(folder / "edges") as scratch:
            edges, features, schema = _write_content(source, graph_ptr, options, folder, scratch)
        schema.write(folder)
        labels = _write_labels(folder, source.labels)
        if source.splits is not None:
            write_array(folder / SPLITS, source.splits, np.int8)
        checksums = Checksums.of(folder, (file.name for file in folder.glob("[!.]*")))
        content = checksums.digests | {SCHEMA: Schema.read(folder).digest()}
        history = {"replaced_labels": _label_history(out)}
        checksums.model_copy(update=history).write(folder / CHECKSUMS)
        Manifest.model_validate(
            {
                **options._asdict(),
                **labels._asdict(),
                "fingerprint": fingerprint(content, features.width),
                "num_nodes": num_nodes,
                "num_edges": edges.stored,
                "weighted": schema.weight_column is not None,
                "num_held_out": edges.held_out,
                "num_features": features.width,
                "feature_layout": features.layout,
                "num_graphs": len(graph_ptr) - 1,
                "num_splits": 0 if source.splits is None else source.splits.shape[1],
            }
        ).write(folder)
    graph = Graph.open(out)
    say("\n".join([*source.notes, *_summary(graph, edges)]))
    return graph


@dataclass
class _EdgeTally:
    listed: int = 0
    loops: int = 0
    removed: int = 0  # listed edges that were held out
    stored: int = 0
    held_out: int = 0

    def counted(self, source: GraphSource, graph_ptr: Array) -> Iterator[ListedEdges]:
        for piece in source.edges:
            chunk = piece if isinstance(piece, ListedEdges) else ListedEdges(piece)
            if chunk.ends.size:
                check_ends(chunk.ends, graph_ptr)
                self.listed += len(chunk.ends)
                self.loops += int((chunk.ends[:, 0] == chunk.ends[:, 1]).sum())
                yield chunk


def _write_content(
    source: GraphSource, graph_ptr: Array, options: StoreOptions, folder: Path, scratch: Path
) -> tuple[_EdgeTally, StoredFeatures, Schema]:
    """The edges and the features. Held-out edges go first, so that no summary can leak them."""
    tally, schema, values = _EdgeTally(), source.schema, source.features
    listed, holdout, summaries = tally.counted(source, graph_ptr), None, None
    if source.holdout is not None:
        holdout = Holdout(source.holdout, graph_ptr, folder, scratch)
        listed = holdout.remaining(listed)
    if schema.summarised_columns is not None:
        summaries = EdgeSummaries(schema.summarised_columns, source.num_nodes, scratch)
        listed = summaries.counted(listed)
    chunks = (EdgeChunk(chunk.ends, chunk.weights) for chunk in listed)
    structure = write_structure(folder, chunks, graph_ptr, schema.weight_column is not None)
    tally.stored = len(structure.indices) // 2
    if holdout:
        tally.held_out, tally.removed = holdout.write(), holdout.num_removed
        if tally.stored == 0:
            raise SignaError("--holdout leaves no edge to train on.")
    if summaries:
        columns = summaries.columns(source.like)
        values = summaries.beside(values, columns)
        schema = schema.model_copy(update={"columns": [*schema.columns, *columns]})
    schema = schema.model_copy(update={"structural": values is None})
    values = log_degrees(structure) if values is None else values
    num_full = sum(c.width for c in schema.columns if c.kind in ("text", "summary"))
    features = write_features(folder, values, source.num_nodes, options.feature_dtype, num_full)
    return tally, features, schema


def _summary(graph: Graph, edges: _EdgeTally) -> Iterator[str]:
    manifest, indptr = graph.manifest, graph.structure.indptr
    chunks = row_chunks(graph.num_nodes)
    alone = sum(int((indptr[1:][rows] == indptr[rows]).sum()) for rows in chunks)
    merged = edges.listed - edges.loops - edges.removed - graph.num_edges
    yield (
        f"{graph.num_nodes:,} nodes ({alone:,} without edges) and {graph.num_edges:,} undirected "
        f"edges; merged {merged:,} repeated or reversed edges, dropped {edges.loops:,} self-loops."
    )
    if edges.held_out:
        yield f"{edges.held_out:,} more edges are held out, for `evaluate --task links`."
    if graph.schema.structural:
        yield "The graph has no features, so its embeddings will come from its edges alone."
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
    label_layout: str = "dense"


def _write_labels(folder: Path, labels: Array | LabelSets | None) -> StoredLabels:
    if not isinstance(labels, LabelSets):
        return StoredLabels() if labels is None else _write_dense_labels(folder, labels)
    members = labels.members.copy()
    members.eliminate_zeros()
    members.sort_indices()
    rows = SparseLabels.of(members.indptr, members.indices, labels.known, members.shape[1])
    if not labels.known.any() or rows.shape[1] < 2:
        return _write_dense_labels(folder, np.asarray(labels.simplified()))
    if MIN_SPARSE_SAVING * rows.packed.nbytes > len(rows) * rows.shape[1]:
        return _write_dense_labels(folder, rows)
    write_array(folder / LABELS, rows.packed, rows.packed.dtype)
    return StoredLabels(rows.shape[1], int(labels.known.sum()), True, "sparse")


def _write_dense_labels(folder: Path, labels: Any) -> StoredLabels:
    if labels.dtype.kind not in "biuf" or labels.ndim > 2:
        raise SignaError(f"Labels must be numbers, one or a row per node, not {labels.dtype}.")
    table = labels if labels.ndim == 2 else labels[:, None]
    multilabel = table.shape[1] > 1
    limit, highest, labelled = (1 if multilabel else MAX_CLASSES - 1), -1, 0
    dtype, row_shape = (np.int8, table.shape[1:]) if multilabel else (np.int32, ())
    with ArrayWriter(folder / LABELS, dtype, row_shape) as writer:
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
        (folder / LABELS).unlink()
        return StoredLabels()
    return StoredLabels(table.shape[1] if multilabel else highest + 1, labelled, multilabel)


def _label_history(old_store: Path) -> list[Digests]:
    """The labels and splits that `old_store` has had.

    A run of format 1 records only one fingerprint, labels included. With these digests it can
    still recognise its graph after a label is corrected.
    """
    if not (old_store / MANIFEST).exists():
        return []
    names = {name for name in (LABELS, SPLITS) if (old_store / name).is_file()}
    recorded = Checksums.read(old_store / CHECKSUMS)
    latest = current_digests(old_store, names, recorded)
    return [*(labels for labels in recorded.replaced_labels if labels != latest), latest]
