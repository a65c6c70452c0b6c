"""From labels as users write them to class numbers. The classes are the values that occur."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.source import LabelSets
from signa_scale.importing.values import (
    BRACKETED,
    FEW,
    MISSING,
    WHOLE,
    canonical,
    check_spellings,
    list_mark,
    members,
)

MAX_CLASSES = 10_000
FLAG_VALUES = {"0": 0, "1": 1, "-1": -1, "false": 0, "true": 1, "": np.nan}


class LabelSource(NamedTuple):
    """Where labels come from, and what the user said of them."""

    where: str = "the labels"
    column: str | None = None
    options: TableOptions = TableOptions()
    is_text_file: bool = False
    are_classes: bool = False


class Classes(NamedTuple):
    names: list[str]  # empty when the labels are class numbers already
    # The classes of each distinct value.
    sets: LabelSets
    # The values that were taken to mean "no label".
    unknown: list[str]

    @classmethod
    def of(cls, counts: Mapping[str, int], source: LabelSource) -> "Classes":
        """`counts` says how often each distinct label occurs. Numbers sort as numbers."""
        values = list(counts)
        if (flags := _flag_rows(values, source.where)) is not None:
            return cls([], from_flags(flags), [])
        if all(value in MISSING or re.fullmatch(r"-?\d+,0+", value) for value in values):
            values = [value.replace(",", ".") for value in values]
        mark = source.options.label_separator or list_mark(values)
        parts = [{*map(canonical, members(v, None if mark == "none" else mark))} for v in values]
        sizes: Counter[str] = Counter()
        for part, count in zip(parts, counts.values(), strict=True):
            sizes.update(dict.fromkeys(part, count))
        # Among lists of classes, a lone -1 is no point on a scale.
        may_ask = source.is_text_file and all(len(part) < 2 for part in parts)
        unknown = _words_for_unknown(set(sizes), "" in counts, may_ask, source)
        names = sorted(sizes.keys() - unknown)
        names = sorted(names, key=int) if all(map(WHOLE.fullmatch, names)) else names
        _check_classes(names, sizes, source)
        check_spellings({name: sizes[name] for name in names}, source.where, source.options)
        number_of = {name: number for number, name in enumerate(names)}
        rows = [sorted(number_of[name] for name in part - unknown) for part in parts]
        # Only an empty list says that a node is known to have no class.
        known = [
            bool(row or (BRACKETED.fullmatch(value) and not part))
            for row, value, part in zip(rows, values, parts, strict=True)
        ]
        indices = np.array([number for row in rows for number in row], np.int32)
        entries = np.ones(len(indices), bool), indices, np.cumsum([0, *map(len, rows)])
        sets = LabelSets(sparse.csr_array(entries, (len(rows), len(names))), np.array(known, bool))
        is_numbered = names == list(map(str, range(len(names))))
        return cls([] if is_numbered else names, sets, sorted(unknown))


def _words_for_unknown(
    found: set[str], has_gaps: bool, may_ask: bool, source: LabelSource
) -> set[str]:
    """`None`, `NA` and -1 may be classes. They are if empty cells already say "no label"."""
    if source.options.unlabelled:
        return found & {*map(canonical, source.options.unlabelled)}
    others = found - {*MISSING, "-1"}
    are_numbers = all(map(WHOLE.fullmatch, others))
    is_among_its_like = {
        "None": not are_numbers,
        "NA": not are_numbers and all(name.isupper() and len(name) <= 4 for name in others),
        "-1": are_numbers,
    }
    doubtful = {word for word in found if is_among_its_like.get(word)}
    if others == {"1"} or any(name.startswith("-") for name in others) or has_gaps:
        return found - others - doubtful
    # Beside class numbers, -1 is the usual word for unknown; but -1, 0, 1 is also a usual scale.
    if may_ask and (doubtful - {"-1"} or (doubtful and others == {"0", "1"})):
        word = max(doubtful)
        raise question(
            f"{word} in {source.where} could be a class, or mean that a node has no label.",
            {f"--unlabelled={word}": "if it means no label", "--unlabelled=''": "if it is a class"},
        )
    return found - others - (doubtful - {"-1"})


def _check_classes(names: Sequence[str], sizes: Mapping[str, int], source: LabelSource) -> None:
    fractions = [name for name in names if re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?", name)]
    num_single = sum(sizes[name] == 1 for name in names)
    is_spread = (
        (len(names) > FEW // 2 or num_single == len(names) > 4)
        and all(map(WHOLE.fullmatch, names))
        and int(names[-1]) - int(names[0]) >= 2 * len(names)
        and 3 * num_single > len(names)
    )
    if (fractions or is_spread) and not source.are_classes:
        problem = (
            f"{(fractions or names)[-1]} in {source.where} looks like a quantity, and labels are "
            f"classes ({len(names):,} different values)."
        )
        if source.column is None:
            raise SignaError(f"{problem} Group the values, or number the classes from 0.")
        raise question(
            problem,
            {
                flag("exclude", source.column): "to leave it out (--label names another column)",
                f"{flag('label', source.column)} {flag('categorical', source.column)}": (
                    "if each value is a class"
                ),
            },
        )
    if len(names) > MAX_CLASSES:
        raise SignaError(
            f"There are {len(names):,} classes in {source.where}; the limit is {MAX_CLASSES:,}."
        )


def number_classes(labels: Any, options: TableOptions) -> tuple[Array | LabelSets, list[str]]:
    """An array of labels, with one or a row for each node, as it is stored, and the class names."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        check_flags(labels)
        return from_flags(labels) if options.multilabel else from_flags(labels).simplified(), []
    labels = labels.toarray() if sparse.issparse(labels) else labels
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.ndim != 1:
        raise SignaError(f"Labels have one value or one row a node, not the shape {labels.shape}.")
    if labels.dtype == object:
        labels = np.array([_as_text(label) for label in labels])
    labels = labels.astype(str) if labels.dtype.kind == "S" else labels
    pieces = list(row_chunks(len(labels)))
    distinct = np.unique(np.concatenate([labels[:0], *(np.unique(labels[i]) for i in pieces)]))
    codes = np.empty(len(labels), np.int32)
    for rows in pieces:
        codes[rows] = distinct.searchsorted(labels[rows])
    texts = ["" if value != value else str(value) for value in distinct.tolist()]
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    classes = Classes.of(counts, LabelSource(options=options))
    sets = classes.sets if options.multilabel else classes.sets.simplified()
    return sets.take(codes), classes.names


def _as_text(label: Any) -> str:
    text = str(np.asarray(label).tolist())
    # These are how Python and pandas spell their own missing values.
    return "" if text in ("None", "nan", "<NA>") and not isinstance(label, str) else text


def check_flags(rows: Any) -> None:
    if rows.dtype.kind not in "biuf":
        raise SignaError(f"Rows of labels must hold 0 and 1, not {rows.dtype}.")
    nodes, places = (rows > 0).nonzero()
    if len(nodes) and (wrong := np.flatnonzero(rows[nodes, places] != 1)).size:
        node, place = nodes[wrong[0]], places[wrong[0]]
        raise SignaError(
            f"Node {node} has the label {rows[node, place]:g}. In a row with a place for each "
            "class, labels are 0 or 1, or -1 for unknown."
        )


def from_flags(flags: Any) -> LabelSets:
    """Rows of 0 and 1. One with a gap, or with -1 where 0 is the word for no, is unknown."""
    if sparse.issparse(flags):
        known = ~((flags < 0).sum(1) > 0) & ~np.isnan(flags.sum(1))
    else:
        has_signs = not (flags == 0).any()
        known = (flags >= (-1 if has_signs else 0)).all(1)
    return LabelSets(sparse.csr_array(sparse.csr_array(flags > 0).multiply(known[:, None])), known)


def _flag_rows(values: list[str], where: str) -> Array | None:
    """The values as rows with a place for each class, if all are written like `[0, 1, 0]`."""
    rows = {}
    for value in values:
        cells = [cell for cell in re.split(r"""[\s,;|'"]+""", value.strip("[]()")) if cell]
        words = ["" if cell in MISSING else re.sub(r"\.0*$", "", cell).lower() for cell in cells]
        if not set(words) <= FLAG_VALUES.keys():
            return None
        row = [FLAG_VALUES[word] for word in words]
        # A lone -1 or NaN stands for a whole row that is unknown.
        if len(row) > 1 or any(entry >= 0 for entry in row):
            rows[value] = row
    widths = set(map(len, rows.values()))
    if len(widths) > 1 and any(row.count(0) > 1 for row in rows.values()):
        raise SignaError(
            f"The rows of 0 and 1 in {where} have from {min(widths)} to {max(widths)} places. "
            "Give each a place for every class."
        )
    have_decimal_commas = all(re.fullmatch(r"-?\d,0+", value) for value in rows)
    if len(widths) != 1 or (width := widths.pop()) < 2 or have_decimal_commas:
        return None
    return np.array([rows.get(value, [np.nan] * width) for value in values], np.float32)
