"""Writing features, dense or sparse according to their content rather than their source."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import FLOAT_TYPES, ArrayWriter, map_array, narrow
from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.importing.source import in_chunks
from signa_scale.store.graph import SparseFeatures

# Above this share of non-zeros a dense matrix product is faster than summing weight rows.
MAX_SPARSE_DENSITY = 0.05
MAX_FULL_SHARE = 0.3


class StoredFeatures(NamedTuple):
    width: int
    layout: Literal["dense", "sparse"]


def write_features(
    folder: Path, pieces: Iterable[Any], num_nodes: int, dtype: str, num_full: int = 0
) -> StoredFeatures:
    """Write rows in the form they arrive in, and convert them if their density says so.

    `num_full` columns, such as a text's, have no zeros. They may be few beside many sparse ones.
    """
    stream = iter(pieces)
    first = next(stream, None)
    if first is None or first.shape[1] == 0:
        raise SignaError("The graph has no features.")
    shape = num_nodes, first.shape[1]
    checked = _checked(itertools.chain([first], stream), shape, dtype)
    arrives_sparse = sparse.issparse(first)
    non_zeros = (_write_sparse if arrives_sparse else _write_dense)(folder, checked, shape, dtype)
    allowed = num_full if num_full <= MAX_FULL_SHARE * shape[1] else 0
    is_sparse = non_zeros <= MAX_SPARSE_DENSITY * shape[0] * shape[1] + allowed * shape[0]
    if is_sparse and not arrives_sparse:
        _write_sparse(folder, in_chunks(map_array(folder / "x.npy")), shape, dtype)
        (folder / "x.npy").unlink()
    elif arrives_sparse and not is_sparse:
        stored = SparseFeatures.open(folder)
        chunks = (read_features(stored, shape[1], rows) for rows in row_chunks(*shape))
        _write_dense(folder, chunks, shape, dtype)
        for file in folder.glob("x_*.npy"):
            file.unlink()
    return StoredFeatures(shape[1], "sparse" if is_sparse else "dense")


def _checked(pieces: Iterable[Any], shape: tuple[int, int], dtype: str) -> Iterator[Any]:
    """The pieces in the stored type: finite, of one width, and one row for each node."""
    done = 0
    for piece in pieces:
        if piece.dtype.kind not in "biuf":
            raise SignaError(f"Features must be real numbers, not {piece.dtype}.")
        if piece.shape[1] != shape[1]:
            raise SignaError(f"Some nodes have {shape[1]} features and others {piece.shape[1]}.")
        if sparse.issparse(piece):
            piece = sparse.csr_array(piece, dtype=np.float64, copy=True)
            piece.sum_duplicates()
            nodes = done + np.repeat(np.arange(piece.shape[0]), np.diff(piece.indptr))
            piece.data = narrow(piece.data, FLOAT_TYPES[dtype], "feature", nodes).astype(np.float32)
            yield piece
        else:
            yield narrow(piece, FLOAT_TYPES[dtype], "feature", range(done, done + len(piece)))
        done += piece.shape[0]
    if done != shape[0]:
        raise SignaError(f"There are features for {done:,} nodes, but the graph has {shape[0]:,}.")


def _write_dense(folder: Path, pieces: Iterable[Any], shape: tuple[int, int], dtype: str) -> int:
    path, non_zeros = folder / "x.npy", 0
    require_space(path, shape[0] * shape[1] * FLOAT_TYPES[dtype].itemsize, "Storing the features")
    with ArrayWriter(path, FLOAT_TYPES[dtype], shape[1:]) as writer:
        for piece in pieces:
            rows = piece.toarray() if sparse.issparse(piece) else piece
            writer.append(rows)
            non_zeros += int(np.count_nonzero(rows != 0))
    return non_zeros


def _write_sparse(folder: Path, pieces: Iterable[Any], _: tuple[int, int], dtype: str) -> int:
    def without_zeros(piece: Any) -> SparseFeatures:
        rows = sparse.csr_array(piece.astype(np.float32))
        rows.eliminate_zeros()
        return SparseFeatures(rows.indptr, rows.indices, rows.data)

    return write_sparse_rows(folder, map(without_zeros, pieces), dtype)


def write_sparse_rows(folder: Path, pieces: Iterable[SparseFeatures], dtype: str) -> int:
    """Returns the number of values."""
    with (
        ArrayWriter(folder / "x_indptr.npy", np.int64) as indptr,
        ArrayWriter(folder / "x_indices.npy", np.int32) as indices,
        ArrayWriter(folder / "x_values.npy", FLOAT_TYPES[dtype]) as values,
    ):
        indptr.append(np.zeros(1))
        for rows in pieces:
            indptr.append(values.num_rows + rows.indptr[1:].astype(np.int64))
            indices.append(rows.indices)
            values.append(rows.values)
    return values.num_rows


def read_features(x: Array | SparseFeatures, width: int, rows: slice) -> Any:
    """Stored rows as a NumPy array or a SciPy matrix."""
    if not isinstance(x, SparseFeatures):
        return x[rows].astype(np.float32)
    pointers = x.indptr[rows.start : rows.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    parts = x.values[entries].astype(np.float32), x.indices[entries], pointers - pointers[0]
    return sparse.csr_array(parts, shape=(len(pointers) - 1, width))
