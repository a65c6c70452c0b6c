"""The result of `embed`: a row for each node, and the ids that go with them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.errors import SignaError
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import RUN_ENTRIES, is_id_list, is_run
from signa_scale.store.run import Run

# pyarrow and pandas are imported where they are used, so that reading a matrix needs neither.


@dataclass(frozen=True)
class Embeddings:
    """A file that `embed` wrote. It indexes by position and converts like an array."""

    path: Path
    # The graph of a file that is kept in a run, if it is already open.
    graph: Graph | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def _is_table(self) -> bool:
        return self.path.suffix.lower() != ".npy"

    @cached_property
    def array(self) -> Array:
        """The rows: memory-mapped from a `.npy` file, or read whole from a table."""
        if not self._is_table:
            return map_array(self.path)
        from signa_scale.store.exporting import read_values

        return read_values(self.path)

    @cached_property
    def _id_columns(self) -> Any:
        import pyarrow as pa

        from signa_scale.store.exporting import read_id_columns
        from signa_scale.store.ids import NodeIds

        folder, id_list = self.path.parent, self.path.with_suffix(".ids.csv")
        if self._is_table:
            return read_id_columns(self.path)
        if self.path.name in RUN_ENTRIES and is_run(folder):
            graph = self.graph or Run.open(folder).graph()
            return pa.concat_tables(map(pa.table, NodeIds(graph).pieces()))
        # `embed` writes a list of ids beside a matrix, unless they are 0 to N - 1.
        ids = (
            read_id_columns(id_list)
            if is_id_list(id_list)
            else pa.table({"id": np.arange(len(self))})
        )
        if len(ids) != len(self):
            raise SignaError(f"{id_list} has {len(ids):,} ids for {len(self):,} rows. Embed again.")
        return ids

    @cached_property
    def ids(self) -> Array:
        """The id of each row: integers, or strings."""
        ids: Array = self._id_columns["id"].to_numpy()
        return ids

    def lookup(self, ids: Any) -> Array:
        """The row of one id, or the rows of several. In a bipartite graph, an id can be KIND:ID."""
        from signa_scale.store.ids import as_id_list, find_rows, id_text

        # A networkx graph's nodes may be named by tuples.
        if isinstance(ids, tuple) and self.ids.dtype == object and id_text(ids) in self.ids:
            ids = id_text(ids)
        rows = self.array[find_rows([self._id_columns], as_id_list(ids), self.path)]
        found: Array = rows if isinstance(ids, Iterable) and not isinstance(ids, str) else rows[0]
        return found

    def to_pandas(self) -> Any:
        """A data frame of columns `e0`, `e1`, ..., indexed by `id`, or by `kind` and `id`."""
        import pandas as pd

        ids = self._id_columns.to_pandas()
        index = ids.set_index([name for name in ("kind", "id") if name in ids]).index
        columns = [f"e{number}" for number in range(self.shape[1])]
        return pd.DataFrame(np.array(self.array), index, columns, copy=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            raise SignaError(f"Embeddings are indexed by position. Use .lookup({index!r}).")
        return self.array[index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype) if copy else np.asarray(self.array, dtype)
