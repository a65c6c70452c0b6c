"""Text files, copied to the one plain form that DuckDB's strict reader is sure to read right."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.importing.files import open_text
from signa_scale.importing.options import question
from signa_scale.importing.tables.dialect import ATTRIBUTES, COLONS, Dialect, TextFile, fold, sniff

MAX_LINE = 2_000_000
BLOCK = 1 << 20


def write_plain_copy(path: Path, copy: Path, file: TextFile) -> Dialect:
    """Write the data rows of `path` to `copy`, as UTF-8, each on its original line number."""
    require_space(copy, path.stat().st_size, f"Reading {path.name}")
    blocks = _blocks(path, file.options.encoding)
    head = next(blocks, "") + next(blocks, "")
    sample_end = head.find("\n", max(BLOCK // 16, 100 * len(head) // max(head.count("\n"), 1)))
    dialect = sniff(head[:sample_end] if sample_end > 0 else head, file)
    skipped = dialect.lines_before_data
    head = "\n" * skipped + "".join(head.split("\n", skipped)[skipped:])
    tidied: Iterable[str] = (_tidy(b, dialect, file) for b in itertools.chain([head], blocks))
    if file.options.quotes is None:
        tidied = _refuse_stray_quotes(tidied, dialect, file.name)
    spaces, may_be_padded = set(" \t\u00a0") - {dialect.delimiter}, False
    with copy.open("w", encoding="utf-8", newline="") as out:
        for block in tidied:
            out.write(block)
            may_be_padded = may_be_padded or any(space in block for space in spaces)
    return dialect._replace(may_be_padded=may_be_padded)


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines, a bounded number of characters at a time, with accents composed."""
    with open_text(path, encoding) as file:
        while block := file.read(BLOCK):
            rest = file.readline(MAX_LINE)
            if len(block) - block.rfind("\n") + len(rest) > MAX_LINE:
                raise SignaError(f"{path} has a line of over {MAX_LINE:,} characters, the limit.")
            if "\0" in block:
                raise SignaError(f"{path} has NUL bytes: it is binary, or needs --encoding utf-16.")
            # Files that were joined end to end keep their byte-order marks.
            block = unicodedata.normalize("NFC", block + rest).replace("\ufeff", "")
            block = re.sub(r"(?m)^```\w*$", "", block) if "`" in block else block
            yield block if block.endswith("\n") else f"{block}\n"


def _tidy(block: str, dialect: Dialect, file: TextFile) -> str:
    """Empty the lines that hold no data, so that every line keeps its number."""
    mark, width = dialect.delimiter, len(dialect.columns)
    if mark in " \t" and "#" in block:
        block = re.sub(r"(?m)^[ \t]*#([ \t#].*)?$", "", block)
    if file.role == "edges" and "{" in block:
        block = ATTRIBUTES.sub("{}", block)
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
    if dialect.is_folded:
        rows = (line.replace('"', "").split(mark) for line in block.split("\n"))
        return "\n".join(mark.join(fold(cells)) if any(cells) else "" for cells in rows)
    # Editors strip the tabs before a row's empty last cells.
    is_short = mark == "\t" and block.count(mark) < (width - 1) * block.count("\n")
    if is_short and dialect.has_header and '"' not in block:
        lines = block.split("\n")
        return "\n".join(line and line + mark * (width - 1 - line.count(mark)) for line in lines)
    return block


def _refuse_stray_quotes(blocks: Iterable[str], dialect: Dialect, name: str) -> Iterator[str]:
    """A quoted cell may span lines; but if those lines are whole rows, it would swallow them."""
    mark, marks_in_row = dialect.delimiter, len(dialect.columns) - 1
    lines_before, opened = 0, None
    for block in blocks:
        for number, line in enumerate(block.split("\n") if '"' in block else (), lines_before + 1):
            if line.count('"') % 2 == 0:
                continue
            is_whole_row = re.sub(r'"[^"]*"', "", line).count(mark) == marks_in_row
            if opened is None:
                opened = (number, is_whole_row) if f'{mark}"' in mark + line else None
            elif opened[1] and is_whole_row:
                raise question(
                    f"Line {opened[0]} of {name} has a quotation mark that only line {number} "
                    "closes, though both look like whole rows.",
                    {"--no-quotes": "if the marks are plain text", "--quotes": "if it is one cell"},
                )
            else:
                opened = None
        # NumPy counts several times faster than `str.count`, and every block is counted.
        lines_before += int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
        yield block
