"""From labels as users write them to class numbers."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from signa_scale.errors import SignaError
from signa_scale.files import Array
from signa_scale.graph import UNLABELLED

MAX_CLASSES = 10_000
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "?", "\\N")
BRACKETED = re.compile(r"\[(.*)\]", re.DOTALL)


class Classes(NamedTuple):
    names: list[str]  # empty when the labels are class numbers already
    # For each distinct value: its class, or a row of 0 and 1 when some node has several.
    encoded: Array

    @classmethod
    def of(cls, values: list[str], where: str, separator: str | None = None) -> "Classes":
        """`values` are the distinct labels. Numbers sort as numbers, and -1 means unknown."""
        separator = separator or _guess_separator(values)
        parts = [[_canonical(part, where) for part in _split(value, separator)] for value in values]
        names = sorted({name for part in parts for name in part})
        if all(re.fullmatch(r"0|-?[1-9]\d*", name) for name in names):
            numbers = sorted(map(int, names))
            if numbers[:1] == [UNLABELLED] and numbers != [-1, 1]:
                numbers = numbers[1:]
            is_numbered = numbers and numbers[0] >= 0 and numbers[-1] < 2 * len(numbers)
            names = list(map(str, range(numbers[-1] + 1) if is_numbered else numbers))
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
                row -= value in MISSING
        return cls([] if names == list(map(str, range(len(names)))) else names, encoded)


def _guess_separator(values: list[str]) -> str | None:
    """A comma separates labels only if the pieces recur: `a,b` beside `b`, but not `Paris, TX`."""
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
