"""The DuckDB connection that all the tables of one import share."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from signa_scale.disk.chunks import CHUNK_VALUES
from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions
from signa_scale.importing.tables.text import PlainCopy
from signa_scale.runtime.interrupts import raise_if_interrupted

MEMORY_MB = 1000


class Database:
    """A connection that spills to `scratch` and never reaches for the network."""

    def __init__(self, scratch: Path, options: TableOptions) -> None:
        self.options, self._widest = options, 0
        self.scratch, self._counter = scratch, itertools.count()
        self._reader: Any = None
        self.copies: list[PlainCopy] = []
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": f"{MEMORY_MB}MB",
            # A folder of parts is one long UNION.
            "max_expression_depth": 100_000,
            "temp_directory": str(scratch / "duckdb"),
        }
        self.connection: Any = duckdb.connect(config=settings)
        # Threads are capped because each needs buffers of its own within the memory limit.
        threads = min(8, self.rows("SELECT current_setting('threads')")[0][0])
        self.connection.execute(
            f"SET threads = {threads}; SET enable_progress_bar = false; "
            "SET streaming_buffer_size = '16MB'; "
            # The edges must stream past the node numbers, whatever the planner guesses of sizes.
            # And a long IN list must not become a join, which would lose the order of the rows.
            "SET disabled_optimizers = 'join_order,build_side_probe_side,in_clause'"
        )

    def make_room_for(self, num_columns: int) -> None:
        """DuckDB keeps buffers for every column that a query reads, and cannot spill them."""
        self._widest = max(self._widest, num_columns)
        self.connection.execute(f"SET memory_limit = '{MEMORY_MB + self._widest // 2}MB'")

    def close(self) -> None:
        # After Ctrl-C, DuckDB's threads go on with the query, and closing would wait for them.
        self.connection.interrupt()
        self.connection.close()

    def new_name(self) -> str:
        return f"t{next(self._counter)}"

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return list(self._run(lambda: self.connection.execute(query, parameters).fetchall()))

    def batches(self, query: str, size: int = CHUNK_VALUES // 8) -> Iterator[Any]:
        """Arrow batches of the result. Any other query ends them."""
        self._reader = self._run(lambda: self.connection.sql(query).to_arrow_reader(size))
        with self.reading():
            for batch in self._reader:
                raise_if_interrupted()
                yield batch
        raise_if_interrupted()

    @contextmanager
    def reading(self, name: str = "the tables") -> Iterator[None]:
        """Turn DuckDB's and Arrow's complaints into errors for the user."""
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            for copy in self.copies:
                if f"/{copy.path.name}" in str(error):
                    raise SignaError(copy.explain(str(error))) from error
            raise SignaError(f"Cannot read {name}: {str(error).splitlines()[0]}") from error

    def _run(self, query: Callable[[], Any]) -> Any:
        """Run `query` on another thread. On this one, DuckDB may miss Ctrl-C until it ends."""
        raise_if_interrupted()
        if self._reader is not None:
            self._reader.close()
        with self.reading(), ThreadPoolExecutor(1) as pool:
            running = pool.submit(query)
            try:
                return running.result()
            finally:
                # An interruption that comes before the query has begun is lost, so it is repeated.
                while not running.done():
                    self.connection.interrupt()
                    wait([running], timeout=0.05)
