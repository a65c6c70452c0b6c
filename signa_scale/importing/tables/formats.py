"""Opening a file, a folder of parts or a data frame as a `Table`."""

import csv
import glob
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from signa_scale.errors import SignaError
from signa_scale.importing.files import WORKBOOKS, data_files, format_of
from signa_scale.importing.options import TableOptions
from signa_scale.importing.readers.json_map import json_as_parquet
from signa_scale.importing.readers.workbooks import sheet_as_csv
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.dialect import COLONS, Dialect, TextFile
from signa_scale.importing.tables.table import Stack, Table, not_a_number, read_errors
from signa_scale.importing.tables.text import MAX_LINE, write_plain_copy
from signa_scale.importing.values import MISSING

MAX_COLUMNS = 10_000
# Files of typed columns, by their first bytes.
ARROW_FORMATS = {b"PAR1": "parquet", b"ARRO": "ipc"}


def open_table(
    database: Database,
    source: Any,
    role: str,
    options: TableOptions,
    is_node: Callable[[str], bool],
) -> Table:
    name = str(source) if isinstance(source, Path) else f"the {role} table"
    copy, suffix = database.scratch / database.new_name(), format_of(source)
    with read_errors(name):
        if not isinstance(source, Path):
            return _typed(database, name, role, database.connection.from_arrow(_as_arrow(source)))
        files = [f for f in data_files(source) if f.stat().st_size] if source.is_dir() else [source]
        if not files:
            raise SignaError(f"{source} has no files with data.")
        if arrow_format := _arrow_format(files[0]):
            return _typed(database, name, role, _read_typed(database, source, files, arrow_format))
        if source.is_dir():
            return _stack_parts([open_table(database, f, role, options, is_node) for f in files])
        if suffix == ".json" and role in ("nodes", "features"):
            json_as_parquet(source, copy, options.encoding)
            return _typed(database, name, "json", _read_typed(database, copy, [copy], "parquet"))
        if suffix in (".json", ".jsonl", ".ndjson"):
            raise SignaError(
                f"{source}: JSON is read only as a map of features. Save it as CSV or Parquet."
            )
        if suffix in WORKBOOKS:
            name, source = sheet_as_csv(source, copy, role, options.sheet), copy
            options = replace(options, delimiter=",", quotes=True, encoding="utf-8")
        if suffix == ".adjlist":
            options = replace(options, layout=options.layout or "lists")
        return TextTable(database, source, TextFile(name, role, options, is_node))


def _stack_parts(parts: list[Table]) -> Table:
    """A part without a header has that of the first."""
    first = parts[0].columns
    headers = [part.columns if part.has_names else first for part in parts]
    for part, header in zip(parts, headers, strict=True):
        if len(part.columns) != len(first) or sorted(header) != sorted(first):
            raise SignaError(
                f"{part.name} has other columns than {parts[0].name}, so they are not parts of one "
                "table. Name the files one by one."
            )
    return Stack(parts, headers) if len(parts) > 1 else parts[0]


def _arrow_format(file: Path) -> str | None:
    with file.open("rb") as content:
        found = ARROW_FORMATS.get(content.read(4))
    is_text = format_of(file) in (".csv", ".tsv", ".txt")
    return "parquet" if format_of(file) == ".parquet" else None if is_text else found


def _as_arrow(frame: Any) -> Any:
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    if not frame.columns.is_unique:
        raise SignaError("A data frame has two columns of one name. Rename one.")
    # A pandas index may hold the ids. Arrow drops a plain range unless it is told not to.
    return pa.Table.from_pandas(frame, preserve_index=True if frame.index.name else None)


def _read_typed(database: Database, source: Path, files: list[Path], arrow_format: str) -> Any:
    # Folders such as split=train hold a column, but only below the folder that was named.
    is_partitioned = any("=" in str(file.relative_to(source).parent) for file in files)
    if is_partitioned or arrow_format != "parquet":
        import pyarrow.dataset

        partitioning = "hive" if is_partitioned else None
        parts = pyarrow.dataset.dataset(source, format=arrow_format, partitioning=partitioning)
        return database.connection.from_arrow(parts)
    patterns = [glob.escape(str(file.absolute())) for file in files]
    return database.connection.read_parquet(patterns, hive_partitioning=False, union_by_name=True)


def _typed(database: Database, name: str, role: str, relation: Any) -> Table:
    columns = [column.strip() for column in relation.columns]
    _check_columns(name, role, columns)
    return Table(database, name, role, relation, columns)


def _check_columns(name: str, role: str, columns: list[str]) -> None:
    if len(columns) > MAX_COLUMNS:
        raise SignaError(
            f"{name} has {len(columns):,} columns; the limit is {MAX_COLUMNS:,}. Give wide "
            "features as a vector column or as node,feature,value rows, and a matrix as .mtx."
        )
    seen = set()
    for column in filter(None, columns if role != "edges" else ()):
        if column.lower() in seen:
            raise SignaError(f"{name} has two columns named {column}. Rename one.")
        seen.add(column.lower())


class TextTable(Table):
    """A text file, read strictly, with every cell as text."""

    dialect: Dialect

    def __init__(self, database: Database, path: Path, file: TextFile) -> None:
        self._copy = database.scratch / f"{database.new_name()}.csv"
        self.dialect = write_plain_copy(path, self._copy, file)
        self.database = database
        self._quote = "" if file.options.quotes is False else '"'
        _check_columns(file.name, file.role, self.dialect.columns)
        super().__init__(database, file.name, file.role, self._read(()), self.dialect.columns)

    def _read(self, numbers: Collection[int]) -> Any:
        every = range(len(self.dialect.columns))
        spellings = (f"{a}{word}{b}" for word in MISSING for a in ("", " ") for b in ("", " "))
        missing = [spelling for spelling in spellings if self.dialect.delimiter not in spelling]
        relation = self.database.connection.read_csv(
            glob.escape(str(self._copy)),
            columns={f"c{n}": "DOUBLE" if n in numbers else "VARCHAR" for n in every},
            sep=self.dialect.delimiter,
            decimal=self.dialect.decimal,
            quotechar=self._quote,
            escapechar=self._quote,
            header=False,
            auto_detect=False,
            strict_mode=True,
            hive_partitioning=False,
            max_line_size=4 * MAX_LINE,
            na_values=missing if numbers else [""],
        )
        # In a file of one column, the reader takes a blank line for a row.
        return relation.filter("c0 IS NOT NULL") if len(every) == 1 else relation

    def with_numbers(self, numbers: Collection[int]) -> str:
        """The text reader parses them, which is far cheaper than a cast."""
        if self.options.thousands or not numbers:
            return super().with_numbers(numbers)
        self._read(set(numbers)).create_view(view := self.database.new_name())
        return view

    def _first_rows(self) -> Sequence[Sequence[str]]:
        return list(zip(*self.dialect.sample, strict=True)) or [()] * len(self.columns)

    def explain(self, complaint: str) -> str | None:
        if f"/{self._copy.name}" not in complaint:
            return None
        line = re.search(r"CSV Error on Line: (\d+)", complaint)
        where = f"Line {int(line[1])} of {self.name}" if line else self.name
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", complaint):
            comparison = "more" if int(found[2]) > int(found[1]) else "fewer"
            lists = {
                "edges": " If it is an adjacency list, pass --layout lists.",
                "labels": " If a row lists several labels, pass --multilabel.",
            }
            return (
                f"{where} has {comparison} cells than the {found[1]} that its first row has. Mend "
                "or delete the row, and quote cells that hold the separator."
            ) + ("" if self.dialect.has_header else lists.get(self.role, ""))
        if found := re.search(r'column "c(\d+)"\. Could not convert string "(.*)"', complaint):
            return not_a_number(where, self.columns[int(found[1])], found[2])
        if "unterminated quote" in complaint:
            return (
                f"{where} has a quotation mark that is not closed, or text after a closing one. "
                "Mend it, or pass --no-quotes if the marks are plain text."
            )
        return None

    def locate(self, place: int) -> str:
        with self._copy.open(encoding="utf-8", newline="") as file:
            quoting: Any = csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE
            reader = csv.reader(file, delimiter=self.dialect.delimiter, quoting=quoting)
            lines = (reader.line_num for cells in reader if cells)
            with suppress(csv.Error, StopIteration):
                return f"Line {next(itertools.islice(lines, place, None))} of {self.name}"
        return super().locate(place)

    def headings(self) -> list[str]:
        mark = self.dialect.delimiter
        shown = {" ": "white space", "\t": "tabs", COLONS: "'::'"}.get(mark, repr(mark))
        header = "a header" if self.dialect.has_header else "no header"
        decimal = ", decimal commas" if self.dialect.decimal == "," else ""
        start = self.dialect.lines_before_data + 1
        return [f"Read {self.name}: split at {shown}{decimal}, {header}, data from line {start}"]
