"""Writing edges in CSR form, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array, write_array
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.store.adjacency import WEIGHT_FILES, EdgeChunk, Structure, csr_pieces
from signa_scale.store.edge_sort import Keyed, external_sort, pack
from signa_scale.store.graph import Graph, Role

# An edge whose weights add up to zero or less stays an edge, so that it counts as a known link.
# It gets this share of the smallest positive weight that was listed.
WEAKEST_SHARE = 0.01
# Sums of weights must neither overflow nor vanish in fp32.
MIN_WEIGHT, MAX_WEIGHT = 1e-24, 1e24


def write_structure(
    folder: Path, edges: Iterable[EdgeChunk], graph_ptr: Array, weighted: bool = False
) -> Structure:
    """Store `edges` in both directions, without self-loops. The weights of repeats add up."""
    smallest = MAX_WEIGHT

    def listed() -> Iterator[Keyed]:
        nonlocal smallest
        for chunk in edges:
            if chunk.weights is not None:
                smallest = chunk.weights.min(initial=smallest, where=chunk.weights > 0)
            yield from _both_directions(chunk, graph_ptr)

    def positive(piece: Keyed) -> Keyed:
        if piece.weights is None:
            return piece
        weakest = max(WEAKEST_SHARE * smallest, MIN_WEIGHT)
        return piece._replace(weights=piece.weights.clip(weakest, MAX_WEIGHT))

    with scratch_folder(folder / "sorting") as sorting:
        _write_sorted(folder, map(positive, external_sort(listed(), sorting)), graph_ptr, weighted)
    return Structure.open(folder, weighted)


def check_ends(ends: Array, graph_ptr: Array) -> None:
    num_nodes = graph_ptr[-1]
    if ends.dtype.kind not in "iu" or ends.ndim != 2 or ends.shape[1] != 2:
        raise SignaError(f"Edges must be pairs of integers, not {ends.dtype} {ends.shape}.")
    if ends.min() < 0 or ends.max() >= num_nodes:
        node = ends.min() if ends.min() < 0 else ends.max()
        raise SignaError(f"An edge names node {node}, but nodes run from 0 to {num_nodes - 1}.")
    if len(graph_ptr) > 2:
        graphs = graph_ptr.searchsorted(ends.astype(np.int64), "right")
        if (crossing := graphs[:, 0] != graphs[:, 1]).any():
            raise SignaError(f"The edge {ends[crossing][0]} joins two separate graphs.")


def _both_directions(chunk: EdgeChunk, graph_ptr: Array) -> Iterator[Keyed]:
    if chunk.ends.size == 0:
        return
    check_ends(chunk.ends, graph_ptr)
    if (is_loop := chunk.ends[:, 0] == chunk.ends[:, 1]).any():
        chunk = chunk.take(~is_loop)
    one, other = chunk.ends.astype(np.int64, copy=False).T
    yield Keyed(pack(one, other), chunk.weights)
    yield Keyed(pack(other, one), chunk.weights)


def _write_sorted(folder: Path, pieces: Iterable[Keyed], graph_ptr: Array, weighted: bool) -> None:
    with ExitStack() as stack:
        indptr = stack.enter_context(ArrayWriter(folder / "indptr.npy", np.int64))
        indices = stack.enter_context(ArrayWriter(folder / "indices.npy", np.int32))
        if weighted:
            values = stack.enter_context(ArrayWriter(folder / WEIGHT_FILES[0], np.float32))

        def point_up_to(last_node: int, keys: Array) -> None:
            first = indptr.num_rows
            for rows in row_chunks(last_node + 1 - first):
                nodes = np.arange(first + rows.start, first + rows.stop)
                indptr.append(indices.num_rows + keys.searchsorted(nodes << 32))

        for keys, weights in pieces:
            if len(keys):
                point_up_to(int(keys[-1] >> 32), keys)
                indices.append(keys.astype(np.int32))
            if weights is not None:
                values.append(weights)
        point_up_to(int(graph_ptr[-1]), np.empty(0, np.int64))
    if weighted:
        _write_weight_totals(folder)
    _write_reach(folder, weighted)
    write_array(folder / "graph_ptr.npy", graph_ptr, np.int64)


def _row_sums(indptr: Array, rows: slice, values_at: Callable[[slice], Array]) -> Array:
    """Each row's sum of a value for each entry. `values_at` gives those of a range of entries."""
    sums = np.zeros(rows.stop - rows.start)
    for counts, entries in csr_pieces(indptr, rows):
        (nodes,) = counts.nonzero()
        starts = counts[nodes].cumsum() - counts[nodes]
        sums[nodes] += np.add.reduceat(values_at(entries), starts, dtype=np.float64)
    return sums


def _write_weight_totals(folder: Path) -> None:
    indptr, values = map_array(folder / "indptr.npy"), map_array(folder / WEIGHT_FILES[0])
    with (
        ArrayWriter(folder / WEIGHT_FILES[1], np.float32) as running_shares,
        ArrayWriter(folder / WEIGHT_FILES[2], np.float32) as means,
    ):
        for rows in row_chunks(len(indptr) - 1, 8):
            degrees = np.diff(indptr[rows.start : rows.stop + 1])
            totals = _row_sums(indptr, rows, values.__getitem__)
            means.append(np.where(degrees > 0, totals / degrees.clip(1), 1))
            # Each row's shares add up to 1, so the running sum counts the rows with edges.
            rows_before, so_far = (degrees > 0).cumsum() - 1, 0.0
            for counts, entries in csr_pieces(indptr, rows):
                running = so_far + (values[entries] / totals.repeat(counts)).cumsum()
                running_shares.append(running - rows_before.repeat(counts))
                so_far = running[-1]


def _write_reach(folder: Path, weighted: bool) -> None:
    indptr, indices = map_array(folder / "indptr.npy"), map_array(folder / "indices.npy")
    with ArrayWriter(folder / "inverses.npy", np.float32) as writer:
        for rows in row_chunks(len(indptr) - 1):
            degrees = np.diff(indptr[rows.start : rows.stop + 1]).clip(1)
            mean_weights = map_array(folder / WEIGHT_FILES[2])[rows] if weighted else 1
            writer.append(1 / (degrees * mean_weights))
    inverse_totals = map_array(folder / "inverses.npy")
    weights = map_array(folder / WEIGHT_FILES[0]) if weighted else None

    def chances(entries: slice) -> Array:
        inverses: Array = inverse_totals.take(indices[entries])
        return inverses if weights is None else inverses * weights[entries]

    with ArrayWriter(folder / "reach.npy", np.float32) as writer:
        for rows in row_chunks(len(indptr) - 1, 8):
            writer.append(_row_sums(indptr, rows, chances))
    inverse_totals = np.empty(0)  # NFS cannot remove a file that is mapped.
    (folder / "inverses.npy").unlink()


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

    def within(chunk: EdgeChunk) -> Keyed:
        renumbered = chunk._replace(ends=place_of[chunk.ends])
        ends, weights = renumbered.take(renumbered.ends.min(1) >= 0)
        return Keyed(pack(*ends.T), weights)

    boundaries = map_array(folder / "nodes.npy").searchsorted(whole.graph_ptr.astype(np.int32))
    weighted = graph.manifest.weighted
    _write_sorted(folder, map(within, whole.entries()), np.unique(boundaries), weighted)
