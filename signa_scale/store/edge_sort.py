"""Sorting edges in bounded memory. Repeats are merged, and their weights added up.

An edge is packed into one int64 key, the source in its upper half, so sorting keys sorts edges.
"""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.runtime.threads import worked_ahead

RUN_KEYS = 3 << 20
SORTERS = 2


class Keyed(NamedTuple):
    keys: Array
    weights: Array | None = None

    def part(self, start: int, stop: int) -> "Keyed":
        weights = None if self.weights is None else self.weights[start:stop]
        return Keyed(self.keys[start:stop], weights)


def pack(sources: Array, targets: Array) -> Array:
    keys: Array = sources.astype(np.int64, copy=False) << 32 | targets
    return keys


def external_sort(pieces: Iterable[Keyed], folder: Path) -> Iterator[Keyed]:
    """The distinct keys in order: sorted runs go to disk, and are merged a key range at a time."""
    bounds = [0]
    with (
        ArrayWriter(folder / "keys.npy", np.int64) as keys,
        ArrayWriter(folder / "weights.npy", np.float64) as weights,
    ):
        for _, run in worked_ahead(_grouped(pieces), _merged, SORTERS, SORTERS):
            keys.append(run.keys)
            if run.weights is not None:
                weights.append(run.weights)
            bounds.append(keys.num_rows)
    if keys.num_rows == 0:
        return
    stored = Keyed(
        map_array(folder / "keys.npy"),
        map_array(folder / "weights.npy") if weights.num_rows else None,
    )
    runs = [stored.part(start, stop) for start, stop in itertools.pairwise(bounds)]
    # Ranges are cut at every n-th key of an even sample, so skewed degrees cannot inflate one.
    stride = max(1, RUN_KEYS // (8 * len(runs)))
    pivots = np.sort(np.concatenate([run.keys[::stride] for run in runs]))[:: RUN_KEYS // stride]
    cuts = [np.append(run.keys.searchsorted(pivots), len(run.keys)) for run in runs]
    ranges = (
        [run.part(cut[i], cut[i + 1]) for run, cut in zip(runs, cuts, strict=True)]
        for i in range(len(pivots))
    )
    yield from (
        merged
        for _, merged in worked_ahead(ranges, partial(_merged, kind="stable"), SORTERS, SORTERS)
    )


def _grouped(pieces: Iterable[Keyed]) -> Iterator[list[Keyed]]:
    group, size = [], 0
    for piece in pieces:
        group.append(piece)
        size += len(piece.keys)
        if size >= RUN_KEYS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _merged(pieces: list[Keyed], kind: Literal["stable"] | None = None) -> Keyed:
    """NumPy's stable sort is the faster one for pieces that are sorted already."""
    keys = np.concatenate([piece.keys for piece in pieces])
    weights = [piece.weights for piece in pieces if piece.weights is not None]
    if weights:
        distinct, places = np.unique(keys, return_inverse=True)
        return Keyed(distinct, np.bincount(places, np.concatenate(weights), len(distinct)))
    keys.sort(kind=kind)
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return Keyed(keys[is_first])
