"""The one check for features that are the label in disguise, whatever form they came in."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import CHUNK_VALUES, Array
from signa_scale.errors import listing
from signa_scale.importing.source import Chunks, GraphSource, LabelSets
from signa_scale.store.schema import Column

MAX_NODES = 20_000
# How unlikely, as a natural logarithm, an agreement with the label must be to count.
MIN_SURPRISE = 14
# A copy may have typing errors: this share of those that guessing would make.
MAX_ERRORS = 0.02


def without_leaks(source: GraphSource, spared: Collection[str] = ()) -> GraphSource:
    """`source` less the columns and feature ids that give the label away, unless `spared`.

    An entry of a vector or of a plain matrix has no name to be left out by, so it is reported.
    """
    pieces, sample = source.features, _sample(source)
    if pieces is None or sample is None:
        return source
    rows, labels = sample
    plain = Column(name="the features", kind="vector", means=[0] * rows.shape[1])
    kept, columns, dropped, start = np.ones(rows.shape[1], bool), [], [], 0
    for column in source.schema.columns or [plain]:
        span = slice(start, start + column.width)
        start = span.stop
        block, is_checked = rows[:, span], column.name not in spared
        if column.kind == "ids":
            leaks = {column.categories[n] for n in _leaking(block, labels)}.difference(spared)
            dropped += sorted(leaks)
            kept[span] = [name not in leaks for name in column.categories]
            others = [name for name in column.categories if name not in leaks]
            column = column.model_copy(update={"categories": others})
        elif is_checked and column is not plain and _gives_away(_values(block, column), labels):
            dropped.append(column.name)
            kept[span] = False
            continue
        elif is_checked and column.kind == "vector" and (entries := _leaking(block, labels)):
            source.notes.append(
                f"The label is given away by entry {listing(list(map(str, entries)))} (from 0) of "
                f"{column.name}. Remove it and import again, or the scores will be too high."
            )
        columns.append(column)
    if not dropped:
        return source
    source.notes.append(
        f"Dropped what gives the label away (--include keeps it): {listing(dropped)}."
    )
    features = Chunks(lambda: (piece[:, kept] for piece in pieces)) if kept.any() else None
    schema = source.schema.model_copy(update={"columns": columns if features else []})
    return replace(source, features=features, schema=schema)


def _sample(source: GraphSource) -> tuple[Any, Array] | None:
    """The features and the class numbers of some labelled nodes."""
    labels: Any = source.labels
    if labels is None:
        return None
    if isinstance(labels, LabelSets):
        labels = np.where(labels.known, signatures(labels.members), -1)
    nodes, blocks, start = np.flatnonzero(labels >= 0), [], 0
    for piece in source.features or ():
        # Wrong types, and a wrong number of rows, are refused where the store is written.
        if piece.dtype.kind not in "biuf":
            return None
        if start == 0:
            width = (
                piece.nnz // max(piece.shape[0], 1) if sparse.issparse(piece) else piece.shape[1]
            )
            count = min(len(nodes), MAX_NODES, 4 * CHUNK_VALUES // max(width, 1))
            nodes = np.sort(np.random.default_rng(0).choice(nodes, count, replace=False))
        own = nodes[(start <= nodes) & (nodes < start + piece.shape[0])] - start
        blocks.append(sparse.csr_array(piece[own].astype(np.float64)))
        start += piece.shape[0]
    if len(nodes) == 0 or start != len(labels):
        return None
    return sparse.vstack(blocks, format="csc"), np.unique(labels[nodes], return_inverse=True)[1]


def _values(block: Any, column: Column) -> Array:
    """A column as one number for each node, NaN where it was missing."""
    values, filler = signatures(block), np.array([column.means or [0] * column.width], float)
    was_missing = values == signatures(sparse.csc_array(filler))[0]
    return np.where(was_missing & bool(column.num_missing or not column.means), np.nan, values)


def _leaking(block: Any, labels: Array) -> list[int]:
    """The features that give the label away alone. Such a one covers nearly all of a class."""
    classes = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    covered = sparse.coo_array(classes @ (block != 0))
    suspects = covered.col[covered.data >= np.maximum(0.9 * np.bincount(labels)[covered.row], 2)]
    columns = ((n, block[:, [n]].toarray()[:, 0]) for n in np.unique(suspects).tolist())
    return [n for n, values in columns if _gives_away(values, labels)]


def signatures(rows: Any) -> Array:
    """A number for each row of a sparse matrix, the same only for equal rows."""
    sums: Array = rows @ np.random.default_rng(0).random(rows.shape[1])
    return sums


def _gives_away(values: Array, labels: Array) -> bool:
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
