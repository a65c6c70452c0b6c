"""Storing large, close numbers, such as timestamps, as distances from a typical one.

Float32 cannot tell 1,700,000,001 from 1,700,000,060, and no later scaling could part them again.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import CHUNK_VALUES, Array
from signa_scale.disk.npy import FLOAT_TYPES
from signa_scale.errors import listing
from signa_scale.importing.source import GraphSource
from signa_scale.store.schema import Schema

MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 16, 1024
# An offset is worth having only if it makes a column's numbers this many times smaller.
MIN_GAIN = 32
# Rounding does no harm while it is this many times finer than the column's spread.
FINE_ENOUGH = 1000


def with_offsets(source: GraphSource, feature_dtype: str, like: Schema | None) -> GraphSource:
    """`source` with offsets taken off the features that need them, or with those of `like`."""
    if source.features is None:
        return source
    if like is not None:
        offsets = like.offsets
    else:
        offsets = _choose(source.features, source.num_nodes, FLOAT_TYPES[feature_dtype])
    if not offsets:
        return source
    source.notes.append(_describe(offsets, source.schema))
    return dataclasses.replace(
        source,
        features=(minus(piece, offsets) for piece in source.features),
        schema=source.schema.model_copy(update={"offsets": offsets}),
    )


def minus(piece: Any, offsets: Mapping[int, float]) -> Any:
    """Dense or sparse rows less each feature's offset, in float64.

    Rows of the wrong type or width pass through, to be refused where that is checked.
    """
    if not offsets or piece.dtype.kind not in "biuf" or max(offsets) >= piece.shape[1]:
        return piece
    row = np.zeros((1, piece.shape[1]))
    row[0, list(offsets)] = list(offsets.values())
    if not sparse.issparse(piece):
        return piece - row
    return piece - sparse.csr_array(np.ones((piece.shape[0], 1))) @ sparse.csr_array(row)


def _choose(features: Iterable[Any], num_nodes: int, dtype: np.dtype[Any]) -> dict[int, float]:
    """The median of each feature whose differences `dtype` would round away."""
    pieces = iter(features)
    first = next(pieces, None)
    if first is None or first.dtype.kind not in "iuf" or np.can_cast(first.dtype, dtype):
        return {}
    count = np.clip(CHUNK_VALUES // max(first.shape[1], 1), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    nodes = np.random.default_rng(0).choice(num_nodes, min(count, num_nodes), replace=False)
    rows = _pick_rows(itertools.chain([first], pieces), nodes, first.shape[1])
    sample = np.sort(np.concatenate([np.empty((0, first.shape[1])), *rows]), axis=0)
    if len(sample) == 0:
        return {}
    medians = sample[len(sample) // 2]
    with np.errstate(all="ignore"):
        is_rounded = (sample.astype(dtype) != sample).any(0)
        return {
            int(n): float(medians[n])
            for n in np.flatnonzero(is_rounded & (medians != 0))
            if _gains_from_offset(sample[:, n], medians[n], dtype)
        }


def _pick_rows(pieces: Iterable[Any], nodes: Array, width: int) -> Iterator[Array]:
    start = 0
    for piece in pieces:
        stop = start + piece.shape[0]
        if piece.shape[1] == width:
            rows = piece[nodes[(start <= nodes) & (nodes < stop)] - start]
            yield rows.toarray() if sparse.issparse(rows) else rows
        start = stop


def _gains_from_offset(values: Array, median: float, dtype: np.dtype[Any]) -> bool:
    distances = np.sort(np.abs(values[values != median] - median))
    if not np.isfinite(distances.astype(dtype)).all():
        return False
    # The lower quartile ignores far values, such as a 0 that stands for "never".
    spread = distances[len(distances) // 4] if len(distances) else 0
    step = float(np.finfo(dtype).eps) * abs(median)
    is_coarse = step > 1 or step > spread / FINE_ENOUGH > 0
    return bool(is_coarse and MIN_GAIN * spread < abs(median))


def _describe(offsets: Mapping[int, float], schema: Schema) -> str:
    names = [column.name for column in schema.columns for _ in range(column.width)]
    shown = [
        f"{names[n] if n < len(names) else f'feature {n}'} minus {offset:.15g}"
        for n, offset in offsets.items()
    ]
    return f"Stored with an offset, to keep their digits: {listing(shown)}."
