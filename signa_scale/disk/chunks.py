"""Working through a large array a bounded number of values at a time."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]

# Small enough that the allocator reuses a chunk's memory rather than mapping it afresh.
CHUNK_VALUES = 1 << 21


def chunks(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def row_chunks(num_rows: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover `num_rows` rows, a bounded number of values at a time."""
    return chunks(num_rows, max(1, CHUNK_VALUES // max(width, 1)))
