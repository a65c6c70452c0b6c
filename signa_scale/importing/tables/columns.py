"""What kind of feature a column holds, or why it holds none."""

import re
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.classes import MISSING
from signa_scale.importing.tables import names
from signa_scale.importing.tables.dialect import is_number
from signa_scale.importing.tables.table import FLOATS, INTEGERS, Table, not_a_number
from signa_scale.store.schema import Column

MAX_CATEGORIES = 10_000
MAX_FEATURES = 262_144
FEW_CATEGORIES = 20
VECTOR_SEPARATORS = r"[\s,;|]+"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d"
    rf"|(\d\d?[ -]{MONTH}|{MONTH}\.? \d\d?),?[ -]\d\d",
    re.IGNORECASE,
)
# A number with something round it or in it: $5, 12%, (3), 1,234.5, 1 234.
DRESSED_NUMBER = re.compile(r"[-+−(']?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*\s?[%$€£)-]?")  # noqa: RUF001


class Dropped(NamedTuple):
    reason: str


def category_sql(table: Table, column: int) -> str:
    """Spellings that differ only by the program that wrote them are made one.

    Those are True and true, 3.0 and 3, kinds of white space, and Unicode's two ways with accents.
    """
    text = rf"regexp_replace(nfc_normalize({table.text(column)}), '[\s\x{{a0}}]+', ' ', 'g')"
    text = rf"regexp_replace({text}, '^(-?\d+)\.0+$', '\1')"
    return f"CASE WHEN lower({text}) IN ('true', 'false') THEN lower({text}) ELSE {text} END"


def vector_sql(table: Table, column: int) -> str:
    if table.types[column] != "VARCHAR":
        return f"c{column}::DOUBLE[]"
    inside = f"nullif(trim({table.text(column)}, '[]() '), '')"
    parts = f"regexp_split_to_array({inside}, '{VECTOR_SEPARATORS}')"
    return f"CASE WHEN NOT list_contains({list(MISSING)}, {inside}) THEN {parts}::DOUBLE[] END"


def classify(table: Table, column: int, is_chosen: bool, is_categorical: bool) -> Column | Dropped:
    """`is_chosen` columns were named by the user, and are not dropped for looking like ids."""
    name, kind = table.columns[column], table.types[column]
    if is_categorical or (names.is_id_like(name) and not is_chosen):
        return _categories(table, column, is_categorical)
    if INTEGERS.fullmatch(kind) or FLOATS.fullmatch(kind):
        return _numbers(table, column, is_chosen)
    is_list = kind.endswith("]")
    if not (is_list or kind in ("VARCHAR", "BOOLEAN") or kind.startswith("ENUM")):
        return Dropped(f"of type {kind.split('(')[0].lower()}")
    sample = table.sample(column)
    if not sample:
        return Dropped("empty")
    vectors = [re.split(VECTOR_SEPARATORS, value.strip("[]() ")) for value in sample]
    if _is_numeric(table, column, sample):
        return _numbers(table, column, is_chosen)
    if all(len(v) > 1 or is_list for v in vectors) and all(
        map(_is_entry, vectors[0] + vectors[-1])
    ):
        if len(vectors[0]) > MAX_FEATURES:
            raise too_wide(f"Column {name} of {table.name}", len(vectors[0]))
        return Column(name=name, kind="vector", means=[0] * len(vectors[0]))
    if is_list:
        return Dropped("a list of text")
    if all(map(DATE.match, sample)) and not is_chosen:
        return Dropped("a date")
    return _categories(table, column, is_chosen)


def _numbers(table: Table, column: int, is_chosen: bool) -> Column | Dropped:
    """A column that holds each of a run of integers once numbers the rows, whatever its name."""
    is_text = table.types[column] == "VARCHAR"
    sample = table.sample(column) if is_text else []
    may_number = INTEGERS.fullmatch(table.types[column]) or (
        len(set(sample)) == len(sample) > FEW_CATEGORIES and all(map(str.isdecimal, sample))
    )
    if may_number and not is_chosen:
        values = f"SELECT TRY_CAST(c{column} AS HUGEINT) AS n FROM {table.view}"
        spans = f"count(*) > {FEW_CATEGORIES} AND max(n) - min(n) + 1 = count(*)"
        tests = (spans, "count(DISTINCT n) = count(*)")
        if all(table.rows(f"SELECT {test} FROM ({values})")[0][0] for test in tests):
            return Dropped("id-like")
    return Column(name=table.columns[column], kind="number", means=[0])


def _is_entry(text: str) -> bool:
    return is_number(text) or text in MISSING


def _is_numeric(table: Table, column: int, sample: list[str]) -> bool:
    """Mostly numbers means numbers: a stray word is a fault, not a reason to make categories."""
    if any(re.fullmatch(r"0\d+", value) for value in sample) or all(map(DATE.match, sample)):
        return False
    is_comma = table.dialect is not None and table.dialect.decimal == ","
    wrong_mark = "." if is_comma else ","
    faults = [value for value in sample if not is_number(value) or wrong_mark in value]
    words = [
        value for value in faults if not is_number(value) and not DRESSED_NUMBER.fullmatch(value)
    ]
    lists = [
        value for value in faults if re.search(r"\.\d+[\s,]+-?\d|\d\s+\d{1,2}\b|\d,\d{1,2},", value)
    ]
    if lists or 2 * len(words) >= len(sample):
        return False
    if faults:
        found = table.first_where(f"{table.text(column)} = ?", "1", faults[0])
        raise SignaError(
            not_a_number(found[0] if found else table.name, table.columns[column], faults[0])
        )
    return True


def _categories(table: Table, column: int, is_chosen: bool) -> Column | Dropped:
    name = table.columns[column]
    counted = (
        f"SELECT {category_sql(table, column)} AS value, count(*) AS n FROM {table.view} "
        "GROUP BY 1 HAVING NOT list_contains(?, value)"
    )
    totals = f"SELECT value, count(*) OVER (), sum(n) OVER () FROM ({counted}) ORDER BY 1"
    rows = table.rows(f"{totals} LIMIT {MAX_CATEGORIES}", list(MISSING))
    if not rows:
        return Dropped("empty")
    _, distinct, total = rows[0]
    hardly_repeats = distinct == total > 1 or (distinct > FEW_CATEGORIES and 2 * distinct > total)
    if not is_chosen and (hardly_repeats or (names.is_id_like(name) and distinct > MAX_CATEGORIES)):
        has_spaces = 2 * sum(" " in row[0] for row in rows) > len(rows)
        return Dropped("free text" if has_spaces else "id-like")
    if distinct > MAX_CATEGORIES:
        raise SignaError(
            f"Column {name} of {table.name} has {distinct:,} categories; the limit is "
            f"{MAX_CATEGORIES:,}. Group them, or pass --exclude {name}."
        )
    return Column(name=name, kind="category", categories=[row[0] for row in rows])


def too_wide(subject: str, width: int) -> SignaError:
    return SignaError(f"{subject} gives {width:,} features; the limit is {MAX_FEATURES:,}.")
