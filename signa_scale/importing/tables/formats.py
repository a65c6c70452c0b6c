"""Opening a file, a folder of parts or a data frame as a `Table`."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset

from signa_scale.errors import SignaError
from signa_scale.importing.files import WORKBOOKS, data_files, format_of
from signa_scale.importing.readers.json_map import json_as_parquet
from signa_scale.importing.readers.workbooks import sheet_as_csv
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.dialect import TextFile
from signa_scale.importing.tables.table import Table, stack
from signa_scale.importing.tables.text import PlainCopy

MAX_COLUMNS = 10_000
# Files of typed columns, by their first bytes.
ARROW_FORMATS = {b"PAR1": "parquet", b"ARRO": "ipc"}


def open_table(database: Database, source: Any, file: TextFile) -> Table:
    name, role, options, _ = file
    converted, suffix = database.scratch / database.new_name(), format_of(source)
    with database.reading(name):
        if not isinstance(source, Path):
            return _typed(database, file, database.connection.from_arrow(_as_arrow(source, role)))
        files = [f for f in data_files(source) if f.stat().st_size] if source.is_dir() else [source]
        if not files:
            raise SignaError(f"{source} has no files with data.")
        if arrow_format := _arrow_format(files[0]):
            return _typed(database, file, _read_typed(database, source, files, arrow_format))
        if source.is_dir():
            return _one_table([open_table(database, f, file._replace(name=str(f))) for f in files])
        if suffix == ".json" and role in ("nodes", "features"):
            as_parquet = json_as_parquet(source, converted, options.encoding)
            return open_table(database, as_parquet, file._replace(role="json"))
        if suffix in (".json", ".jsonl", ".ndjson"):
            raise SignaError(
                f"{source}: JSON is read only as a map of features. Save it as CSV or Parquet."
            )
        if suffix in WORKBOOKS:
            name, source = sheet_as_csv(source, converted, role, options.sheet), converted
            options = replace(options, delimiter=",", quotes=True, encoding="utf-8")
        if suffix == ".adjlist":
            options = replace(options, layout=options.layout or "lists")
        file = file._replace(name=name, options=options)
        database.copies.append(copy := PlainCopy(source, converted.with_suffix(".csv"), file))
        columns, heading = _checked(copy.dialect.columns, file), f"Read {name}: {copy.describe()}"
        relation = copy.read(database.connection)
        return Table(database, name, role, relation, columns, heading, copy.locate, copy.dialect)


def _one_table(parts: list[Table]) -> Table:
    """A part without a header has that of the first."""
    first = parts[0].columns
    headers = [part.columns if part.has_names else first for part in parts]
    for part, header in zip(parts, headers, strict=True):
        if len(part.columns) != len(first) or sorted(header) != sorted(first):
            raise SignaError(
                f"{part.name} has other columns than {parts[0].name}, so they are not parts of one "
                "table. Name the files one by one."
            )
    return stack(parts, headers)


def _arrow_format(file: Path) -> str | None:
    with file.open("rb") as content:
        found = ARROW_FORMATS.get(content.read(4))
    is_text = format_of(file) in (".csv", ".tsv", ".txt")
    return "parquet" if format_of(file) == ".parquet" else None if is_text else found


def _as_arrow(frame: Any, role: str) -> Any:
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    if not frame.columns.is_unique:
        raise SignaError("A data frame has two columns of one name. Rename one.")
    if role == "edges" and len(frame.columns) > 1 and not any(frame.index.names):
        # What is left of the row numbers after filtering says nothing about an edge.
        return pa.Table.from_pandas(frame, preserve_index=False)
    # A pandas index may hold the ids. Arrow drops a plain range unless it is told not to.
    return pa.Table.from_pandas(frame, preserve_index=True if frame.index.name else None)


def _read_typed(database: Database, source: Path, files: list[Path], arrow_format: str) -> Any:
    # Folders such as split=train hold a column, but only below the folder that was named.
    is_partitioned = any("=" in str(file.relative_to(source).parent) for file in files)
    if is_partitioned or arrow_format != "parquet":
        partitioning = "hive" if is_partitioned else None
        parts = pyarrow.dataset.dataset(source, format=arrow_format, partitioning=partitioning)
        return database.connection.from_arrow(parts)
    patterns = [glob.escape(str(file.absolute())) for file in files]
    return database.connection.read_parquet(patterns, hive_partitioning=False, union_by_name=True)


def _typed(database: Database, file: TextFile, relation: Any) -> Table:
    def locate(place: int) -> str:
        return f"Row {place + 1} of {file.name}"

    columns = _checked([column.strip() for column in relation.columns], file)
    return Table(database, file.name, file.role, relation, columns, f"Read {file.name}", locate)


def _checked(columns: Sequence[str], file: TextFile) -> Sequence[str]:
    if len(columns) > MAX_COLUMNS:
        raise SignaError(
            f"{file.name} has {len(columns):,} columns; the limit is {MAX_COLUMNS:,}. Give wide "
            "features as a vector column or as node,feature,value rows, and a matrix as .mtx."
        )
    seen = set()
    for column in filter(None, columns):
        if column.lower() in seen and file.role != "edges":
            raise SignaError(f"{file.name} has two columns named {column}. Rename one.")
        seen.add(column.lower())
    return columns
