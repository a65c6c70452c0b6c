"""Labels that are a few of many classes for each node, stored by class number."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array

UNLABELLED = -1


@dataclass(frozen=True)
class SparseLabels:
    """Indexing gives rows of 0 and 1, as a dense array of labels would.

    `packed` holds N + 1 pointers, then the class numbers that they point into. A node whose labels
    are unknown has the one entry UNLABELLED.
    """

    packed: Array
    shape: tuple[int, int]
    ndim = 2
    dtype = np.dtype(np.int8)

    @classmethod
    def of(cls, indptr: Array, classes: Array, known: Array, num_classes: int) -> "SparseLabels":
        """From CSR rows, of which those that are not `known` are empty."""
        entries = np.insert(classes, indptr[:-1][~known], UNLABELLED)
        pointers = indptr + np.concatenate([[0], np.cumsum(~known)])
        dtype = np.int32 if len(entries) < 2**31 else np.int64
        return cls(np.concatenate([pointers, entries], dtype=dtype), (len(known), num_classes))

    def __len__(self) -> int:
        return self.shape[0]

    def _spans(self, rows: Any) -> tuple[Array, Array]:
        """Where in `packed` each row's entries start, and how many it has."""
        starts, stops = self.packed[: len(self)][rows], self.packed[1 : len(self) + 1][rows]
        return starts.astype(np.int64) + len(self) + 1, stops - starts

    def is_known(self, rows: Any) -> Array:
        starts, counts = self._spans(rows)
        known: Array = (counts == 0) | (self.packed.take(starts, mode="clip") != UNLABELLED)
        return known

    def __getitem__(self, rows: Any) -> Array:
        if isinstance(rows, tuple):
            return self[rows[0]][(..., *rows[1:])]
        starts, counts = self._spans(rows)
        shape, starts, counts = np.shape(starts), np.ravel(starts), np.ravel(counts)
        owners = np.repeat(np.arange(len(counts)), counts)
        places = np.arange(len(owners)) + (starts - (np.cumsum(counts) - counts))[owners]
        dense, classes = np.zeros((len(counts), self.shape[1]), np.int8), self.packed[places]
        dense[owners, classes] = 1
        dense[owners[classes == UNLABELLED]] = UNLABELLED
        return dense.reshape(*shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
