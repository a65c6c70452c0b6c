"""A matrix on disk with one row for each node, which several processes fill in any order."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from signa_scale.files import Array, map_array, write_array_header


@dataclass(frozen=True)
class Embeddings:
    """A file of embeddings in node order. It indexes and converts like an array."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def array(self) -> Array:
        """The rows: memory-mapped from a `.npy` file, or read whole from a table."""
        if self.path.suffix.lower() == ".npy":
            return map_array(self.path)
        import pyarrow.dataset

        table = pyarrow.dataset.dataset(self.path, format=self.path.suffix.lower()[1:])
        values = table.to_table([name for name in table.schema.names if name not in ("id", "kind")])
        return np.stack([column.to_numpy() for column in values.columns], axis=1, dtype=np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype) if copy else np.asarray(self.array, dtype)


@dataclass(frozen=True)
class RowFile:
    """A `.npy` matrix of known shape that is being written."""

    path: Path
    dtype: np.dtype[Any]
    data_offset: int

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], dtype: DTypeLike) -> "RowFile":
        with path.open("wb") as file:
            write_array_header(file, shape, dtype)
            offset = file.tell()
            file.truncate(offset + math.prod(shape) * np.dtype(dtype).itemsize)
        return cls(path, np.dtype(dtype), offset)

    def write(self, first_row: int, rows: Array) -> None:
        # Closing after each write is what makes it visible to other machines over NFS.
        with self.path.open("r+b") as file:
            file.seek(self.data_offset + first_row * rows.shape[1] * self.dtype.itemsize)
            file.write(np.ascontiguousarray(rows, self.dtype).data)
