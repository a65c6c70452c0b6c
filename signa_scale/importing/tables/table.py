"""A user's table as a DuckDB view, whatever form it came in.

Views name their columns c0, c1, ..., so no text of the user's is ever part of a query.
"""

import csv
import glob
import itertools
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from signa_scale.disk.chunks import CHUNK_VALUES
from signa_scale.errors import SignaError, listing, suggestion
from signa_scale.importing.classes import MISSING
from signa_scale.importing.options import TableOptions
from signa_scale.importing.tables import names
from signa_scale.importing.tables.dialect import Dialect
from signa_scale.importing.tables.text import MAX_LINE, write_plain_copy
from signa_scale.runtime.interrupts import raise_if_interrupted

MAX_COLUMNS = 10_000
SAMPLE_ROWS = 1000
INTEGERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
FLOATS = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)")


class Database:
    """A connection that spills to `scratch` and never reaches for the network."""

    def __init__(self, scratch: Path) -> None:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": "1GB",
            "temp_directory": str(scratch / "duckdb"),
        }
        self.connection: Any = duckdb.connect(config=settings)
        # Threads are capped because each needs buffers of its own within the memory limit.
        threads = min(8, self.rows("SELECT current_setting('threads')")[0][0])
        self.connection.execute(
            f"SET threads = {threads}; SET enable_progress_bar = false; "
            "SET streaming_buffer_size = '16MB'; "
            # The edges must stream past the node numbers, whatever the planner guesses of sizes.
            "SET disabled_optimizers = 'join_order,build_side_probe_side'"
        )
        self.scratch, self._counter = scratch, itertools.count()

    def close(self) -> None:
        # After Ctrl-C, DuckDB's threads go on with the query, and closing would wait for them.
        self.connection.interrupt()
        self.connection.close()

    def new_name(self) -> str:
        return f"t{next(self._counter)}"

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return list(self._stoppable(lambda: self.connection.execute(query, parameters).fetchall()))

    def batches(self, query: str, width: int = 8) -> Iterator[Any]:
        """Arrow batches of the result. No other query may run until the last has been read."""
        size = max(1, CHUNK_VALUES // width)
        with self._stoppable(lambda: self.connection.sql(query).to_arrow_reader(size)) as reader:
            for batch in reader:
                raise_if_interrupted()
                yield batch
        raise_if_interrupted()

    def _stoppable(self, query: Callable[[], Any]) -> Any:
        """Run `query` on another thread. On this one, DuckDB may miss Ctrl-C until it ends."""
        raise_if_interrupted()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(query)
            try:
                return running.result()
            finally:
                # An interruption that comes before the query has begun is lost, so it is repeated.
                while not running.done():
                    self.connection.interrupt()
                    wait([running], timeout=0.05)


class Table:
    """`source` is a text file, a Parquet file or folder, or a data frame."""

    def __init__(self, database: Database, source: Any, role: str, options: TableOptions) -> None:
        self.database, self.role, self.view = database, role, database.new_name()
        self.name = str(source) if isinstance(source, Path) else f"the {role} table"
        self.dialect: Dialect | None = None
        self._copy = database.scratch / f"{self.view}.csv"
        with self.errors():
            if isinstance(source, Path) and not is_parquet(source):
                self.dialect = write_plain_copy(source, self._copy, role == "edges", options)
                self.columns = self.dialect.columns
                self._check_width()
                relation = self._read_text(())
            else:
                relation = self._read_typed(source)
                self.columns = [name.strip() for name in relation.columns]
                self._check_width()
            self.types = [str(kind) for kind in relation.types]
            renamed = (f"#{n + 1} AS c{n}" for n in range(len(self.columns)))
            relation.project(", ".join(renamed)).create_view(self.view)

    def _check_width(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise SignaError(
                f"{self.name} has {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Give wide features as a vector column or as node,feature,value rows."
            )
        seen = set()
        for name in filter(None, self.columns):
            if name.lower() in seen:
                raise SignaError(f"{self.name} has two columns named {name}. Rename one.")
            seen.add(name.lower())

    def _read_text(self, numbers: Collection[int]) -> Any:
        assert self.dialect is not None
        types = {f"c{n}": "DOUBLE" if n in numbers else "VARCHAR" for n in range(len(self.columns))}
        spellings = (f"{a}{word}{b}" for word in MISSING for a in ("", " ") for b in ("", " "))
        missing = [spelling for spelling in spellings if self.dialect.delimiter not in spelling]
        return self.database.connection.read_csv(
            glob.escape(str(self._copy)),
            columns=types,
            sep=self.dialect.delimiter,
            decimal=self.dialect.decimal,
            quotechar='"',
            escapechar='"',
            header=False,
            auto_detect=False,
            strict_mode=True,
            hive_partitioning=False,
            max_line_size=4 * MAX_LINE,
            na_values=missing if numbers else [""],
        )

    def _as_arrow(self, source: Any) -> Any:
        try:
            return pa.table(source)
        except TypeError as error:
            raise SignaError(
                f"Cannot read a {type(source).__name__} as {self.name}. Give a file, an array, a "
                "data frame, or a pandas Series whose index holds the ids."
            ) from error

    def _read_typed(self, source: Any) -> Any:
        connection = self.database.connection
        if not isinstance(source, Path):
            if not hasattr(source, "iloc"):
                return connection.from_arrow(self._as_arrow(source))
            # A pandas index may hold the ids. Arrow drops a plain range unless it is told not to.
            keep = True if source.index.name else None
            return connection.from_arrow(pa.Table.from_pandas(source, preserve_index=keep))
        files = [glob.escape(str(file.absolute())) for file in parquet_files(source)]
        # Folders such as split=train hold a column, but only below the folder that was named.
        below = [
            file.relative_to(source).parent for file in parquet_files(source) if source.is_dir()
        ]
        if any("=" in str(folder) for folder in below):
            import pyarrow.dataset

            return connection.from_arrow(pyarrow.dataset.dataset(source, partitioning="hive"))
        return connection.read_parquet(files, hive_partitioning=False, union_by_name=True)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Put DuckDB's and Arrow's complaints about this table in the user's terms."""
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise SignaError(self._explain(str(error))) from error

    def _explain(self, text: str) -> str:
        line = re.search(r"CSV Error on Line: (\d+)", text)
        where = f"Line {int(line[1])} of {self.name}" if line else self.name
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
            comparison = "more" if int(found[2]) > int(found[1]) else "fewer"
            return (
                f"{where} has {comparison} cells than the {found[1]} that its first row has. Mend "
                "the row, quote cells that hold the separator, or name it with --delimiter."
            )
        if found := re.search(r'column "c(\d+)"\. Could not convert string "(.*)"', text):
            return not_a_number(where, self.columns[int(found[1])], found[2])
        if "unterminated quote" in text:
            return f"{where} has a quotation mark that is not closed, or text after a closing one."
        return f"Cannot read {where}: {text.splitlines()[0]}"

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        with self.errors():
            return self.database.rows(query, *parameters)

    def batches(self, query: str, width: int = 8) -> Generator[Any, None, None]:
        with self.errors():
            yield from self.database.batches(query, width)

    def with_numbers(self, numbers: Collection[int]) -> str:
        """A view whose columns `numbers` the text reader parses, which is far cheaper than a cast.

        It is not for ids: `NA` is NULL in every column.
        """
        if self.dialect is None or not numbers:
            return self.view
        view = self.database.new_name()
        with self.errors():
            self._read_text(set(numbers)).create_view(view)
        return view

    def text(self, column: int) -> str:
        """SQL for a column's trimmed text, or '' where it is NULL."""
        return f"coalesce(trim(c{column}::VARCHAR, ' \t\u00a0'), '')"

    def number(self, column: int) -> str:
        """SQL for a column as numbers, NULL where missing."""
        if self.types[column] != "VARCHAR":
            return f"c{column}::DOUBLE"
        text = self.text(column)
        is_comma = self.dialect is not None and self.dialect.decimal == ","
        written = f"replace({text}, ',', '.')" if is_comma else text
        return f"CASE WHEN NOT list_contains({list(MISSING)}, {text}) THEN {written}::DOUBLE END"

    def sample(self, column: int) -> list[str]:
        """Some of a column's values, none of them missing."""
        rows = self.dialect.sample if self.dialect else []
        if values := [row[column] for row in rows if row[column] not in MISSING]:
            return values
        text = self.text(column)
        query = (
            f"SELECT {text} FROM {self.view} WHERE NOT list_contains(?, {text}) LIMIT {SAMPLE_ROWS}"
        )
        return [value for (value,) in self.rows(query, list(MISSING))]

    def first_where(self, condition: str, shown: str, *parameters: Any) -> tuple[str, Any] | None:
        """Where the first row that meets `condition` is, and its `shown`."""
        numbered = f"SELECT row_number() OVER () - 1 AS place, * FROM {self.view}"
        found = self.rows(
            f"SELECT place, {shown} FROM ({numbered}) WHERE {condition} ORDER BY 1 LIMIT 1",
            *parameters,
        )
        return (self.locate(found[0][0]), found[0][1]) if found else None

    def locate(self, place: int) -> str:
        """The row at `place`, counted from 0, as the user sees it."""
        if self.dialect is not None:
            with self._copy.open(encoding="utf-8", newline="") as file:
                reader = csv.reader(file, delimiter=self.dialect.delimiter)
                lines = (reader.line_num for cells in reader if cells or len(self.columns) == 1)
                with suppress(csv.Error, StopIteration):
                    return f"Line {next(itertools.islice(lines, place, None))} of {self.name}"
        return f"Row {place + 1} of {self.name}"

    @cached_property
    def _by_spelling(self) -> list[tuple[Callable[[str], str], dict[str, int]]]:
        numbered = list(enumerate(self.columns))[::-1]
        spellings: list[Callable[[str], str]] = [str, str.lower, names.plain]
        return [(spell, {spell(name): n for n, name in numbered}) for spell in spellings]

    def find(self, name: str) -> int | None:
        for spell, columns in self._by_spelling:
            if spell(name) and spell(name) in columns:
                return columns[spell(name)]
        return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(self.columns) else None

    def require(self, name: str) -> int:
        if (column := self.find(name)) is None:
            raise SignaError(f"{self.name} has no column {name}. {suggestion(name, self.columns)}")
        return column

    def named(self, usual: Collection[str]) -> list[int]:
        return [n for n, column in enumerate(self.columns) if names.plain(column) in usual]

    def listing(self, columns: Sequence[int]) -> str:
        return listing([self.columns[n] or f"column {n + 1}" for n in columns])


def not_a_number(where: str, column: str, value: str) -> str:
    return (
        f"{where} has {value!r} in {column}, a column of numbers. Write numbers plainly, with no "
        f"units or thousands separators, or pass --categorical {column} or --exclude {column}."
    )


def parquet_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    # Spark and its kin keep bookkeeping and unfinished parts under names that start with _ or .
    return sorted(
        f for f in files if all(part[0] not in "_." for part in f.relative_to(path).parts)
    )


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq")
