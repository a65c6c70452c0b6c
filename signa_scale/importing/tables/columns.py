"""Which columns are features, of what kind, and why the others are not."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from signa_scale.errors import SignaError
from signa_scale.importing.options import flag
from signa_scale.importing.tables import names
from signa_scale.importing.tables.keys import NUMBER_TYPES, Key
from signa_scale.importing.tables.roles import Place, Roles
from signa_scale.importing.tables.table import MAX_COUNTED
from signa_scale.importing.text_vectors import text_column
from signa_scale.importing.values import (
    BRACKETED,
    FEW,
    MISSING,
    NUMERIC,
    Sort,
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
VECTOR_MARKS = " \t\n,;|[]()"
CODE = re.compile(r"0\d+")
# A number with something round it or in it: $5, 12%, (3), 1,234.5, 5 kg.
DRESSED_NUMBER = re.compile(
    r"[-+−(']?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*(\s?[%$€£)-]|\s(k?g|[ckm]?m|m?[sl]|min|h|[kMG]B))?"  # noqa: RUF001
)


def choose_columns(keys: Sequence[Key], roles: Roles) -> dict[Place, Column]:
    """The feature columns. Why another is none is added to `roles.uses`."""
    chosen: dict[Place, Column] = {}
    taken = set()
    for key in keys:
        places = [place for place in roles.places if place.key == key and place not in roles.uses]
        found = {
            p: text_column(p.name, key.table.options.text_model)
            if p in roles.texts
            else _by_sample(p, p in roles.named, p in roles.categorical)
            for p in places
        }
        # What is left are categories, which one pass over the table counts for all columns.
        left = [place.column for place in places if found[place] is None]
        counts = dict(zip(left, key.table.count_values(left), strict=True))
        for place in places:
            column = found[place] or _categories(place, counts[place.column], place in roles.named)
            if isinstance(column, str):
                roles.uses[place] = f"dropped: {column}"
                continue
            # The two sides of a bipartite graph may both have a `price`, and mean different things.
            name = f"{key.name}.{column.name}" if column.name in taken else column.name
            chosen[place] = column.model_copy(update={"name": name})
            taken.add(name)
    return chosen


def match_columns(keys: Sequence[Key], columns: Sequence[Column]) -> dict[Place, Column]:
    """Where each of an earlier graph's columns is in the new tables."""
    matched: dict[Place, Column] = {}
    for column in columns:
        numbers = {key: key.table.find(column.name.removeprefix(f"{key.name}.")) for key in keys}
        places = [Place(key, n) for key, n in numbers.items() if n is not None and n != key.column]
        if not (places := [place for place in places if place not in matched]):
            raise SignaError(
                f"The model was trained with the column {column.name}, and the new tables lack it. "
                "Add it; its cells may be empty."
            )
        matched[places[0]] = column
    return matched


def _by_sample(place: Place, is_chosen: bool, is_categorical: bool) -> Column | str | None:
    """The column, or why it is dropped, or None for categories.

    A column that the user has chosen is not dropped for looking like ids or dates.
    """
    name, sample, kind = place.name, place.sample, place.table.types[place.column]
    is_list, is_typed_number = kind.endswith("]"), NUMBER_TYPES.fullmatch(kind)
    is_text = kind.startswith(("VARCHAR", "BOOLEAN", "ENUM"))
    if not (is_list or is_typed_number or is_text or is_categorical):
        return f"of type {kind.split('(')[0].lower()}"
    if not sample:
        return "empty"
    # A spreadsheet may save dates as days since 1900.
    are_days = is_text and all(re.fullmatch(r"[1-5]\d{4}([.,]\d+)?", value) for value in sample)
    is_time = place.sort == "time"
    if not is_chosen and (is_time or (are_days and names.EVENTS & set(names.words(name)))):
        return "a date"
    if (is_chosen or not names.is_id_like(name)) and not (is_categorical or is_time):
        if is_typed_number or are_numbers(sample, place.sort):
            is_count = not is_chosen and _numbers_the_rows(place)
            return "id-like" if is_count else Column(name=name, kind="number", means=[0])
        if width := _vector_width(sample, is_list):
            check_width(f"The {place}", width)
            return Column(name=name, kind="vector", means=[0] * width)
    mark = _members_mark(sample, is_list, is_chosen)
    return Column(name=name, kind="members", separator=mark) if mark else None


def are_numbers(sample: list[str], sort: Sort) -> bool:
    """Mostly numbers means numbers: a stray word is a fault, not a reason to make categories."""
    if any(map(CODE.fullmatch, sample)):
        return False
    if sort in NUMERIC:
        return True
    odd = [v for v in sample if not (is_number(v) or any(is_grouped(v, m) for m in ",. '"))]
    words = [value for value in odd if not DRESSED_NUMBER.fullmatch(value)]
    has_lists = any(re.search(r"\.\d+[\s,]+-?\d|\d\s+\d|\d,\d+,", value) for value in odd)
    return not has_lists and 2 * len(words) < len(sample)


def _numbers_the_rows(place: Place) -> bool:
    """Whether the column holds each of a run of integers once."""
    sample, table = place.sample, place.table
    if not FEW < len(set(sample)) == len(sample) or place.sort != "whole":
        return False
    numbers = f"SELECT TRY_CAST(c{place.column} AS BIGINT) AS n FROM {table.view}"
    is_run = "count(n) = count(DISTINCT n) AND count(n) = max(n)::HUGEINT - min(n) + 1"
    # The sample rules out most columns, which saves a pass over the table for each.
    values = [float(value.replace(",", ".")) for value in sample]
    is_near = max(values) - min(values) < table.num_rows
    return is_near and bool(table.rows(f"SELECT {is_run} FROM ({numbers})")[0][0])


def _vector_width(sample: list[str], is_list: bool) -> int:
    """0 unless the cells are vectors. Whole numbers in lists of any length name features."""
    vectors = [re.findall(f"[^{re.escape(VECTOR_MARKS)}]+", value) for value in sample]
    if not all(is_number(entry) or entry in MISSING for entry in vectors[0] + vectors[-1]):
        return 0
    width, count = Counter(map(len, vectors)).most_common(1)[0]
    if 3 * count < 2 * len(vectors) or width < min(2, max(map(len, vectors))):
        are_whole = all(entry.isdecimal() for vector in vectors for entry in vector)
        if are_whole and 2 * sum(len(set(v)) == len(v) for v in vectors) > len(vectors):
            return 0
    return width if width > 1 or is_list else 0


def _members_mark(sample: list[str], is_list: bool, is_chosen: bool) -> str | None:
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


def _categories(place: Place, counts: Mapping[str, int], is_chosen: bool) -> Column | str:
    sizes = Counter[str]()
    for value, count in counts.items():
        sizes[canonical(value)] += count
    if not (categories := sorted(sizes.keys() - set(MISSING))):
        return "empty"
    is_too_many = len(categories) > MAX_CATEGORIES
    is_names = hardly_repeats(len(categories), sum(sizes[category] for category in categories))
    if not is_chosen and (is_names or (is_too_many and names.is_id_like(place.name))):
        has_spaces = 2 * sum(" " in category for category in categories) > len(categories)
        return "free text (--text embeds it)" if has_spaces else "id-like"
    if is_too_many:
        at_least = "at least " if len(counts) > MAX_COUNTED else ""
        raise SignaError(
            f"The {place} has {at_least}{len(categories):,} categories; the limit is "
            f"{MAX_CATEGORIES:,}. Group them, or pass {flag('exclude', place.name)}."
        )
    check_spellings(sizes, str(place), place.table.options)
    return Column(name=place.name, kind="category", categories=categories)


def check_width(subject: str, width: int) -> None:
    if width > MAX_FEATURES:
        raise SignaError(f"{subject} gives {width:,} features; the limit is {MAX_FEATURES:,}.")
