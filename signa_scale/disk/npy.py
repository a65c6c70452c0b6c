"""Reading and writing `.npy` files that may be larger than memory."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.nfs import is_there
from signa_scale.errors import SignaError

FLOAT_TYPES: dict[str, np.dtype[Any]] = {"fp32": np.dtype("float32"), "fp16": np.dtype("float16")}


def map_array(path: Path) -> Array:
    """Memory-map a `.npy` file read-only."""
    if not is_there(path):
        raise SignaError(f"{path} does not exist.")
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise SignaError(f"{path} is not a complete .npy file: {error}") from error


def write_array_header(file: BinaryIO, shape: tuple[int, ...], dtype: DTypeLike) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


class ArrayWriter:
    """A `.npy` file that grows by rows.

    It uses plain writes: a writable memory map turns a full disk into SIGBUS.
    """

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.num_rows = 0
        self._dtype, self._row_shape = dtype, row_shape
        self._file = path.open("wb")
        write_array_header(self._file, (0, *row_shape), dtype)

    def append(self, rows: Array) -> None:
        self._file.write(np.ascontiguousarray(rows, self._dtype).data)
        self.num_rows += len(rows)

    def __enter__(self) -> "ArrayWriter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            # NumPy pads the header so that the row count can grow in place.
            self._file.seek(0)
            write_array_header(self._file, (self.num_rows, *self._row_shape), self._dtype)


def write_array(path: Path, array: Array, dtype: DTypeLike) -> None:
    with ArrayWriter(path, dtype, array.shape[1:]) as writer:
        for rows in row_chunks(len(array), array[:1].size):
            writer.append(array[rows])


def narrow(values: Array, dtype: DTypeLike, what: str, rows: Array | range) -> Array:
    """`values` as `dtype`, refusing any that are not finite or would not stay so.

    `rows[i]` is the node that `values[i]` belongs to.
    """
    with np.errstate(over="ignore"):
        narrowed = values.astype(dtype, copy=False)
    finite = np.isfinite(narrowed)
    if finite.all():
        return narrowed
    where = np.unravel_index(finite.argmin(), finite.shape)
    cause = "is not a finite number"
    if np.isfinite(values[where]):
        cause = f"does not fit in {narrowed.dtype}; use a wider type or rescale it"
    raise SignaError(f"Node {rows[where[0]]} has the {what} value {values[where]}, which {cause}.")
