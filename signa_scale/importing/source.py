"""What a reader hands to the builder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from signa_scale.errors import SignaError
from signa_scale.files import CHUNK_VALUES, Array, chunks, row_chunks
from signa_scale.graph import Role


@dataclass(frozen=True)
class GraphSource:
    """A graph whose edges and features arrive in chunks, and are read once."""

    num_nodes: int
    # [k, 2] node numbers; in any order or direction, with repeats and self-loops or without.
    edges: Iterable[Array]
    # Consecutive rows, as NumPy arrays or SciPy sparse matrices.
    features: Iterable[Any]
    # [N] class numbers or [N, C] of 0 and 1. Negative or NaN means unknown.
    labels: Array | None = None
    # [N, S] Roles.
    splits: Array | None = None
    graph_ptr: Array | None = None
    # Listed edges and stored feature values, where they are known early enough to check the disk.
    edge_count: int = 0
    value_count: int = 0


def in_chunks(matrix: Any) -> Iterator[Any]:
    """The rows of a dense or SciPy sparse matrix, a bounded number at a time."""
    if matrix.ndim != 2:
        raise SignaError(f"Expected a table with rows and columns, not the shape {matrix.shape}.")
    return (matrix[rows] for rows in row_chunks(*matrix.shape))


def csr_edges(indptr: Array, indices: Array, rows: slice | None = None) -> Iterator[Array]:
    """The entries of a CSR matrix, or of some rows, as bounded [k, 2] chunks. Hubs are split."""
    for block in row_chunks(len(indptr) - 1) if rows is None else [rows]:
        pointers = indptr[block.start : block.stop + 1].astype(np.int64)
        first = int(pointers[0])
        for piece in chunks(int(pointers[-1]) - first, CHUNK_VALUES):
            start, stop = first + piece.start, first + piece.stop
            counts = np.diff(pointers.clip(start, stop))
            sources = np.repeat(np.arange(block.start, block.stop), counts)
            yield np.stack([sources, indices[start:stop]]).T


def split_roles(num_nodes: int, parts: Iterable[Any]) -> Array:
    """Each node's Role, from the training, validation and test nodes as numbers or as masks."""
    roles = np.zeros(num_nodes, np.int8)
    for role, part in zip((Role.TRAIN, Role.VALIDATION, Role.TEST), parts, strict=True):
        nodes = np.asarray(part)
        nodes = np.flatnonzero(nodes) if nodes.dtype == bool else nodes.astype(np.int64).ravel()
        if (outside := nodes[(nodes < 0) | (nodes >= num_nodes)]).size:
            raise SignaError(f"The split names node {outside[0]}, but there are {num_nodes} nodes.")
        if (taken := nodes[roles[nodes] != Role.NONE]).size:
            raise SignaError(f"Node {taken[0]} is in two parts of one split.")
        roles[nodes] = role
    return roles
