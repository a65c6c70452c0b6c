"""A graph's undirected edges in CSR form, with their weights if it has any."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from signa_scale.disk.chunks import CHUNK_VALUES, Array, chunks, row_chunks
from signa_scale.disk.npy import map_array

STRUCTURE_FILES = ("indptr.npy", "indices.npy", "reach.npy", "graph_ptr.npy")
WEIGHT_FILES = ("weights.npy", "weights_running.npy", "weights_mean.npy")


class EdgeChunk(NamedTuple):
    """Some edges, in any order or direction."""

    ends: Array  # [k, 2] node numbers
    weights: Array | None = None

    def take(self, places: Array) -> "EdgeChunk":
        return EdgeChunk(self.ends[places], None if self.weights is None else self.weights[places])


class Weights(NamedTuple):
    values: Array  # for each entry of `indices`; always positive
    running_shares: Array  # the running sum of a node's weights, over their total
    means: Array  # of each node's edges; 1 if it has none


class Structure(NamedTuple):
    """Both directions of each edge, sorted, with no repeats and no self-loops."""

    indptr: Array
    indices: Array
    # The sum over a node's neighbours of their chance to draw it: how often, per epoch, it is a
    # positive. Without weights that chance is 1/degree.
    reach: Array
    # Graph g holds the nodes from graph_ptr[g] up to graph_ptr[g + 1].
    graph_ptr: Array
    weights: Weights | None = None

    @classmethod
    def open(cls, folder: Path, weighted: bool = False) -> "Structure":
        indptr, indices, reach, graph_ptr = (map_array(folder / name) for name in STRUCTURE_FILES)
        weights = Weights(*(map_array(folder / n) for n in WEIGHT_FILES)) if weighted else None
        return cls(indptr, indices, reach, graph_ptr, weights)

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> tuple[Array, ...]:
        return *self[:4], *(self.weights or ())

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def degree(self, nodes: Array) -> Array:
        degrees: Array = self.indptr[nodes + 1] - self.indptr[nodes]
        return degrees

    def has_edge(self, one: int, other: int) -> bool:
        neighbors = self.indices[self.indptr[one] : self.indptr[one + 1]]
        place = neighbors.searchsorted(np.int32(other))
        return bool(place < len(neighbors) and neighbors[place] == other)

    def entries(self) -> Iterator[EdgeChunk]:
        """Both directions of every edge, in the order of `indices`."""
        first = 0
        for ends in csr_edges(self.indptr, self.indices):
            places, first = slice(first, first + len(ends)), first + len(ends)
            yield EdgeChunk(ends, None if self.weights is None else self.weights.values[places])

    def edges(self) -> Iterator[EdgeChunk]:
        """Every edge once."""
        return (chunk.take(chunk.ends[:, 0] < chunk.ends[:, 1]) for chunk in self.entries())


def csr_pieces(indptr: Array, rows: slice) -> Iterator[tuple[Array, slice]]:
    """Bounded pieces of some rows' entries, hubs split: each row's count in it, and its place."""
    pointers = indptr[rows.start : rows.stop + 1].astype(np.int64)
    first = int(pointers[0])
    for piece in chunks(int(pointers[-1]) - first, CHUNK_VALUES):
        start, stop = first + piece.start, first + piece.stop
        yield np.diff(pointers.clip(start, stop)), slice(start, stop)


def csr_edges(indptr: Array, indices: Array, rows: slice | None = None) -> Iterator[Array]:
    """The entries of a CSR matrix, or of some rows, as bounded [k, 2] chunks."""
    for block in row_chunks(len(indptr) - 1, 8) if rows is None else [rows]:
        for counts, entries in csr_pieces(indptr, block):
            sources = np.repeat(np.arange(block.start, block.stop), counts)
            yield np.stack([sources, indices[entries]]).T
