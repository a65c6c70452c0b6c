"""Writing edges in CSR form, in bounded memory.

An edge is packed into one int64 key, the source in its upper half, so sorting keys sorts edges.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array, write_array
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.runtime.threads import worked_ahead
from signa_scale.store.graph import Graph, Role, Structure, csr_edges, csr_pieces

RUN_KEYS = 3 << 20
SORTERS = 2


def _pack(sources: Array, targets: Array) -> Array:
    keys: Array = sources.astype(np.int64, copy=False) << 32 | targets
    return keys


def _sorted_distinct(pieces: list[Array]) -> Array:
    keys = np.concatenate(pieces)
    keys.sort()
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    distinct: Array = keys[is_first]
    return distinct


def _undirected_keys(edges: Iterable[Array], graph_ptr: Array) -> Iterator[Array]:
    num_nodes = graph_ptr[-1]
    for chunk in edges:
        if chunk.size == 0:
            continue
        if chunk.dtype.kind not in "iu" or chunk.ndim != 2 or chunk.shape[1] != 2:
            raise SignaError(f"Edges must be pairs of integers, not {chunk.dtype} {chunk.shape}.")
        if chunk.min() < 0 or chunk.max() >= num_nodes:
            node = chunk.min() if chunk.min() < 0 else chunk.max()
            raise SignaError(f"An edge names node {node}, but nodes run from 0 to {num_nodes - 1}.")
        one, other = chunk.astype(np.int64, copy=False).T
        if len(graph_ptr) > 2:
            crossing = graph_ptr.searchsorted(one, "right") != graph_ptr.searchsorted(
                other, "right"
            )
            if crossing.any():
                raise SignaError(f"The edge {chunk[crossing][0]} joins two separate graphs.")
        if (is_loop := one == other).any():
            one, other = one[~is_loop], other[~is_loop]
        yield _pack(one, other)
        yield _pack(other, one)


def _external_sort(keys: Iterable[Array], folder: Path) -> Iterator[Array]:
    """The distinct keys in order: sorted runs go to disk, and are merged a key range at a time."""
    lengths = []
    with ArrayWriter(folder / "runs.npy", np.int64) as writer:
        for _, run in worked_ahead(_grouped(keys), _sorted_distinct, SORTERS, SORTERS):
            writer.append(run)
            lengths.append(len(run))
    runs = np.split(map_array(folder / "runs.npy"), np.cumsum(lengths)[:-1])
    # Ranges are cut at every n-th key of an even sample, so skewed degrees cannot inflate one.
    stride = max(1, RUN_KEYS // (8 * len(runs)))
    pivots = np.sort(np.concatenate([run[::stride] for run in runs]))[:: RUN_KEYS // stride]
    cuts = [np.append(run.searchsorted(pivots), len(run)) for run in runs]
    ranges = (
        [run[cut[i] : cut[i + 1]] for run, cut in zip(runs, cuts, strict=True)]
        for i in range(len(pivots))
    )
    yield from (merged for _, merged in worked_ahead(ranges, _sorted_distinct, SORTERS, SORTERS))


def _grouped(keys: Iterable[Array]) -> Iterator[list[Array]]:
    group, size = [np.empty(0, np.int64)], 0
    for piece in keys:
        group.append(piece)
        size += len(piece)
        if size >= RUN_KEYS:
            yield group
            group, size = [np.empty(0, np.int64)], 0
    yield group


def _write_sorted(folder: Path, sorted_keys: Iterable[Array], graph_ptr: Array) -> None:
    with (
        ArrayWriter(folder / "indptr.npy", np.int64) as indptr,
        ArrayWriter(folder / "indices.npy", np.int32) as indices,
    ):

        def point_up_to(last_node: int, keys: Array) -> None:
            first = indptr.num_rows
            for rows in row_chunks(last_node + 1 - first):
                nodes = np.arange(first + rows.start, first + rows.stop)
                indptr.append(indices.num_rows + keys.searchsorted(nodes << 32))

        for keys in filter(len, sorted_keys):
            point_up_to(int(keys[-1] >> 32), keys)
            indices.append(keys.astype(np.int32))
        point_up_to(int(graph_ptr[-1]), np.empty(0, np.int64))
    _write_reach(folder)
    write_array(folder / "graph_ptr.npy", graph_ptr, np.int64)


def _write_reach(folder: Path) -> None:
    indptr, indices = map_array(folder / "indptr.npy"), map_array(folder / "indices.npy")
    with ArrayWriter(folder / "shares.npy", np.float32) as writer:
        for rows in row_chunks(len(indptr) - 1):
            writer.append(1 / np.diff(indptr[rows.start : rows.stop + 1]).clip(1))
    shares = map_array(folder / "shares.npy")
    with ArrayWriter(folder / "reach.npy", np.float32) as writer:
        for rows in row_chunks(len(indptr) - 1, 8):
            reach = np.zeros(rows.stop - rows.start)
            for counts, neighbors in csr_pieces(indptr, indices, rows):
                (nodes,) = counts.nonzero()
                starts = counts[nodes].cumsum() - counts[nodes]
                reach[nodes] += np.add.reduceat(shares.take(neighbors), starts, dtype=np.float64)
            writer.append(reach)
    del shares
    (folder / "shares.npy").unlink()


def write_structure(folder: Path, edges: Iterable[Array], graph_ptr: Array) -> Structure:
    """Store `edges` in both directions, without repeats or self-loops."""
    with scratch_folder(folder / "sorting") as sorting:
        _write_sorted(
            folder, _external_sort(_undirected_keys(edges, graph_ptr), sorting), graph_ptr
        )
    return Structure.open(folder)


def write_training_subgraph(graph: Graph, folder: Path) -> None:
    """The subgraph on the first split's training nodes, with `nodes.npy` to say which they are."""
    if graph.splits is None:
        raise SignaError(
            f"Inductive training holds out the nodes of a stored split, and {graph.path} has none. "
            "Set train.inductive=false."
        )
    with (
        ArrayWriter(folder / "nodes.npy", np.int32) as nodes,
        ArrayWriter(folder / "places.npy", np.int32) as places,
    ):
        for rows in row_chunks(graph.num_nodes):
            trains = graph.splits[rows, 0] == Role.TRAIN
            places.append(np.where(trains, nodes.num_rows + trains.cumsum() - 1, -1))
            nodes.append(rows.start + np.flatnonzero(trains))
    if nodes.num_rows == 0:
        raise SignaError(f"The split of {graph.path} has no training nodes.")
    place_of, whole = map_array(folder / "places.npy"), graph.structure
    renumbered = (place_of[edges.T] for edges in csr_edges(whole.indptr, whole.indices))
    keys = (_pack(*ends[:, (ends >= 0).all(0)]) for ends in renumbered)
    boundaries = map_array(folder / "nodes.npy").searchsorted(whole.graph_ptr.astype(np.int32))
    _write_sorted(folder, keys, np.unique(boundaries))
