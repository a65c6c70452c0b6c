"""How a text table is laid out, judged from its first lines. In doubt, it asks."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.values import JOINER, MISSING, is_grouped, is_number, sort_of

# Stands for `::`, because CSV readers split at one character.
COLONS = "\x1f"
# In order of preference: `1;1,5` is two cells. A space stands for any run of white space.
DELIMITERS = f"\t;|,{COLONS} "
COMMENT = re.compile(r"\s*[#%]([\s#%]|$)|sep=.$")
# What networkx writes after an edge's ends: {'weight': 0.5}.
ATTRIBUTES = re.compile(r"\{'.*\}$", re.MULTILINE)
MAX_TITLE_ROWS = 20

IsNamed = Callable[[Sequence[str]], bool]


class TextFile(NamedTuple):
    name: str
    role: str
    options: TableOptions
    # Whether the edges mention an id, which shows that a first row is no header.
    is_node: Callable[[str], bool]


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
    # Whether a row's cells after the first are one list, which is read as one cell.
    is_folded: bool
    # What a KONECT file's first line says: `bip` for two kinds of node, `sym` or `asym` for one.
    declared: str | None
    # False once the whole file is known to have no white space in its cells.
    may_be_padded: bool = True


def sniff(text: str, file: TextFile) -> Dialect:
    name, role, options, _ = file
    if text.startswith("%%MatrixMarket"):
        raise SignaError(f"{name} is a Matrix Market file. Give it a name that ends in .mtx.")
    given = {names.plain(c) for c in (options.source, options.id) if c and not c.isdigit()}
    usual = names.names_edge_ends if role == "edges" else names.names_node_id

    def is_named(cells: Sequence[str]) -> bool:
        return usual(cells) or any(names.plain(cell) in given for cell in cells)

    text = ATTRIBUTES.sub("{}", text) if role == "edges" else text
    is_lists = role == "edges" and options.layout == "lists"
    # In lists, the length of a row cannot show that `#word` is a comment.
    lines = (re.sub(r"(?m)^#", "# ", text) if is_lists else text).split("\n")
    delimiter = (options.delimiter or _delimiter(lines, is_lists)).replace("::", COLONS)
    rows = _skip_comments(parse(text, delimiter, options.quotes), lines, is_named)
    if not rows:
        raise SignaError(f"{name} is empty.")
    is_ragged = len({len(row.cells) for row in rows}) > 1
    first, *rest = rows if is_lists else _skip_title(rows, name, is_named)
    has_header = _has_header(first.cells, [row.cells for row in rest], is_named, file)
    if has_header is None:
        raise header_question(f"line {first.line} of {name} ({lines[first.line - 1][:60]})")
    data = [row.cells for row in (rest if has_header else [first, *rest])]
    columns = first.cells if has_header else [str(n + 1) for n in range(len(first.cells))]
    is_folded = is_lists and (is_ragged or not has_header)
    if role == "labels" and has_header:
        is_folded = (
            is_ragged and len(columns) == 2 and (delimiter == " " or bool(options.multilabel))
        )
    elif role == "labels":
        is_folded = is_ragged or bool(options.multilabel)
    if is_folded:
        columns, data = [*columns, "2"][:2], list(map(fold, data))
    sample = [(cells + [""] * len(columns))[: len(columns)] for cells in data]
    before = (rest[0].line - 1 if rest else len(lines)) if has_header else first.line - 1
    decimal = "." if role == "edges" else _decimal_mark(sample, delimiter, file)
    declared = re.match(r"%\s*(bip|a?sym)\b", text)
    return Dialect(
        delimiter, columns, has_header, before, sample, decimal, is_folded, declared and declared[1]
    )


def header_question(row: str) -> SignaError:
    return SignaError(f"Cannot tell whether {row} is a header. Pass --header or --no-header.")


def fold(cells: list[str]) -> list[str]:
    return [cells[0].removesuffix(":"), JOINER.join(filter(None, cells[1:]))]


def parse(text: str, delimiter: str, quotes: bool | None) -> list[Row]:
    """The rows that hold anything."""
    if delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    reader = csv.reader(
        io.StringIO(text.replace("::", COLONS) if delimiter == COLONS else text),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL,
    )
    rows, line = [], 1
    # An over-long cell ends the sample; the real reader reports it if it is a fault.
    with suppress(csv.Error):
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    return rows


def _delimiter(lines: list[str], is_lists: bool) -> str:
    # The sniffer counts characters, so it is shown no quoted text and no runs of spaces.
    text = "\n".join(line.strip(" ") for line in lines[:100] if not COMMENT.match(line))
    text = re.sub(" +", " ", re.sub(r""""[^"]*"|["']""", "x", text)).replace("::", COLONS)
    shown = [line for line in text.split("\n") if line.strip()]
    is_lone_name = bool(shown) and names.plain(shown[0]) in {*names.NODE_IDS, "name"}
    # Most nodes of an adjacency list may stand alone on their lines.
    needed = 1 if is_lists else max(len(shown) / 2, 1)
    marks = [mark for mark in DELIMITERS if sum(mark in line for line in shown) >= needed]
    if not marks or (is_lone_name and marks == [" "]):
        return ","
    sniffer = csv.Sniffer()
    sniffer.preferred = marks
    try:
        return sniffer.sniff("\n".join(shown), "".join(marks)).delimiter
    except csv.Error:
        # No mark gives rows of one length. The reader will name the first row that differs.
        return marks[0]


def _skip_comments(rows: list[Row], lines: list[str], is_named: IsNamed) -> list[Row]:
    """Drop the comments above the data, keeping a last one that names the columns."""
    for place, row in enumerate(rows):
        line = lines[row.line - 1].lstrip()
        if COMMENT.match(line) or (line[0] in "#%" and len(row.cells) != len(rows[-1].cells)):
            continue
        if place and not is_named(row.cells):
            above = rows[place - 1]
            cells = [above.cells[0].lstrip("#% "), *above.cells[1:]]
            cells = cells if cells[0] else cells[1:]
            if len(cells) == len(row.cells) and is_named(cells):
                return [Row(above.line, cells), *rows[place:]]
        return rows[place:]
    return []


def _skip_title(rows: list[Row], name: str, is_named: IsNamed) -> list[Row]:
    """Rows of one cell are a title if a recognised header follows them."""
    width = mode(len(row.cells) for row in reversed(rows))
    filled = [sum(map(bool, row.cells)) for row in rows[:MAX_TITLE_ROWS]]
    if width == 1 or (is_named(rows[0].cells) and filled[0] > 1):
        return rows
    for place, row in enumerate(rows[1:MAX_TITLE_ROWS], 1):
        if filled[place] > 1 and is_named(row.cells) and not any(map(is_number, row.cells[:2])):
            if all(filled[i] < 2 or len(rows[i].cells) != width for i in range(place)):
                return rows[place:]
            raise SignaError(
                f"Line {row.line} of {name} looks like the header, but there are rows above it. "
                "Delete them, or put the header first."
            )
    if filled[0] < 2 and rows[0].cells[0] and not is_number(rows[0].cells[0]):
        raise SignaError(
            f"Line {rows[0].line} of {name} ({rows[0].cells[0][:40]}) looks like a title, or "
            "like a row with cells missing. Delete or complete it."
        )
    return rows


def _has_header(
    first: list[str], rest: list[list[str]], is_named: IsNamed, file: TextFile
) -> bool | None:
    told, is_edges = file.options.header, file.role == "edges"
    # The flag covers all files, so a node table, whose header is usually plain, takes it last.
    if is_edges and told is not None:
        return told
    if is_named(first) or (len(first) > 1 and not first[0]):
        return True
    if is_edges and file.options.layout == "lists" and len(first) != 2:
        return False
    if any(map(is_number, first)):
        is_doubtful = _may_be_numbered_header(first, rest, is_edges)
        return (
            told if is_doubtful and (is_number(first[0]) or not file.is_node(first[0])) else False
        )
    below = [[row[i] for row in rest if len(row) > i] for i in range(len(first))]
    are_numbers = (sort_of(cells) in ("whole", "fraction") for cells in below)
    if any(numbers and top not in MISSING for top, numbers in zip(first, are_numbers, strict=True)):
        return True
    if file.is_node(first[0]):
        return False
    if told is not None:
        return told
    seen = {cell for row in rest for cell in row}
    # Ids that differ only in their digits, as `u17` and `u4` do, are of one family.
    families = {re.sub(r"\d+", "0", cell) for cell in seen}
    if any(cell in seen for cell in first) or re.sub(r"\d+", "0", first[0]) in families:
        return False
    if len(rest) > 2 and all("0" in family for family in families) and "".join(first).isalpha():
        return True
    is_numbered = bool(names.edge_ends(first)) and len(names.words(first[0])) > 1
    return is_numbered or any(names.plain(c) in {*names.LABELS, "name"} for c in first) or None


def _may_be_numbered_header(first: list[str], rest: list[list[str]], is_edges: bool) -> bool:
    """`name,2019,2020`, or the `0,1,2` that pandas writes above columns without names."""
    ids_are_numbers = all(is_number(row[0]) for row in rest)
    if first == [str(n) for n in range(len(first))]:
        is_table = all(len(row) == len(first) for row in rest)
        return not ids_are_numbers or (is_table and len(first) > (3 if is_edges else 2))
    years = [int(cell) for cell in first[1:] if cell.isdecimal()]
    counts_up = len(years) == len(first) - 1 > 1 and all(b == a + 1 for a, b in pairwise(years))
    is_word_above = bool(rest) and not is_number(first[0])
    return is_word_above and not is_edges and (ids_are_numbers or counts_up)


def _decimal_mark(sample: list[list[str]], delimiter: str, file: TextFile) -> str:
    """A comma, if a column of numbers has one. `1,200` and `1.200` could also be thousands."""
    if file.options.decimal or file.options.thousands in (".", ","):
        return file.options.decimal or ("," if file.options.thousands == "." else ".")
    columns = [c for c in zip(*sample, strict=True) if sort_of(c) in ("whole", "fraction")]
    for mark in "." if delimiter == "," else ",.":
        marked = [cell for cells in columns for cell in cells if mark in cell]
        if marked and all(is_grouped(cell, mark) for cell in marked):
            # A program that writes 950 without decimals would write 1.2, not 1.200.
            has_kept_zeros = any(
                any(map(str.isdecimal, cells)) and any(mark in c and c[-1] == "0" for c in cells)
                for cells in columns
            )
            if has_kept_zeros or mark != ("," if delimiter == ";" else "."):
                raise question(
                    f"In {file.name}, {marked[0]} could have a decimal mark or a thousands "
                    "separator.",
                    {
                        flag("decimal", mark): "if it has decimals",
                        flag("thousands", mark): f"if it is {marked[0].replace(mark, '')}",
                    },
                )
        if marked:
            return mark
    return "."
