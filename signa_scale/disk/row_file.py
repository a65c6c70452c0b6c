"""A matrix on disk that several processes fill, each with its own rows."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from signa_scale.disk.chunks import Array
from signa_scale.disk.nfs import PATIENCE_SECONDS, is_there
from signa_scale.disk.npy import write_array_header
from signa_scale.errors import SignaError


@dataclass(frozen=True)
class RowFile:
    """A `.npy` matrix of known shape that is being written."""

    path: Path
    dtype: np.dtype[Any]
    data_offset: int
    is_shared: bool

    @classmethod
    def create(
        cls, path: Path, shape: tuple[int, int], dtype: DTypeLike, is_shared: bool
    ) -> "RowFile":
        """`is_shared` says that other processes, perhaps on other machines, will write rows too."""
        with path.open("wb") as file:
            write_array_header(file, shape, dtype)
            offset = file.tell()
            file.truncate(offset + math.prod(shape) * np.dtype(dtype).itemsize)
        return cls(path, np.dtype(dtype), offset, is_shared)

    def write(self, first_row: int, rows: Array) -> None:
        if not is_there(self.path, PATIENCE_SECONDS):
            raise SignaError(f"{self.path} must be on a file system that every machine shares.")
        content = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data
        position = self.data_offset + first_row * rows.shape[1] * self.dtype.itemsize
        # An NFS client widens a buffered write to whole pages, which undoes another machine's
        # rows in the same page. It sends a synchronous write as the bytes given.
        descriptor = os.open(self.path, os.O_WRONLY | (os.O_DSYNC if self.is_shared else 0))
        try:
            written = 0
            while written < len(content):
                written += os.pwrite(descriptor, content[written:], position + written)
        finally:
            os.close(descriptor)
