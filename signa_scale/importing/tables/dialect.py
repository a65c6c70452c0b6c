"""How a text table is laid out, judged from its first lines. In doubt, it asks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.classes import MISSING
from signa_scale.importing.options import TableOptions
from signa_scale.importing.tables import names

# In order of preference: `1;1,5` is two cells. A space stands for any run of white space.
DELIMITERS = "\t;|, "
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
LEADING_COMMENT = re.compile(r"[#%]([\s#%]|$)")
MAX_TITLE_ROWS = 20


class Row(NamedTuple):
    line: int
    cells: list[str]


class Dialect(NamedTuple):
    delimiter: str
    columns: list[str]  # "1", "2", ... when there is no header
    has_header: bool
    lines_before_data: int
    sample: list[list[str]]
    decimal: str
    # False once the whole file is known to have no white space in its cells.
    may_be_padded: bool = True


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _parse(text: str, delimiter: str) -> list[Row]:
    """The rows that hold anything."""
    if delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    reader, rows, line = (
        csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True),
        [],
        1,
    )
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error:
        pass  # An over-long cell ends the sample; the real reader reports it if it is a fault.
    return rows


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest cell count above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return (widths.most_common(1) or [(1, 0)])[0]


def _choose_delimiter(text: str) -> str:
    body = "\n".join(line for line in text.split("\n")[:200] if not LEADING_COMMENT.match(line))
    support = {mark: _usual_width(_parse(body, mark))[1] for mark in DELIMITERS}
    num_rows = len(_parse(body, ","))
    if 2 * max(support[mark] for mark in ";|,") > num_rows:
        del support[" "]
    best = max(support, key=support.__getitem__)
    return best if 2 * support[best] >= num_rows > 0 else ","


def sniff(text: str, name: str, is_edges: bool, options: TableOptions) -> Dialect:
    delimiter = options.delimiter or _choose_delimiter(text)
    lines = text.split("\n")
    rows = _parse(text, delimiter)
    width = _usual_width(rows)[0] if 2 * _usual_width(rows)[1] >= len(rows) else 1
    given = {names.plain(c) for c in (options.source, options.id) if c and not c.isdigit()}
    usual = names.names_edge_ends if is_edges else names.names_node_id

    def is_named(cells: Sequence[str]) -> bool:
        return usual(cells) or any(names.plain(cell) in given for cell in cells)

    rows = _skip_comments(rows, lines, width, is_named)
    if not rows:
        raise SignaError(f"{name} is empty.")
    rows = _skip_title(rows, name, is_named)
    first, *rest = rows
    has_header = _has_header(
        first.cells, [row.cells for row in rest], is_named, options.header, is_edges
    )
    if has_header is None:
        raise SignaError(
            f"Cannot tell whether line {first.line} of {name} ({lines[first.line - 1][:60]}) is a "
            "header. Pass --header or --no-header."
        )
    columns = first.cells if has_header else [str(n + 1) for n in range(len(first.cells))]
    data = rest if has_header else rows
    sample = [row.cells for row in data if len(row.cells) == len(columns)]
    before = (rest[0].line - 1 if rest else len(lines)) if has_header else first.line - 1
    decimal = options.decimal or ("." if is_edges else _decimal_mark(sample, delimiter, name))
    return Dialect(delimiter, columns, has_header, before, sample, decimal)


def _skip_comments(
    rows: list[Row], lines: list[str], width: int, is_named: Callable[[Sequence[str]], bool]
) -> list[Row]:
    """Drop the comments above the data, keeping a last one that names the columns."""
    for place, row in enumerate(rows):
        line = lines[row.line - 1].lstrip()
        if not LEADING_COMMENT.match(line) and not (line[0] in "#%" and len(row.cells) != width):
            if place and not is_named(row.cells):
                above = rows[place - 1]
                cells = [above.cells[0].lstrip("#% "), *above.cells[1:]]
                cells = cells if cells[0] else cells[1:]
                if len(cells) == len(row.cells) and is_named(cells):
                    return [Row(above.line, cells), *rows[place:]]
            return rows[place:]
    return []


def _skip_title(rows: list[Row], name: str, is_named: Callable[[Sequence[str]], bool]) -> list[Row]:
    """Rows of one cell are a title if a recognised header follows them."""
    width, support = _usual_width(rows)
    filled = [sum(map(bool, row.cells)) for row in rows[:MAX_TITLE_ROWS]]
    if support == 0 or (is_named(rows[0].cells) and filled[0] > 1):
        return rows
    for place, row in enumerate(rows[1:MAX_TITLE_ROWS], 1):
        if filled[place] > 1 and is_named(row.cells) and not any(map(is_number, row.cells[:2])):
            if all(filled[i] < 2 or len(rows[i].cells) != width for i in range(place)):
                return rows[place:]
            raise SignaError(
                f"Line {row.line} of {name} looks like the header, but there are rows above it. "
                "Delete them, or put the header first."
            )
    if filled[0] < 2 and not is_number(rows[0].cells[0]) and 2 * support >= len(rows):
        raise SignaError(
            f"Line {rows[0].line} of {name} ({rows[0].cells[0][:40]}) looks like a title, or "
            "like a row with cells missing. Delete or complete it."
        )
    return rows


def _has_header(
    first: list[str],
    rest: list[list[str]],
    is_named: Callable[[Sequence[str]], bool],
    told: bool | None,
    is_edges: bool,
) -> bool | None:
    # The flag covers all files, so a node table, whose header is usually plain, takes it last.
    if is_edges and told is not None:
        return told
    if is_named(first) or (len(first) > 1 and not first[0]):
        return True
    if any(map(is_number, first)):
        return told if _may_be_numbered_header(first, rest, is_edges) else False
    below = [[row[i] for row in rest if len(row) == len(first)] for i in range(len(first))]
    known = [[cell for cell in cells if cell not in MISSING] for cells in below]
    if any(
        cells and all(map(is_number, cells)) and top not in MISSING
        for top, cells in zip(first, known, strict=True)
    ):
        return True
    if told is not None:
        return told
    seen = {cell for cells in below for cell in cells}
    # Ids that differ only in their digits, as `u17` and `u4` do, are of one family.
    families = {re.sub(r"\d+", "0", cell) for cell in seen}
    if any(cell in seen for cell in first) or re.sub(r"\d+", "0", first[0]) in families:
        return False
    is_numbered = bool(names.edge_ends(first)) and len(names.words(first[0])) > 1
    return True if is_numbered or any(names.plain(cell) in names.LABELS for cell in first) else None


def _may_be_numbered_header(first: list[str], rest: list[list[str]], is_edges: bool) -> bool:
    """`name,2019,2020`, or the `0,1` that pandas writes above ids that are not numbers."""
    ids_are_numbers = all(is_number(row[0]) for row in rest)
    if is_number(first[0]):
        return not ids_are_numbers and first == [str(n) for n in range(len(first))]
    years = [int(cell) for cell in first[1:] if cell.isdecimal()]
    counts_up = len(years) == len(first) - 1 > 1 and all(b == a + 1 for a, b in pairwise(years))
    return not is_edges and bool(rest) and (ids_are_numbers or counts_up)


def _decimal_mark(sample: list[list[str]], delimiter: str, name: str) -> str:
    """A comma, if a column of numbers has one. `1,234` could be a thousand, except beside `;`."""
    numeric = (
        cells
        for cells in zip(*sample, strict=True)
        if all(c in MISSING or is_number(c) for c in cells)
    )
    with_comma = [cell for cells in numeric for cell in cells if "," in cell]
    if not with_comma or delimiter == ",":
        return "."
    if delimiter != ";" and all(
        re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in with_comma
    ):
        raise SignaError(
            f"In {name}, {with_comma[0]} could have a decimal comma or a thousands separator. "
            "Pass --decimal , or save the numbers without separators."
        )
    return ","
