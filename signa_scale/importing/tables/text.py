"""Text files, copied to the one plain form that DuckDB's strict reader is sure to read right."""

import gzip
import itertools
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions
from signa_scale.importing.tables.dialect import Dialect, sniff

MAX_LINE = 2_000_000
BLOCK = 1 << 20


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file with any line ends as `\\n`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise SignaError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Name its encoding, as "
            "in --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SignaError(f"{path} is not a complete gzip file: {error}") from error


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines, a bounded number of characters at a time."""
    with open_text(path, encoding) as file:
        while block := file.read(BLOCK):
            rest = file.readline(MAX_LINE)
            if len(block) - block.rfind("\n") + len(rest) > MAX_LINE:
                raise SignaError(f"{path} has a line of over {MAX_LINE:,} characters, the limit.")
            if "\0" in block:
                raise SignaError(f"{path} has NUL bytes: it is binary, or needs --encoding utf-16.")
            block += rest
            yield block if block.endswith("\n") else f"{block}\n"


def _tidy(block: str, delimiter: str) -> str:
    """Empty the lines that hold no data, so that every line keeps its number."""
    if delimiter in " \t" and "#" in block:
        block = re.sub(r"(?m)^[ \t]*#([ \t#].*)?$", "", block)
    if delimiter == " ":
        block = block.replace("\t", " ")
        while "  " in block:
            block = block.replace("  ", " ")
        return block.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
    # Anchored on the line break, the search runs at the speed of a plain scan.
    return re.sub(rf"\n[ \t{re.escape(delimiter)}]+(?=\n)", "\n", f"\n{block}")[1:]


def write_plain_copy(path: Path, copy: Path, is_edges: bool, options: TableOptions) -> Dialect:
    """Write the data rows of `path` to `copy`, as UTF-8, each on its original line number."""
    require_space(copy, path.stat().st_size, f"Reading {path.name}")
    blocks = _blocks(path, options.encoding)
    head = next(blocks, "").removeprefix("\ufeff")
    head += next(blocks, "")
    sample_end = head.find("\n", max(BLOCK // 16, 100 * len(head) // max(head.count("\n"), 1)))
    dialect = sniff(head[:sample_end] if sample_end > 0 else head, str(path), is_edges, options)
    skipped = dialect.lines_before_data
    head = "\n" * skipped + "".join(head.split("\n", skipped)[skipped:])
    spaces, may_be_padded = set(" \t\u00a0") - {dialect.delimiter}, False
    with copy.open("w", encoding="utf-8", newline="") as file:
        for block in itertools.chain([head], blocks):
            file.write(_tidy(block, dialect.delimiter))
            may_be_padded = may_be_padded or any(space in block for space in spaces)
    return dialect._replace(may_be_padded=may_be_padded)
