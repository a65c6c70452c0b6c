"""Feature rows as tensors, dense or sparse."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.disk.chunks import Array


def as_tensor(array: Array) -> Tensor:
    """Share an array's memory. The caller must not write to a memory-mapped one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def counts_to_pointers(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def ragged_range(pointers: Tensor) -> tuple[Tensor, Tensor]:
    """For each item of ragged rows: its row, and its place in that row."""
    # Left to find the size itself, repeat_interleave reads from the device twice.
    row = torch.repeat_interleave(pointers.diff(), output_size=int(pointers[-1]))
    return row, torch.arange(len(row), device=row.device) - pointers[row]


class SparseRows(NamedTuple):
    """A CSR matrix: sparse features, or the weights with which a GConv layer sums its input."""

    indptr: Tensor
    indices: Tensor
    values: Tensor
    num_columns: int

    @classmethod
    def from_entries(
        cls, row: Tensor, column: Tensor, values: Tensor, shape: tuple[int, int]
    ) -> "SparseRows":
        row, order = row.sort(stable=True)
        indptr = torch.searchsorted(row, torch.arange(shape[0] + 1, device=row.device))
        return cls(indptr, column[order], values[order], shape[1])

    @property
    def num_rows(self) -> int:
        return len(self.indptr) - 1

    def entry_rows(self) -> Tensor:
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))

    def top_left(self, num_rows: int, num_entries: int, num_columns: int) -> "SparseRows":
        """The first rows, which the caller knows to have this many entries within these columns."""
        entries = self.indices[:num_entries], self.values[:num_entries]
        return SparseRows(self.indptr[: num_rows + 1], *entries, num_columns)

    def with_num_rows(self, num_rows: int) -> "SparseRows":
        """The same rows, followed by empty ones."""
        spare = self.indptr[-1:].expand(num_rows - self.num_rows)
        return self._replace(indptr=torch.cat([self.indptr, spare]))

    def transposed(self) -> "SparseRows":
        shape = self.num_columns, self.num_rows
        return self.from_entries(self.indices, self.entry_rows(), self.values, shape)

    def without_zeros(self) -> "SparseRows":
        is_kept = self.values != 0
        kept, indptr = is_kept.nonzero()[:, 0], counts_to_pointers(is_kept)[self.indptr]
        return SparseRows(indptr, self.indices[kept], self.values[kept], self.num_columns)

    def with_unit_rows(self, power: int = 2) -> "SparseRows":
        rows = self.entry_rows()
        sums = self.values.new_zeros(self.num_rows).index_add_(
            0, rows, self.values.abs().pow(power)
        )
        inverse_norms = sums.pow(1 / power).clamp(min=1e-12).reciprocal()
        return self._replace(values=self.values * inverse_norms[rows])

    def to_dense(self) -> Tensor:
        dense = self.values.new_zeros(self.num_rows, self.num_columns)
        return dense.index_put_((self.entry_rows(), self.indices), self.values, accumulate=True)


type Features = Tensor | SparseRows


def feature_tensors(features: Array | Sequence[Array], num_features: int) -> Features:
    """A store's dense array, or its three CSR arrays, as tensors on the same memory."""
    if isinstance(features, Sequence):
        indptr, indices, values = map(as_tensor, features)
        return SparseRows(indptr, indices, values, num_features)
    return as_tensor(features)


def select_rows(x: Features, rows: Tensor) -> Features:
    """A copy of some feature rows, on the device that holds `x`."""
    if isinstance(x, Tensor):
        return x.index_select(0, rows.to(x.device))
    rows = rows.to(x.indptr.device)
    starts = x.indptr[rows]
    indptr = counts_to_pointers(x.indptr[rows + 1] - starts)
    row, place = ragged_range(indptr)
    entries = starts[row] + place
    return SparseRows(indptr, x.indices[entries].long(), x.values[entries], x.num_columns)
