"""From labels as users write them to class numbers."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.store.graph import UNLABELLED

MAX_CLASSES = 10_000
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "?", "\\N")
BRACKETED = re.compile(r"\[(.*)\]", re.DOTALL)
FLAG_VALUES = {"0": 0, "1": 1, "-1": -1, "false": 0, "true": 1, "": np.nan}


class Classes(NamedTuple):
    names: list[str]  # empty when the labels are class numbers already
    # For each distinct value: its class, or a row of 0 and 1 when some node has several.
    encoded: Array

    @classmethod
    def of(cls, values: list[str], where: str, separator: str | None = None) -> "Classes":
        """`values` are the distinct labels. Numbers sort as numbers, and -1 means unknown."""
        if (flags := _flag_rows(values, where)) is not None:
            return cls([], from_flags(flags))
        separator = separator or _guess_separator(values)
        parts = [[_canonical(part, where) for part in _split(value, separator)] for value in values]
        names = sorted({name for part in parts for name in part})
        if all(re.fullmatch(r"0|-?[1-9]\d*", name) for name in names):
            numbers = sorted(map(int, names))
            if numbers[:1] == [UNLABELLED] and numbers != [-1, 1]:
                numbers = numbers[1:]
            is_numbered = numbers and numbers[0] >= 0 and numbers[-1] < 2 * len(numbers)
            names = list(map(str, range(numbers[-1] + 1) if is_numbered else numbers))
        elif str(UNLABELLED) in names:
            names.remove(str(UNLABELLED))
        if len(names) > MAX_CLASSES:
            raise SignaError(
                f"There are {len(names):,} classes in {where}; the limit is {MAX_CLASSES:,}."
            )
        number_of = {name: number for number, name in enumerate(names)}
        members = [[number_of[name] for name in part if name in number_of] for part in parts]
        if all(len(classes) <= 1 for classes in members):
            encoded = np.array([(classes or [UNLABELLED])[0] for classes in members], np.int32)
        else:
            encoded = np.zeros((len(values), len(names)), np.int8)
            for row, value, classes in zip(encoded, values, members, strict=True):
                row[classes] = 1
                # Only an empty list says that a node is known to have no class.
                row -= not classes and not re.fullmatch(r"\[\s*\]", value)
        return cls([] if names == list(map(str, range(len(names)))) else names, encoded)


def number_classes(labels: Array) -> tuple[Array, list[str]]:
    """An array of labels, with one or a row for each node, as it is stored, and the class names."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        check_flags(labels)
        return from_flags(labels), []
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.ndim != 1 or (labels.dtype.kind in "iuf" and not (labels < 0).any()):
        return labels, []
    if labels.dtype == object:
        labels = np.array([str(np.asarray(label).tolist()) for label in labels])
        labels[labels == "<NA>"] = ""  # That is how pandas spells its own missing value.
    values, codes = np.unique(labels, return_inverse=True)
    classes = Classes.of(values.astype(str).tolist(), "the labels")
    return classes.encoded[codes], classes.names


def check_flags(rows: Array) -> None:
    if rows.dtype.kind not in "biuf":
        raise SignaError(f"Rows of labels must hold 0 and 1, not {rows.dtype}.")
    is_wrong = (rows > 0) & (rows != 1)
    if is_wrong.any():
        node = int(is_wrong.any(1).argmax())
        raise SignaError(
            f"Node {node} has the label {rows[node].max():g}. In a row with a place for each "
            "class, labels are 0 or 1, or -1 for unknown."
        )


def known_flags(flags: Array) -> Array:
    """Rows of 0 and 1. One with a gap, or with -1 where 0 is the word for no, is unknown."""
    has_signs = not (flags == 0).any()
    is_known = (flags >= (-1 if has_signs else 0)).all(1)
    rows: Array = (flags > 0).astype(np.int8)
    rows[~is_known] = UNLABELLED
    return rows


def from_flags(flags: Array) -> Array:
    """As `known_flags`, but one-hot rows become class numbers."""
    rows = known_flags(flags)
    counts = (rows > 0).sum(1)
    if counts.max(initial=0) > 1:
        return rows
    return np.where(counts == 1, rows.argmax(1), UNLABELLED).astype(np.int32)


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
        if len(row) > 1 or any(flag >= 0 for flag in row):
            rows[value] = row
    widths = set(map(len, rows.values()))
    if len(widths) > 1 and any(row.count(0) > 1 for row in rows.values()):
        raise SignaError(
            f"The rows of 0 and 1 in {where} have from {min(widths)} to {max(widths)} places. "
            "Give each a place for every class."
        )
    if len(widths) != 1 or (width := widths.pop()) < 2 or _have_decimal_commas(values):
        return None
    return np.array([rows.get(value, [np.nan] * width) for value in values], np.float32)


def _have_decimal_commas(values: list[str]) -> bool:
    """Whether all are whole numbers written like `2,0`."""
    return all(value in MISSING or re.fullmatch(r"-?\d+,0+", value) for value in values)


def _guess_separator(values: list[str]) -> str | None:
    """A comma separates labels only if the pieces recur: `a,b` beside `b`, but not `Paris, TX`."""
    if _have_decimal_commas(values):
        return None
    plain = [value for value in values if not BRACKETED.fullmatch(value)]
    for mark in "|;,":
        pieces = Counter(piece.strip() for value in plain for piece in value.split(mark))
        combined = [value.split(mark) for value in plain if mark in value]
        shared = [all(pieces[piece.strip()] > 1 for piece in parts) for parts in combined]
        if shared and (mark != "," or 2 * sum(shared) >= len(shared)):
            return mark
    return None


def _split(value: str, separator: str | None) -> list[str]:
    if listed := BRACKETED.fullmatch(value):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^,'"]+)""", listed[1])
        parts = ["".join(item) for item in items]
    else:
        parts = value.split(separator) if separator else [value]
    return [part.strip() for part in parts if part.strip() not in MISSING]


def _canonical(label: str, where: str) -> str:
    if whole := re.fullmatch(r"(-?\d+)[.,]0+", label):
        return whole[1]
    if re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", label):
        raise SignaError(
            f"{label} in {where} is a quantity, and labels are classes. Choose another column with "
            "--label, or leave this one out with --exclude."
        )
    return label
