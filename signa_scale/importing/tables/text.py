"""Text files, copied to the one plain form that DuckDB's strict reader is sure to read right."""

import csv
import glob
import itertools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.importing.files import open_text
from signa_scale.importing.options import question
from signa_scale.importing.tables.dialect import COLONS, TextFile, sniff
from signa_scale.importing.values import JOINER

MAX_LINE = 2_000_000
BLOCK = 1 << 20
MIN_SAMPLE_LINES = 100
SPACES = " \t\u00a0"


class PlainCopy:
    """The data rows of `original` as UTF-8 in `path`, each on its original line number."""

    def __init__(self, original: Path, path: Path, file: TextFile) -> None:
        require_space(path, original.stat().st_size, f"Reading {original.name}")
        self.path, self._file = path, file
        self._quote = "" if file.options.quotes is False else '"'
        blocks = _blocks(original, file)
        head = next(blocks, "") + next(blocks, "")
        num_lines = max(MIN_SAMPLE_LINES, head.count("\n", 0, BLOCK // 16))
        self.dialect = sniff(head.split("\n", num_lines)[:num_lines], file)
        skipped = self.dialect.lines_before_data
        head = "\n" * skipped + head.split("\n", skipped)[-1]
        self._is_padded = has_quotes = False
        with path.open("w", encoding="utf-8", newline="") as out:
            for block in map(self._tidy, itertools.chain([head], blocks)):
                out.write(block)
                self._is_padded = self._is_padded or self._has_padding(block)
                has_quotes = has_quotes or '"' in block
        if has_quotes and file.options.quotes is None:
            self._refuse_stray_quotes()

    def _tidy(self, block: str) -> str:
        """Empty the lines that hold no data, so that every line keeps its number."""
        mark = self.dialect.delimiter
        if mark in " \t" and "#" in block:
            block = re.sub(r"(?m)^[ \t]*#([ \t#].*)?$", "", block)
        if mark == COLONS:
            block = block.replace("::", COLONS)
        if mark == " ":
            block = block.replace("\t", " ")
            while "  " in block:
                block = block.replace("  ", " ")
            block = block.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
        else:
            # Anchored on the line break, the search runs at the speed of a plain scan.
            block = re.sub(rf"\n[ \t{re.escape(mark)}]+(?=\n)", "\n", f"\n{block}")[1:]
        if self.dialect.is_folded:
            return "\n".join(line and _fold(line, mark) for line in block.split("\n"))
        return block

    def _has_padding(self, block: str) -> bool:
        """Trimming cells is slow, so it is kept to the files that need it."""
        mark = self.dialect.delimiter
        spaces = [space for space in SPACES if space != mark and space in block]
        pairs = itertools.product(spaces, (mark, "\n", '"'))
        return any(a + b in block or b + a in block or block[0] == a for a, b in pairs)

    def _refuse_stray_quotes(self) -> None:
        """A quoted cell may span lines; but if those are whole rows, it would swallow them."""
        mark, opened = self.dialect.delimiter, None
        with self.path.open(encoding="utf-8") as lines:
            unbalanced = ((n, line) for n, line in enumerate(lines, 1) if line.count('"') % 2)
            for number, line in unbalanced:
                is_row = re.sub(r'"[^"]*"', "", line).count(mark) == len(self.dialect.columns) - 1
                if opened and opened[1] and is_row:
                    raise question(
                        f"Line {opened[0]} of {self._file.name} has a quotation mark that only "
                        f"line {number} closes, though both look like whole rows.",
                        {"--no-quotes": "if the marks are plain text", "--quotes": "for one cell"},
                    )
                opened = (number, is_row) if not opened and f'{mark}"' in mark + line else None

    def read(self, connection: Any) -> Any:
        """A DuckDB relation with every cell as text. Nothing is left for DuckDB to guess."""
        columns = [f"c{n}" for n in range(len(self.dialect.columns))]
        relation = connection.read_csv(
            glob.escape(str(self.path)),
            columns=dict.fromkeys(columns, "VARCHAR"),
            sep=self.dialect.delimiter,
            quotechar=self._quote,
            escapechar=self._quote,
            header=False,
            auto_detect=False,
            strict_mode=True,
            hive_partitioning=False,
            max_line_size=4 * MAX_LINE,
            # Threads share a file by the buffer, and the default is 16 times the longest line.
            buffer_size=8 * MAX_LINE,
        )
        # In a file of one column, the reader takes a blank line for a row.
        relation = relation.filter("c0 IS NOT NULL") if len(columns) == 1 else relation
        trimmed = ", ".join(f"trim({column}, '{SPACES}')" for column in columns)
        return relation.project(trimmed) if self._is_padded else relation

    def locate(self, place: int) -> str:
        """The line of the row at `place`, counted from 0."""
        quoting: Any = csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE
        with self.path.open(encoding="utf-8", newline="") as file, suppress(csv.Error):
            reader = csv.reader(file, delimiter=self.dialect.delimiter, quoting=quoting)
            for _ in itertools.islice(filter(None, reader), place, None):
                return f"Line {reader.line_num} of {self._file.name}"
        return f"Row {place + 1} of {self._file.name}"

    def explain(self, complaint: str) -> str:
        """DuckDB's complaint about the copy, in the user's terms."""
        line = re.search(r"CSV Error on Line: (\d+)", complaint)
        where = f"Line {line[1]} of {self._file.name}" if line else self._file.name
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", complaint):
            may_be_lists = self._file.role == "edges" and not self.dialect.has_header
            return (
                f"{where} has {'more' if int(found[2]) > int(found[1]) else 'fewer'} cells than "
                f"the {found[1]} of its first row ({self.describe()}). Mend or delete the row, "
                "quote cells that hold the separator, delete a title, or pass --delimiter."
            ) + (" If it is an adjacency list, pass --layout lists." if may_be_lists else "")
        if "unterminated quote" in complaint:
            return (
                f"{where} has a quotation mark that is not closed, or text after a closing one. "
                "Mend it, or pass --no-quotes if the marks are plain text."
            )
        return f"Cannot read {where}: {complaint.splitlines()[0]}"

    def describe(self) -> str:
        mark, start = self.dialect.delimiter, self.dialect.lines_before_data + 1
        shown = {" ": "white space", "\t": "tabs", COLONS: "'::'"}.get(mark, repr(mark))
        header = "a header" if self.dialect.has_header else "no header"
        decimal = ", decimal commas" if self.dialect.decimal == "," else ""
        return f"split at {shown}{decimal}, {header}, data from line {start}"


def _blocks(path: Path, file: TextFile) -> Iterator[str]:
    """Whole lines, a bounded number of characters at a time, with accents composed."""
    with open_text(path, file.options.encoding) as text:
        while block := text.read(BLOCK):
            rest = text.readline(MAX_LINE)
            if len(block) - block.rfind("\n") + len(rest) > MAX_LINE:
                raise SignaError(f"{path} has a line of over {MAX_LINE:,} characters, the limit.")
            if "\0" in block:
                raise SignaError(f"{path} has NUL bytes: it is binary, or needs --encoding utf-16.")
            # Files that were joined end to end keep their byte-order marks.
            block = unicodedata.normalize("NFC", block + rest).replace("\ufeff", "")
            block = re.sub(r"(?m)^```\w*$", "", block) if "`" in block else block
            if file.role == "edges" and "{" in block:
                # What networkx writes after an edge's ends: {'weight': 0.5}.
                block = re.sub(r"(?m)\{'.*\}$", "{}", block)
            yield block if block.endswith("\n") else f"{block}\n"


def _fold(line: str, mark: str) -> str:
    """A row as two cells: its first, and the list of the others."""
    first, *others = line.replace('"', "").split(mark)
    return first.removesuffix(":") + mark + JOINER.join(filter(None, others))
