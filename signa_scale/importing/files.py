"""Opening the user's files: their format by name, their compression, and their text."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from signa_scale.errors import SignaError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def _open_zstd(path: Path) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.input_stream(str(path), compression="zstd"))


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
}


def format_of(source: Any) -> str:
    """The suffix that gives a file's format: `.csv` for `a.CSV.gz`. Empty for any other source."""
    if not isinstance(source, Path):
        return ""
    is_packed = source.suffix.lower() in OPENERS
    return Path(source.stem if is_packed else source.name).suffix.lower()


def data_files(folder: Path) -> list[Path]:
    """Spark and its kin keep bookkeeping and unfinished parts under names that start with _ or ."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return sorted(f for f in files if all(p[0] not in "_." for p in f.relative_to(folder).parts))


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    opener = OPENERS.get(path.suffix.lower())
    try:
        with opener(path) if opener else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if opener is None or getattr(error, "errno", None):
            raise
        raise SignaError(f"{path} is not a complete {path.suffix} file: {error}") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file with any line ends as `\\n`. A byte-order mark outranks `encoding`."""
    try:
        with open_bytes(path) as file:
            if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                encoding = "utf-32" if "32" in encoding else "utf-16"
            with io.TextIOWrapper(file, encoding) as text:
                yield text
    except UnicodeError as error:
        raise SignaError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Name its encoding, as "
            "in --encoding cp1252, or save it as UTF-8."
        ) from error
