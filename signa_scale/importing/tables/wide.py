"""Features from tables with one row for each node, put in node order through a scratch file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter
from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.importing.options import flag
from signa_scale.importing.tables.columns import vector_sql
from signa_scale.importing.tables.leaks import signatures
from signa_scale.importing.tables.table import Table, row_cost
from signa_scale.importing.values import MISSING, canonical
from signa_scale.store.schema import Column

FLOAT32_MAX = float(np.finfo(np.float32).max)
UNSEEN = -1


class WideFeatures:
    """The scratch file has a slot for each number, and one for each category's code."""

    def __init__(
        self, table: Table, columns: dict[int, Column], nodes: Array, num_nodes: int
    ) -> None:
        self._table, self._nodes = table, nodes
        self.columns = list(columns.values())
        self._starts = np.cumsum([0, *(max(len(column.means), 1) for column in self.columns)])
        path, width = table.database.scratch / f"{table.view}.npy", int(self._starts[-1])
        # Numbers keep their precision until it is known which of them need an offset.
        is_single = (table.types[n].startswith("FLOAT") for n, c in columns.items() if c.means)
        dtype = np.dtype(np.float32 if all(is_single) else np.float64)
        require_space(path, dtype.itemsize * num_nodes * width, f"Reading {table.name}")
        with ArrayWriter(path, dtype, (width,)) as writer:
            for rows in row_chunks(num_nodes, width):
                writer.append(np.full((rows.stop - rows.start, width), np.nan, dtype))
        self._slots = np.lib.format.open_memmap(path, "r+")
        self.num_unseen, done = 0, 0
        for batch in table.batches(self._query(columns), row_cost(4 * width, len(columns))):
            parts = [
                self._read(cells, column, done)
                for cells, column in zip(batch.columns, self.columns, strict=True)
            ]
            values, targets = np.concatenate(parts).T, nodes[done : done + len(batch)]
            self._check_range(values, done)
            self._slots[targets[targets >= 0]] = values[targets >= 0]
            done += len(batch)

    def _query(self, columns: dict[int, Column]) -> str:
        table = self._table
        numbers = [n for n, column in columns.items() if column.kind == "number"]

        casts = {"number": "", "category": "::VARCHAR"}
        cells = [
            f"c{n}{casts[column.kind]}" if column.kind in casts else vector_sql(table, n)
            for n, column in columns.items()
        ]
        return f"SELECT {', '.join(cells)} FROM {table.with_numbers(numbers)}"

    def _read(self, cells: Any, column: Column, done: int) -> Array:
        """The slots of one column in a batch, as [slots, rows], NaN where missing."""
        if column.kind == "number":
            return np.atleast_2d(cells.to_numpy(zero_copy_only=False))
        if column.kind == "category":
            encoded = cells.fill_null("").dictionary_encode()
            texts = pa.array(map(canonical, encoded.dictionary.to_pylist()), pa.string())
            known = pc.index_in(texts, pa.array(column.categories, pa.string())).fill_null(UNSEEN)
            is_missing = pc.is_in(texts, pa.array(MISSING)).to_numpy(zero_copy_only=False)
            codes = np.where(is_missing, np.nan, known.to_numpy())[encoded.indices.to_numpy()]
            self.num_unseen += int((codes == UNSEEN).sum())
            return np.atleast_2d(codes)
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        if (ragged := np.flatnonzero((lengths != 0) & (lengths != column.width))).size:
            raise SignaError(
                f"{self._table.locate(done + int(ragged[0]))} has {lengths[ragged[0]]} numbers in "
                f"{column.name}, where {column.width} are expected. Give every vector one length, "
                f"or pass {flag('categorical', column.name)} if the numbers name features, or "
                f"{flag('exclude', column.name)}."
            )
        vectors = np.full((len(cells), column.width), np.nan)
        vectors[lengths > 0] = (
            cells.flatten().to_numpy(zero_copy_only=False).reshape(-1, column.width)
        )
        return vectors.T

    def _check_range(self, values: Array, done: int) -> None:
        if (too_large := np.abs(values) > FLOAT32_MAX).any():
            row, slot = np.argwhere(too_large)[0]
            name = self.columns[int(self._starts.searchsorted(slot, "right")) - 1].name
            raise SignaError(
                f"{self._table.locate(done + int(row))} has {values[row, slot]} in {name}, "
                "which is infinite or too large for float32. Mend or empty the cell, "
                f"or pass --exclude {name}."
            )

    def measure(self, trains: Array | None, keep_means: bool) -> None:
        """Count missing values, and take the means that replace them from the training nodes."""
        missing, count, total = np.zeros((3, self._slots.shape[1]))
        for rows in row_chunks(*self._slots.shape):
            values = np.asarray(self._slots[rows])
            missing += np.isnan(values).sum(0)
            values = values if trains is None else values[trains[rows]]
            count += (~np.isnan(values)).sum(0)
            total += np.nansum(values, 0, np.float64)
        means = total / count.clip(1)
        for n, column in enumerate(self.columns):
            slots = slice(self._starts[n], self._starts[n + 1])
            changes: dict[str, Any] = {"num_missing": int(missing[slots].sum())}
            if column.means and not keep_means:
                changes["means"] = means[slots].tolist()
            self.columns[n] = column.model_copy(update=changes)

    def values_of(self, nodes: Array) -> list[Array]:
        """Each column as one number for each of some nodes."""
        slots = np.split(np.asarray(self._slots[nodes]), self._starts[1:-1], axis=1)
        return [block[:, 0] if block.shape[1] == 1 else signatures(block) for block in slots]

    def whole_column(self, n: int) -> Array:
        return np.asarray(self._slots[:, self._starts[n]])

    def blocks(self, rows: slice) -> Iterator[Any]:
        """Each column's features for some nodes."""
        values = np.asarray(self._slots[rows])
        for column, start, stop in zip(self.columns, self._starts, self._starts[1:], strict=False):
            block = values[:, start:stop]
            if column.kind == "category":
                (known,) = np.nonzero(block[:, 0] >= 0)
                entries = np.ones(len(known), np.float32), (known, block[known, 0].astype(int))
                yield sparse.csr_array(entries, shape=(len(block), column.width))
            else:
                yield (
                    np.where(np.isnan(block), np.array(column.means), block)
                    if column.num_missing
                    else block
                )
