"""Features that nodes name: in `node,feature,value` rows, or as the members of a list."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.errors import SignaError
from signa_scale.importing.tables import names
from signa_scale.importing.tables.columns import MAX_FEATURES, too_wide
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.leaks import signatures
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import MISSING, canonical, check_spellings
from signa_scale.store.schema import Column


def long_columns(key: Key) -> tuple[int, int | None] | None:
    """The feature-id and value columns, if the table is in long form."""
    table = key.table
    features, values = table.named(names.FEATURE_IDS), table.named(names.FEATURE_VALUES)
    if len(features) != 1 or len(values) > 1 or key.column in features:
        return None
    is_plain = len(table.columns) == 2 + len(values)
    is_list = table.types[features[0]].endswith("]")
    is_clear = is_plain and not is_list and (values or names.is_id_like(table.columns[features[0]]))
    # Otherwise `feature` may be an ordinary column; but an ordinary table repeats no node.
    repeats = f"SELECT 1 FROM {table.view} GROUP BY {key.sql} HAVING count(*) > 1 LIMIT 1"
    if is_clear or ((is_plain or values) and table.rows(repeats)):
        return features[0], next(iter(values), None)
    return None


def _check_numbers(table: Table, column: int) -> None:
    text = table.text(column)
    fails = f"try({table.number(column)}) IS NULL AND NOT list_contains(?, {text})"
    if table.types[column] == "VARCHAR" and (
        found := table.first_where(fails, text, list(MISSING))
    ):
        raise SignaError(
            f"{found[0]} has {found[1]!r} in {table.columns[column]}, which is not a number. "
            "Write it plainly, or pass --thousands with the mark between its thousands."
        )


class LongFeatures:
    """Entries are sorted by DuckDB and kept in scratch files. Repeats of an entry must agree.

    `column` has categories only if they are an earlier graph's. `lists` is the table's column of
    lists, if it is not in long form.
    """

    def __init__(
        self, key: Key, numbering: Numbering, column: Column, lists: int | None = None
    ) -> None:
        table, entries = key.table, self._collect(key, numbering, column, lists)
        (missing,) = table.rows(f"DELETE FROM {entries} WHERE value IS NULL OR isnan(value)")[0]
        counted = f"SELECT feature, count(*) FROM {entries} WHERE feature <> '' GROUP BY 1"
        found = dict(table.rows(f"{counted} LIMIT {2 * MAX_FEATURES}"))
        if len(found) == 2 * MAX_FEATURES:
            raise too_wide(table.name, len(found))
        if not column.categories:
            check_spellings(found, table.name, table.options)
        blank = ("",) if lists is None else MISSING
        spellings = {raw: name for raw in found if (name := canonical(raw)) not in blank}
        categories = column.categories or _feature_ids(set(spellings.values()), table.name)
        self.columns = [
            column.model_copy(update={"categories": categories, "num_missing": missing})
        ]
        place_of = {name: place for place, name in enumerate(categories)}
        places = {
            "feature": pa.array(spellings, pa.string()),
            "place": pa.array([place_of.get(name) for name in spellings.values()], pa.int32()),
        }
        table.database.connection.register(f"{entries}_places", pa.table(places))
        placed = f"{entries} JOIN {entries}_places USING (feature)"
        counts = f"SELECT count(DISTINCT node), count(*) - count(place) FROM {placed}"
        self.num_nodes, self.num_unseen = table.rows(counts)[0]
        placed += " WHERE place IS NOT NULL"
        if lists is None:
            self._check(table, placed, numbering)
        self._nodes, self._places, self._values = self._sort(table, entries, placed)
        table.rows(f"DROP TABLE {entries}")

    @staticmethod
    def _collect(key: Key, numbering: Numbering, column: Column, lists: int | None) -> str:
        """The name of a new DuckDB table of node numbers, feature ids and values."""
        table, entries = key.table, key.table.database.new_name()
        feature, value = (lists, None) if lists is not None else long_columns(key) or (0, None)
        if value is not None:
            _check_numbers(table, value)
        name = table.text(feature) if lists is None else table.member(lists, column.separator)
        number = "1.0::DOUBLE" if value is None else table.number(value)
        query = numbering.query([key], [name, number])
        table.rows(f"CREATE TABLE {entries}(node, feature, value) AS {query}")
        (unknown,) = table.rows(f"DELETE FROM {entries} WHERE node < 0")[0]
        # The rows of a table with a row for each node have been accounted for already.
        numbering.account_for_unknown(unknown if lists is None else 0, [key])
        return entries

    @staticmethod
    def _sort(table: Table, entries: str, placed: str) -> Iterator[Array]:
        paths = [table.database.scratch / f"{entries}-{part}.npy" for part in range(3)]
        with ExitStack() as stack:
            writers = list(map(stack.enter_context, map(ArrayWriter, paths, ("i8", "i4", "f8"))))
            ordered = f"SELECT DISTINCT node, place, value FROM {placed} ORDER BY 1, 2"
            for batch in table.batches(ordered):
                for writer, cells in zip(writers, batch.columns, strict=True):
                    writer.append(cells.to_numpy())
        return map(map_array, paths)

    @staticmethod
    def _check(table: Table, placed: str, numbering: Numbering) -> None:
        faulty = "min(value) <> max(value) OR max(abs(value)) > 3.4e38"
        query = (
            f"SELECT node, min(feature), min(value), max(value) FROM {placed} GROUP BY node, place"
        )
        for node, feature, low, high in table.rows(f"{query} HAVING {faulty} ORDER BY 1 LIMIT 1"):
            values = f"the value {high}" if low == high else f"the values {low} and {high}"
            raise SignaError(
                f"{table.name} gives feature {feature} of node {numbering.id_of(node)} {values}. "
                "Keep one finite value for each node and feature."
            )

    def values_of(self, nodes: Array) -> list[Array]:
        """The column as one number for each of some nodes; NaN for those without entries."""
        pieces = row_chunks(int(nodes.max(initial=0)) + 1, 256)
        sums = np.concatenate([signatures(next(self.blocks(rows))) for rows in pieces])[nodes]
        return [np.where(sums == 0, np.nan, sums)]

    def blocks(self, rows: slice) -> Iterator[Any]:
        pointers = self._nodes.searchsorted(np.arange(rows.start, rows.stop + 1))
        entries = slice(pointers[0], pointers[-1])
        parts = self._values[entries], self._places[entries], pointers - pointers[0]
        yield sparse.csr_array(parts, shape=(len(pointers) - 1, self.columns[0].width))


def _feature_ids(found: set[str], where: str) -> list[str]:
    """Small whole numbers are column numbers, as they would be in a matrix."""
    if len(found) > MAX_FEATURES:
        raise too_wide(where, len(found))
    if found and all(name.isdecimal() and str(int(name)) == name for name in found):
        width = max(map(int, found)) + 1
        if width <= min(4 * len(found) + 1000, MAX_FEATURES):
            return list(map(str, range(width)))
    return sorted(found)
