"""Writing results with the user's ids, a chunk at a time, as Parquet, CSV or word2vec text."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.space import require_space
from signa_scale.progress import say, track_rows
from signa_scale.store import word2vec
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.store.ownership import check_id_list, is_id_list

TABLE_SUFFIXES = (".parquet", ".csv")
EMBEDDING_SUFFIXES = (".npy", *TABLE_SUFFIXES, word2vec.SUFFIX)
# Text that a spreadsheet would run. `@name`, `-5` and `+4930` call nothing, and stay as they are.
FORMULA = r"^\s*(=|[-+@].*[(|!])"
BYTES_PER_CSV_VALUE = 12
ID_COLUMNS = ("id", "kind")
CSV_PARSING = pyarrow.csv.ParseOptions(newlines_in_values=True)


def write_table(path: Path, pieces: Iterable[dict[str, Any]]) -> None:
    """Each piece maps column names to arrays."""
    with atomic(path) as partial:
        _write_pieces(partial, pieces, path)


def _write_pieces(partial: Path, pieces: Iterable[dict[str, Any]], path: Path) -> None:
    is_csv = path.suffix.lower() == ".csv"
    tables: Iterator[Any] = (pa.table(piece) for piece in pieces)
    tables = _as_text(tables, path) if is_csv else tables
    first = next(tables)
    with partial.open("wb") as file:
        if is_csv:
            writer = pyarrow.csv.CSVWriter(file, first.schema)
        else:
            # Embeddings neither repeat nor compress, and trying triples the time.
            options = {"use_dictionary": False, "compression": None, "write_statistics": ["id"]}
            writer = pyarrow.parquet.ParquetWriter(file, first.schema, **options)
        with writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)


def _as_text(tables: Iterable[Any], path: Path) -> Iterator[Any]:
    escaped = 0
    for table in tables:
        for number, field in enumerate(table.schema):
            if field.type == pa.string():
                cells = table[number]
                is_formula = pc.match_substring_regex(cells, FORMULA)
                escaped += pc.sum(is_formula, min_count=0).as_py()
                safe = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
                table = table.set_column(number, field, safe)
        yield table
    if escaped:
        say(
            f"{escaped:,} cells of {path} would run as spreadsheet formulas, so an apostrophe was "
            "put before them. Parquet keeps them unchanged."
        )


def read_id_columns(path: Path) -> Any:
    """The `id` and `kind` columns of a table that `write_table` wrote, as an Arrow table."""
    if path.suffix.lower() == word2vec.SUFFIX:
        return word2vec.read_words(path)
    if path.suffix.lower() != ".csv":
        names = [name for name in ID_COLUMNS if name in pyarrow.parquet.read_schema(path).names]
        return pyarrow.parquet.read_table(path, columns=names)
    with path.open("rb") as file:
        header, has_text_ids = file.readline(), file.read(1) == b'"'
    # We quote text and never numbers, which tells the id "007" from the id 7.
    types = {"id": pa.string() if has_text_ids else pa.int64(), "kind": pa.string()}
    names = [name for name in ID_COLUMNS if f'"{name}"'.encode() in header]
    options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=names)
    table = pyarrow.csv.read_csv(path, parse_options=CSV_PARSING, convert_options=options)
    if not has_text_ids:
        return table
    unescaped = pc.replace_substring_regex(table["id"], f"^'({FORMULA[1:]})", r"\1")
    return table.set_column(0, "id", unescaped)


def read_values(path: Path) -> Array:
    """The other columns of an exported table."""
    if path.suffix.lower() == word2vec.SUFFIX:
        return word2vec.read_vectors(path)
    is_csv = path.suffix.lower() == ".csv"
    table = (
        pyarrow.csv.read_csv(path, parse_options=CSV_PARSING)
        if is_csv
        else pyarrow.parquet.read_table(path)
    )
    columns = [table[name].to_numpy() for name in table.column_names if name not in ID_COLUMNS]
    return np.stack(columns, axis=1, dtype=np.float32)


def export_embeddings(embeddings: Array, graph: Graph, path: Path) -> None:
    """A table with `id` first, then one column for each dimension."""
    if path.suffix.lower() == word2vec.SUFFIX:
        word2vec.write_word2vec(embeddings, graph, path)
        return
    value_size = BYTES_PER_CSV_VALUE if path.suffix.lower() == ".csv" else 4
    require_space(path, value_size * embeddings.size, f"Writing {path.name}")
    ids = NodeIds(graph)

    def piece(rows: slice) -> dict[str, Any]:
        columns = np.ascontiguousarray(embeddings[rows].T, np.float32)
        values = {f"e{number}": column for number, column in enumerate(columns)}
        return ids.columns(np.arange(rows.start, rows.stop)) | values

    write_table(
        path, map(piece, track_rows("Exporting", row_chunks(*embeddings.shape), len(embeddings)))
    )


@contextmanager
def ids_beside(
    matrix: Path, graph: Graph, overwrite: bool, inputs: Iterable[Path]
) -> Iterator[None]:
    """While `x.npy` is written, list its rows' ids in `x.ids.csv`, unless they are 0 to N - 1."""
    ids, path = NodeIds(graph), matrix.with_suffix(".ids.csv")
    has_ids = ids.text is not None or bool(graph.schema.kinds)
    is_stale = not has_ids and is_id_list(path)
    if has_ids or is_stale:
        check_id_list(path, overwrite, inputs)
    if not has_ids:
        yield
        if is_stale:
            path.unlink()
        return
    # The ids are complete before the matrix is replaced, so a full disk cannot part the two.
    with atomic(path) as partial:
        _write_pieces(partial, ids.pieces(), path)
        yield
    say(f"The ids of its rows are in {path}.")
