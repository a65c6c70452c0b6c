"""Columns that must not be features, whatever their name: row numbers and copies of the label."""

from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.importing.values import FEW

# How unlikely, as a natural logarithm, an agreement with the label must be to count.
MIN_SURPRISE = 14
# A copy may have typing errors: this share of those that guessing would make.
MAX_ERRORS = 0.02


def signatures(rows: Any) -> Array:
    """A number for each row of a dense or sparse matrix, the same only for equal rows."""
    weights = np.random.default_rng(0).random(rows.shape[1])
    # A dense product may round equal rows differently, and a plain sum does not.
    sums: Array = (rows * weights).sum(1) if isinstance(rows, np.ndarray) else rows @ weights
    return sums


def numbers_the_rows(values: Array) -> bool:
    """Whether it holds each of a run of integers once."""
    known = values[~np.isnan(values)]
    if len(known) <= FEW or known.max() - known.min() + 1 != len(known):
        return False
    return bool((known % 1 == 0).all() and len(np.unique(known)) == len(known))


def gives_away(values: Array, labels: Array) -> bool:
    """Whether the values determine the label, or say exactly who is in one class."""
    is_known = ~np.isnan(values)
    distinct, groups = np.unique(values[is_known], return_inverse=True)
    labels = labels[is_known]
    if len(distinct) < 2 or 2 * len(distinct) > len(groups):
        return False
    if _determines(groups, labels, is_copy_enough=True):
        return True
    rarer = labels[groups == np.bincount(groups).argmin()]
    return len(distinct) == 2 and _determines(groups, labels == rarer[0], is_copy_enough=False)


def _determines(groups: Array, labels: Array, is_copy_enough: bool) -> bool:
    """In a small table only a one-to-one copy is told from chance."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    pairs, counts = np.unique(groups * len(sizes) + classes, return_counts=True)
    commonest = np.zeros(groups.max() + 1, int)
    np.maximum.at(commonest, pairs // len(sizes), counts)
    if is_copy_enough and len(pairs) == len(commonest) == len(sizes) and len(groups) >= 6:
        return True
    errors, guessing_errors = len(groups) - commonest.sum(), len(groups) - sizes.max()
    chance = ((sizes / len(groups)) ** 2).sum()
    surprise = (len(groups) - len(commonest)) * -np.log(chance)
    return bool(errors <= MAX_ERRORS * guessing_errors and surprise > MIN_SURPRISE)
