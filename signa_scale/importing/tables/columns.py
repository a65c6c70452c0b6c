"""What kind of feature a column holds, or why it holds none."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.options import flag
from signa_scale.importing.tables import names
from signa_scale.importing.tables.table import FLOATS, INTEGERS, MAX_COUNTED, Table, not_a_number
from signa_scale.importing.values import (
    BRACKETED,
    FEW,
    MISSING,
    canonical,
    check_spellings,
    hardly_repeats,
    is_grouped,
    is_number,
    list_mark,
    members,
    sort_of,
)
from signa_scale.store.schema import Column

MAX_CATEGORIES = 10_000
MAX_FEATURES = 262_144
VECTOR_SEPARATORS = r"[\s,;|]+"
# A number with something round it or in it: $5, 12%, (3), 1,234.5, 5 kg.
DRESSED_NUMBER = re.compile(
    r"[-+−(']?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*(\s?[%$€£)-]|\s(k?g|[ckm]?m|m?[sl]|min|h|[kMG]B))?"  # noqa: RUF001
)


class Dropped(NamedTuple):
    reason: str


def vector_sql(table: Table, column: int) -> str:
    if table.types[column] != "VARCHAR":
        return f"c{column}::DOUBLE[]"
    inside = f"nullif(trim({table.text(column)}, '[]() '), '')"
    parts = f"regexp_split_to_array({inside}, '{VECTOR_SEPARATORS}')"
    return f"CASE WHEN NOT list_contains({list(MISSING)}, {inside}) THEN {parts}::DOUBLE[] END"


def classify(
    table: Table, columns: Collection[int], chosen: Collection[int], categorical: Collection[int]
) -> dict[int, Column | Dropped]:
    """`chosen` columns were named by the user, and are not dropped for looking like ids."""
    found = {n: _by_sample(table, n, n in chosen, n in categorical) for n in columns}
    # What is left are categories, which one pass over the table counts for all columns.
    left = [n for n in columns if found[n] is None]
    counts = dict(zip(left, table.count_values(left), strict=True))
    return {n: found[n] or _categories(table, n, counts[n], n in chosen) for n in columns}


def _by_sample(
    table: Table, column: int, is_chosen: bool, is_categorical: bool
) -> Column | Dropped | None:
    name, kind = table.columns[column], table.types[column]
    is_list, may_be_numbers = kind.endswith("]"), is_chosen or not names.is_id_like(name)
    number = Column(name=name, kind="number", means=[0])
    if INTEGERS.fullmatch(kind) or FLOATS.fullmatch(kind):
        return number if may_be_numbers and not is_categorical else None
    if not (is_list or is_categorical or kind.startswith(("VARCHAR", "BOOLEAN", "ENUM"))):
        return Dropped(f"of type {kind.split('(')[0].lower()}")
    if not (sample := table.sample(column)):
        return Dropped("empty")
    if sort_of(sample) == "time" or _holds_serial_dates(name, sample):
        if not is_chosen:
            return Dropped("a date")
        may_be_numbers = sort_of(sample) != "time"
    if may_be_numbers and not is_categorical:
        if _is_numeric(table, column, sample):
            return number
        if width := _vector_width(sample, is_list):
            if width > MAX_FEATURES:
                raise too_wide(f"Column {name} of {table.name}", width)
            return Column(name=name, kind="vector", means=[0] * width)
    if mark := members_mark(sample, is_list, is_chosen):
        return Column(name=name, kind="members", separator=mark)
    return None


def _holds_serial_dates(name: str, sample: list[str]) -> bool:
    """A spreadsheet may save dates as days since 1900."""
    is_named = bool(names.EVENTS & set(names.words(name)))
    return is_named and all(re.fullmatch(r"[1-5]\d{4}([.,]\d+)?", value) for value in sample)


def _is_numeric(table: Table, column: int, sample: list[str]) -> bool:
    """Mostly numbers means numbers: a stray word is a fault, not a reason to make categories."""
    if any(re.fullmatch(r"0\d+", value) for value in sample):
        return False
    wrong_mark = "." if table.dialect and table.dialect.decimal == "," else ","
    faults = [value for value in sample if not is_number(value) or wrong_mark in value]
    if mark := table.options.thousands:
        faults = [value for value in faults if not is_grouped(value, mark)]
    odd = [value for value in faults if not any(is_grouped(value, m) for m in ",. '")]
    words = [value for value in odd if not is_number(value) and not DRESSED_NUMBER.fullmatch(value)]
    lists = [value for value in odd if re.search(r"\.\d+[\s,]+-?\d|\d\s+\d|\d,\d+,", value)]
    if lists or 2 * len(words) >= len(sample):
        return False
    if faults:
        found = table.first_where(f"{table.text(column)} = ?", "1", faults[0])
        where = found[0] if found else table.name
        raise SignaError(not_a_number(where, table.spelled(column), faults[0]))
    return True


def _vector_width(sample: list[str], is_list: bool) -> int:
    """0 unless the cells are vectors. Whole numbers in lists of any length name features."""
    vectors = [re.split(VECTOR_SEPARATORS, value.strip("[]() ")) for value in sample]
    if not all(is_number(entry) or entry in MISSING for entry in vectors[0] + vectors[-1]):
        return 0
    width, count = Counter(map(len, vectors)).most_common(1)[0]
    if 3 * count < 2 * len(vectors) or width == 1 < max(map(len, vectors)):
        are_numbers = all(entry.isdecimal() or not entry for v in vectors for entry in v)
        if are_numbers and 2 * sum(len(set(v)) == len(v) for v in vectors) > len(vectors):
            return 0
    return width if width > 1 or is_list else 0


def members_mark(sample: list[str], is_list: bool = False, is_chosen: bool = False) -> str | None:
    """What stands between the members, if the cells are sets from a vocabulary that repeats."""
    if any(value.startswith("{") and ":" in value for value in sample):
        return None
    mark = list_mark(sample)
    if is_list or all(map(BRACKETED.fullmatch, sample)):
        is_spaced = not is_list and any(re.fullmatch(r"\[[\d\s]+\s\d+\]", v) for v in sample)
        mark = " " if is_spaced else ","
    pieces = Counter(piece for value in sample for piece in members(value, mark))
    is_text = len(pieces) > FEW and hardly_repeats(len(pieces), pieces.total())
    return None if is_text and sort_of(pieces) != "whole" and not is_chosen else mark


def _categories(
    table: Table, column: int, counts: Mapping[str, int], is_chosen: bool
) -> Column | Dropped:
    name, sizes = table.columns[column], Counter[str]()
    for value, count in counts.items():
        sizes[canonical(value)] += count
    categories = sorted(sizes.keys() - set(MISSING))
    if not categories:
        return Dropped("empty")
    total = sum(sizes[category] for category in categories)
    is_too_many = len(categories) > MAX_CATEGORIES
    is_names = hardly_repeats(len(categories), total) or (is_too_many and names.is_id_like(name))
    if is_names and not is_chosen:
        has_spaces = 2 * sum(" " in category for category in categories) > len(categories)
        return Dropped("free text" if has_spaces else "id-like")
    if is_too_many:
        at_least = "at least " if len(counts) > MAX_COUNTED else ""
        raise SignaError(
            f"Column {name} of {table.name} has {at_least}{len(categories):,} categories; the "
            f"limit is {MAX_CATEGORIES:,}. Group them, or pass {flag('exclude', name)}."
        )
    check_spellings(sizes, f"column {name} of {table.name}", table.options)
    return Column(name=name, kind="category", categories=categories)


def too_wide(subject: str, width: int) -> SignaError:
    return SignaError(f"{subject} gives {width:,} features; the limit is {MAX_FEATURES:,}.")
