"""The feature columns of all the node tables, put in node order and joined into one matrix."""

from collections.abc import Iterator, Mapping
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
from signa_scale.importing.tables.columns import VECTOR_MARKS, check_width
from signa_scale.importing.tables.entries import Entries
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.numbers import as_numbers, columns_as_numbers
from signa_scale.importing.tables.roles import Place
from signa_scale.importing.tables.table import Table
from signa_scale.importing.text_vectors import text_vectors
from signa_scale.importing.values import MISSING, canonical
from signa_scale.progress import Bar
from signa_scale.store.schema import Column

UNSEEN = -1


class FeatureMatrix:
    """Columns stand in the order of `chosen`. `trains` marks the nodes that means are taken from.

    Means stay as they are if it is None.
    """

    def __init__(
        self,
        chosen: Mapping[Place, Column],
        nodes_of: Mapping[Key, Array],
        numbering: Numbering,
        trains: Array | None,
    ) -> None:
        check_width("The set of columns", sum(column.width for column in chosen.values()))
        self._num_nodes = numbering.num_nodes
        # For each column, the part that read it and its place among that part's columns.
        found: dict[Place, tuple[Slots | Entries, int]] = {
            place: (Entries(place.key, place.column, column, numbering), 0)
            for place, column in chosen.items()
            if column.kind in ("members", "ids")
        }
        for key, nodes in nodes_of.items():
            if own := [place for place in chosen if place.key == key and place not in found]:
                columns = {place.column: chosen[place] for place in own}
                slots = Slots(key.table, columns, nodes, self._num_nodes)
                slots.measure(trains)
                found |= {place: (slots, n) for n, place in enumerate(own)}
        self._sources = [found[place] for place in chosen]
        self.columns = [part.columns[n] for part, n in self._sources]
        self.width = sum(column.width for column in self.columns)
        self.num_unseen = sum(part.num_unseen for part in dict(self._sources))

    def chunks(self) -> Iterator[Any]:
        dense_width = sum(len(column.means) for column in self.columns)
        # Each column costs a call a chunk, so many columns get more rows than their share.
        cost = min(self.width, dense_width + len(self.columns) + 256)
        for rows in row_chunks(self._num_nodes, cost // (len(self.columns) // 1024 + 1)):
            by_part = {part: part.blocks(rows) for part in dict(self._sources)}
            blocks = [by_part[part][n] for part, n in self._sources]
            if dense_width == self.width:
                yield np.concatenate(blocks, axis=1)
            else:
                yield sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")


class Slots:
    """A scratch file with a row for each node, and a slot for each number or category's code."""

    def __init__(self, table: Table, columns: dict[int, Column], nodes: Array, num_nodes: int):
        self._table, self.columns, self.num_unseen = table, list(columns.values()), 0
        ends = np.cumsum([max(len(column.means), 1) for column in self.columns]).tolist()
        self._spans = list(map(slice, [0, *ends], ends))
        path, width = table.database.scratch / f"{table.view}.npy", ends[-1]
        # Numbers keep their precision until it is known which of them need an offset.
        numeric = [n for n, c in columns.items() if c.kind in ("number", "vector")]
        is_single = (table.types[n].startswith("FLOAT") for n in numeric)
        dtype = np.dtype(np.float32 if all(is_single) else np.float64)
        require_space(path, dtype.itemsize * num_nodes * width, f"Reading {table.name}")
        with ArrayWriter(path, dtype, (width,)) as writer:
            for rows in row_chunks(num_nodes, width):
                writer.append(np.full((rows.stop - rows.start, width), np.nan, dtype))
        self._slots, done = np.lib.format.open_memmap(path, "r+"), 0
        cells = [self._sql(n, column) for n, column in columns.items()]
        with Bar(f"Reading {table.name}", len(nodes)) as bar:
            for batch in table.batches(cells, width):
                values = self._read_batch(
                    columns, dict(zip(columns, batch.columns, strict=True)), done
                )
                targets = nodes[done : done + len(batch)]
                self._slots[targets[targets >= 0]] = values[targets >= 0]
                bar.update(done := done + len(batch))

    def _sql(self, n: int, column: Column) -> str:
        if column.kind == "vector":
            items, is_text = self._table.items(n, VECTOR_MARKS), self._table.types[n] == "VARCHAR"
            return f"if(c{n} IN {MISSING}, NULL, {items})" if is_text else items
        return self._table.text(n) if column.kind in ("category", "text") else f"c{n}"

    def _read_batch(self, columns: dict[int, Column], cells: dict[int, Any], done: int) -> Array:
        slots = {
            n: self._read(n, c, cells[n], done) for n, c in columns.items() if c.kind != "number"
        }
        if plain := [n for n in columns if n not in slots]:
            numbers = columns_as_numbers(self._table, plain, [cells[n] for n in plain])
            slots.update(zip(plain, numbers, strict=True))
        return np.vstack([slots[n] for n in columns]).T

    def _read(self, n: int, column: Column, cells: Any, done: int) -> Array:
        """The slots of one column in a batch, with a row for each slot. NaN is missing."""
        if column.kind == "text":
            return self._embedded(column, [cell.strip() for cell in cells.to_pylist()]).T
        if column.kind == "category":
            encoded = cells.dictionary_encode()
            texts = pa.array(map(canonical, encoded.dictionary.to_pylist()), pa.string())
            known = pc.index_in(texts, pa.array(column.categories, pa.string())).fill_null(UNSEEN)
            is_missing = pc.is_in(texts, pa.array(MISSING)).to_numpy(zero_copy_only=False)
            codes: Array = np.where(is_missing, np.nan, known)[encoded.indices.to_numpy()]
            self.num_unseen += int((codes == UNSEEN).sum())
            return codes
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        if (is_misfit := (lengths != 0) & (lengths != column.width)).any():
            row = int(is_misfit.argmax())
            raise SignaError(
                f"{self._table.locate(done + row)} has {lengths[row]} numbers in "
                f"{column.name}, where {column.width} are expected. Give every vector one length, "
                f"or pass {flag('categorical', column.name)} if the numbers name features, or "
                f"{flag('exclude', column.name)}."
            )
        vectors = np.full((len(cells), column.width), np.nan)
        vectors[lengths > 0] = as_numbers(self._table, n, cells.flatten()).reshape(-1, column.width)
        return vectors.T

    def _embedded(self, column: Column, texts: list[str]) -> Array:
        vectors = np.zeros((len(texts), column.width), np.float32)
        if present := [row for row, text in enumerate(texts) if text]:
            vectors[present] = text_vectors([texts[row] for row in present], column.model)
        return vectors

    def measure(self, trains: Array | None) -> None:
        """Count missing values, and take the means that replace them from the training nodes."""
        missing, count, total = np.zeros((3, self._slots.shape[1]))
        for rows in row_chunks(*self._slots.shape):
            values = np.asarray(self._slots[rows])
            missing += np.isnan(values).sum(0)
            values = values[:0] if trains is None else values[trains[rows]]
            count += (~np.isnan(values)).sum(0)
            total += np.nansum(values, 0, np.float64)
        for n, (column, span) in enumerate(zip(self.columns, self._spans, strict=True)):
            changes: dict[str, Any] = {"num_missing": int(missing[span].sum())}
            if column.kind in ("number", "vector") and trains is not None:
                changes["means"] = (total[span] / count[span].clip(1)).tolist()
            self.columns[n] = column.model_copy(update=changes)

    def blocks(self, rows: slice) -> list[Any]:
        """Each column's features for some nodes."""
        values, blocks = np.asarray(self._slots[rows]), []
        for column, span in zip(self.columns, self._spans, strict=True):
            block: Any = values[:, span]
            if column.kind == "category":
                (known,) = np.nonzero(block[:, 0] >= 0)
                entries = np.ones(len(known), np.float32), (known, block[known, 0].astype(int))
                block = sparse.csr_array(entries, shape=(len(block), column.width))
            elif column.num_missing:
                block = np.where(np.isnan(block), np.array(column.means), block)
            blocks.append(block)
        return blocks
