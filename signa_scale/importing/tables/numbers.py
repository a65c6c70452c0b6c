"""A column's cells as numbers. Features, their values in long form, and matrices all come here."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.importing.options import flag
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import MISSING, NUMBER, grouped_number, is_grouped, thousands_mark

FLOAT32_MAX = float(np.finfo(np.float32).max)
# Below this many cells, as in a wide table's batches, a call costs more than the parsing.
SHORT_COLUMN = 1000


def as_numbers(table: Table, column: int, cells: Any) -> Array:
    """An Arrow array of a column's cells as numbers, NaN where missing. A word is an error."""
    is_text = cells.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(cells.type)
    numbers = _parsed(table, column, cells.cast(pa.string())) if is_text else cells
    values: Array = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (is_too_large := np.abs(values) > FLOAT32_MAX).any():
        row = int(is_too_large.argmax())
        raise SignaError(
            f"{_where(table, column, str(cells[row]))} has {values[row]} in "
            f"{table.columns[column]}, which is infinite or too large for float32. Mend or empty "
            f"the cell, or pass {flag('exclude', table.spelled(column))}."
        )
    return values


def columns_as_numbers(table: Table, columns: Sequence[int], cells: Sequence[Any]) -> Array:
    """A row of numbers for each column. Short columns of text are parsed in one call."""
    is_short_text = table.dialect.is_text and len(cells[0]) < SHORT_COLUMN
    if is_short_text and len({each.type for each in cells}) == 1:
        # A fault is found again below, in its own column.
        with suppress(SignaError):
            return as_numbers(table, columns[0], pa.concat_arrays(cells)).reshape(len(cells), -1)
    return np.stack([as_numbers(table, n, each) for n, each in zip(columns, cells, strict=True)])


def _parsed(table: Table, column: int, cells: Any) -> Any:
    text = cells
    if mark := table.options.thousands:
        are_grouped = pc.match_substring_regex(text, f"^{grouped_number(mark)}$")
        plain = pc.replace_substring_regex(text, thousands_mark(mark), "")
        text = pc.if_else(are_grouped, plain, text)
    if table.dialect.decimal == ",":
        if grouped := text.filter(pc.match_substring_regex(text, f"^{grouped_number('.')}$")):
            raise _not_a_number(table, column, grouped[0].as_py())
        text = pc.replace_substring(text, ",", ".")
    # Most columns hold only numbers, and this is several times faster than what follows.
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    pattern = f"(?i)^({NUMBER.pattern.replace('[.,]', '[.]')})$"
    if words := cells.filter(pc.invert(pc.match_substring_regex(text, pattern))):
        raise _not_a_number(table, column, words[0].as_py())
    return text.cast(pa.float64())


def _where(table: Table, column: int, cell: str) -> str:
    found = table.first_where(f"{table.text(column)} = ?", "1", cell)
    return found[0] if found else table.name


def _not_a_number(table: Table, column: int, cell: str) -> SignaError:
    name, marks = table.spelled(column), [mark for mark in ",. '" if is_grouped(cell, mark)]
    remedy = f"Pass {flag('thousands', marks[0])} if it has thousands separators" if marks else ""
    return SignaError(
        f"{_where(table, column, cell)} has {cell!r} in {name}, which is not a number. "
        f"{remedy or 'Write numbers plainly, with no units or thousands separators'}, or pass "
        f"{flag('categorical', name)} or {flag('exclude', name)}."
    )
