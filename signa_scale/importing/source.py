"""What a reader hands to the builder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.errors import SignaError
from signa_scale.store.graph import Role
from signa_scale.store.labels import UNLABELLED
from signa_scale.store.schema import Schema


@dataclass(frozen=True)
class LabelSets:
    """Any number of classes in each row: a boolean SciPy CSR matrix, empty where not `known`."""

    members: Any
    known: Array

    def __len__(self) -> int:
        return len(self.known)

    def take(self, rows: Array) -> "LabelSets":
        return LabelSets(self.members[rows], self.known[rows])

    def simplified(self) -> "Array | LabelSets":
        """A class number for each row, unless some row has several."""
        rows, classes = self.members.nonzero()
        if (np.diff(rows) == 0).any():
            return self
        numbers = np.full(len(self), UNLABELLED, np.int32)
        numbers[rows] = classes
        return numbers


class ListedEdges(NamedTuple):
    """Edges as the user listed them, each from its first end to its second."""

    ends: Array
    weights: Array | None = None  # if the schema has a `weight_column`
    values: Array | None = None  # a column for each of its `summarised_columns`; NaN if missing

    def take(self, places: Array) -> "ListedEdges":
        ends, *others = (None if part is None else part[places] for part in self)
        assert ends is not None
        return ListedEdges(ends, *others)


@dataclass(frozen=True)
class GraphSource:
    """A graph whose edges and features arrive in chunks."""

    num_nodes: int
    # [k, 2] node numbers; in any order or direction, with repeats and self-loops or without.
    edges: Iterable[Array | ListedEdges]
    # Consecutive rows, as NumPy arrays or SciPy sparse matrices. None asks for structural ones.
    # A reader of the user's data gives `Chunks`, because choosing offsets takes a first pass.
    features: Iterable[Any] | None
    # [N] class numbers or [N, C] of 0 and 1. Negative or NaN means unknown.
    labels: Array | LabelSets | None = None
    # [N, S] Roles.
    splits: Array | None = None
    graph_ptr: Array | None = None
    # What to keep out of training: a share of the edges, or [k, 2] node numbers.
    holdout: float | Iterable[Array] | None = None
    # The schema of an earlier graph, whose way of filling gaps this one must follow.
    like: Schema | None = None
    # Listed edges and stored feature values, where they are known early enough to check the disk.
    edge_count: int = 0
    value_count: int = 0
    # Arrow arrays of the user's ids, in node order. None if they are the node numbers.
    ids: Iterable[Any] | None = None
    schema: Schema = field(default_factory=Schema)
    # For the import's summary. A reader may add to it while its chunks are read.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Chunks:
    """Pieces that can be read more than once."""

    read: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.read()


def in_chunks(matrix: Any) -> Iterable[Any]:
    """The rows of a dense or SciPy sparse matrix, a bounded number at a time."""
    if matrix.ndim != 2:
        raise SignaError(f"Expected a table with rows and columns, not the shape {matrix.shape}.")
    num_rows, width = matrix.shape
    width = width if isinstance(matrix, np.ndarray) else matrix.nnz // max(num_rows, 1)
    return Chunks(lambda: (matrix[rows] for rows in row_chunks(num_rows, width)))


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
