"""How a text table is laid out, judged from its first lines. In doubt, it asks."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.values import MISSING, NUMERIC, counts_up, is_grouped, is_number, sort_of

# Stands for `::`, because CSV readers split at one character.
COLONS = "\x1f"
# In order of preference: `1;1,5` is two cells. A space stands for any run of white space.
DELIMITERS = f"\t{COLONS};,| "
COMMENT = re.compile(r"\s*[#%]([\s#%]|$)|sep=.$")
MAX_TITLE_ROWS = 20


class TextFile(NamedTuple):
    name: str
    role: str
    options: TableOptions
    # Whether the edges mention an id, which shows that a first row is no header.
    is_node: Callable[[str], bool]

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row has the usual names for this kind of table, or one that a flag gives."""
        usual = names.names_edge_ends if self.role == "edges" else names.names_node_id
        flags = (self.options.source, self.options.id)
        given = {names.plain(name) for name in flags if name and not name.isdigit()}
        return usual(cells) or any(names.plain(cell) in given for cell in cells)


class Dialect(NamedTuple):
    is_text: bool = True
    delimiter: str = ","
    columns: Sequence[str] = ()  # "1", "2", ... when there is no header
    has_header: bool = False
    lines_before_data: int = 0
    decimal: str = "."
    # Whether a row's cells after the first are one list, which is read as one cell.
    is_folded: bool = False
    # What a KONECT file's first line says: `bip` for two kinds of node, `sym` or `asym` for one.
    declared: str | None = None


# Of a table whose columns have names and types of their own, as Parquet's do.
TYPED = Dialect(is_text=False, has_header=True)


def sniff(lines: list[str], file: TextFile) -> Dialect:
    name, role, options, _ = file
    if lines[0].startswith("%%MatrixMarket"):
        raise SignaError(f"{name} is a Matrix Market file. Give it a name that ends in .mtx.")
    is_lists = role == "edges" and options.layout == "lists"
    start = _first_row(lines, file, is_lists)
    top = _uncommented(lines[start])
    below = [line for line in lines[start + 1 :] if not COMMENT.match(line)]
    # A node without neighbours or labels stands alone on its line, and shows no separator.
    is_alone = (is_lists or role == "labels") and top.isalnum() and not names.is_heading(top)
    delimiter = _delimiter(max([top, *below], key=len) if is_alone else top, options)
    first, *rest = _rows([top, *below], delimiter, options)
    _check_split(first, rest, delimiter, file)
    has_header = _has_header(first, rest, file, is_lists)
    if has_header is None:
        raise header_question(f"line {start + 1} of {name} ({top[:60]})")
    columns = first if has_header else [str(n + 1) for n in range(len(first))]
    is_ragged = any(len(cells) != len(first) for cells in rest)
    if has_header:
        lists_labels = len(first) == 2 and (delimiter == " " or bool(options.multilabel))
        is_folded = is_ragged and (is_lists or (role == "labels" and lists_labels))
    else:
        is_folded = is_lists or (role == "labels" and (is_ragged or bool(options.multilabel)))
    data = [cells for cells in (rest if has_header else [first, *rest]) if len(cells) == len(first)]
    header_lines = 1 + "".join(first).count("\n") if has_header else 0
    has_numbers = role != "edges" or options.weight or options.edge_summaries
    declared = re.match(r"%\s*(bip|a?sym)\b", lines[0])
    return Dialect(
        delimiter=delimiter,
        columns=[*columns, "2"][:2] if is_folded else columns,
        has_header=has_header,
        lines_before_data=start + header_lines,
        decimal=_decimal_mark(data, delimiter, file) if has_numbers else ".",
        is_folded=is_folded,
        declared=declared[1] if declared else None,
    )


def header_question(row: str) -> SignaError:
    return SignaError(f"Cannot tell whether {row} is a header. Pass --header or --no-header.")


def _delimiter(row: str, options: TableOptions) -> str:
    if options.delimiter:
        return options.delimiter.replace("::", COLONS)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        return sniffer.sniff(row[:10_000].strip(" ").replace("::", COLONS), DELIMITERS).delimiter
    except csv.Error:
        return ","  # The row has no separator, so the table has one column.


def _check_split(first: list[str], rest: list[list[str]], delimiter: str, file: TextFile) -> None:
    """The first row may be a title, or have two readings, as `u1 p1,p2` has."""
    is_lists = file.options.layout == "lists"
    if first[1:] and not (any(first[1:]) or is_lists or is_number(first[0])):
        raise SignaError(
            f"The first row of {file.name} ({first[0][:40]}) looks like a title, or like a row "
            "with cells missing. Delete or complete it."
        )
    misfits = [cells[0] for cells in rest if len(cells) != len(first)]
    if not misfits or file.options.delimiter or delimiter == "\t":
        return
    for mark in DELIMITERS:
        if mark in "".join(first) and all(mark in cell for cell in misfits):
            raise question(
                f"The rows of {file.name} have two possible separators.",
                {flag("delimiter", m.replace(COLONS, "::")): "" for m in (mark, delimiter)},
            )


def _rows(lines: list[str], delimiter: str, options: TableOptions) -> list[list[str]]:
    """The cells of the rows that hold anything."""
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    text = "\n".join(lines)
    # Python's reader refuses very long cells, and what they hold does not matter here.
    plain = f'[^"\n{re.escape(delimiter)}]'
    text = re.sub(f'"[^"\n]{{9999,}}"|(?<!{plain}){plain}{{9999,}}', "long", text)
    reader = csv.reader(
        io.StringIO(text.replace("::", COLONS) if delimiter == COLONS else text),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL,
    )
    rows: list[list[str]] = []
    # An unclosed quotation mark ends the sample. The real reader will name its line.
    with suppress(csv.Error):
        rows.extend([cell.strip() for cell in cells] for cells in reader)
    return [cells for cells in rows if any(cells)] or [[""]]


def _first_row(lines: list[str], file: TextFile, is_lists: bool) -> int:
    """The index of a recognised header, or else of the first line that is no comment."""

    def split(numbers: list[int]) -> list[list[str]]:
        """Some lines, split at the separator of the first."""
        some = [_uncommented(lines[n]) for n in numbers]
        return _rows(some, _delimiter(some[0], file.options), file.options)

    filled = [n for n, line in enumerate(lines) if line.strip(DELIMITERS)]
    rows = [n for n in filled if not COMMENT.match(lines[n])][:MAX_TITLE_ROWS]
    # `#word` is a comment too, unless it is as wide as the rows below: then it is an id or a name.
    while rows and lines[rows[0]][0] in "#%":
        if not is_lists and len({len(cells) for cells in split([rows[-1], rows[0]])}) == 1:
            break
        rows.pop(0)
    if not rows:
        raise SignaError(f"{file.name} is empty.")
    # The last comment may name the columns.
    for n in [rows[0], *[n for n in filled if n < rows[0]][-1:], *rows[1:]]:
        cells, *below = split([n, *(m for m in rows if m > n)])
        fits = any(len(row) == len(cells) for row in below) and not any(map(is_number, cells[:2]))
        if file.is_header(cells) and (fits or len(rows) == 1) and (cells[1:] or n == rows[0]):
            above = split([n, *(m for m in rows if m < n)])[1:]
            if any(len(row) == len(cells) and sum(map(bool, row)) > 1 for row in above):
                raise SignaError(
                    f"Line {n + 1} of {file.name} looks like the header, but there are rows above "
                    "it. Delete them, or put the header first."
                )
            return n
    return rows[0]


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*[#%]+\s+", "", line)


def _has_header(
    first: list[str], rest: list[list[str]], file: TextFile, is_lists: bool
) -> bool | None:
    """None if the first row has two readings, and no flag chooses one."""
    told, is_edges = file.options.header, file.role == "edges"
    # The flag covers all files, so a node table, whose header is usually plain, takes it last.
    if is_edges and told is not None:
        return told
    if file.is_header(first) or (len(first) > 1 and not first[0]):
        return True
    if is_lists and len(first) != 2:
        return False
    if any(map(is_number, first)):
        is_doubtful = _may_be_numbered_header(first, rest, is_edges)
        is_row = not is_doubtful or (not is_number(first[0]) and file.is_node(first[0]))
        return False if is_row else told
    for n, top in enumerate(first):
        if top not in MISSING and sort_of(row[n] for row in rest if row[n:]) in NUMERIC:
            return True
    if file.is_node(first[0]):
        return False
    if told is not None:
        return told
    seen = {cell for row in rest for cell in row}
    # Ids that differ only in their digits, as `u17` and `u4` do, are of one family.
    families = {re.sub(r"\d+", "0", cell) for cell in seen}
    if seen & set(first) or re.sub(r"\d+", "0", first[0]) in families:
        return False
    is_unlike = len(rest) > 2 and all("0" in f for f in families) and "".join(first).isalpha()
    is_numbered = bool(names.edge_ends(first)) and len(names.words(first[0])) > 1
    return is_unlike or is_numbered or any(map(names.is_heading, first)) or None


def _may_be_numbered_header(first: list[str], rest: list[list[str]], is_edges: bool) -> bool:
    """`name,2019,2020`, or the `0,1,2` that pandas writes above columns without names."""
    ids_are_numbers = all(is_number(row[0]) for row in rest)
    if first[0] == "0" and counts_up(first):
        is_table = all(len(row) == len(first) for row in rest)
        return not ids_are_numbers or (is_table and len(first) > (3 if is_edges else 2))
    are_years = len(first) > 2 and counts_up(first[1:])
    return bool(rest) and not (is_edges or is_number(first[0])) and (ids_are_numbers or are_years)


def _decimal_mark(rows: list[list[str]], delimiter: str, file: TextFile) -> str:
    """A comma, if a column of numbers has one. `1,200` and `1.200` could also be thousands."""
    if file.options.decimal or file.options.thousands in (".", ","):
        return file.options.decimal or ("," if file.options.thousands == "." else ".")
    columns = [cells for cells in zip(*rows, strict=True) if sort_of(cells) in NUMERIC]
    for mark in "." if delimiter == "," else ",.":
        marked = [cell for cells in columns for cell in cells if mark in cell]
        # A program that writes 950 without decimals would write 1.2, not 1.200.
        has_kept_zeros = any(
            any(map(str.isdecimal, cells)) and any(mark in c and c[-1] == "0" for c in cells)
            for cells in columns
        )
        is_unusual = has_kept_zeros or mark != ("," if delimiter == ";" else ".")
        if marked and is_unusual and all(is_grouped(cell, mark) for cell in marked):
            raise question(
                f"In {file.name}, {marked[0]} could have a decimal mark or a thousands separator.",
                {
                    flag("decimal", mark): "if it has decimals",
                    flag("thousands", mark): f"if it is {marked[0].replace(mark, '')}",
                },
            )
        if marked:
            return mark
    return "."
