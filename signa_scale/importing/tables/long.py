"""Features given as `node,feature,value` rows, or as a JSON map from id to feature ids."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ijson
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy import sparse

from signa_scale.errors import SignaError
from signa_scale.files import ArrayWriter, map_array
from signa_scale.importing.classes import MISSING
from signa_scale.importing.tables import names
from signa_scale.importing.tables.columns import MAX_FEATURES, category_sql, too_wide
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.table import Table
from signa_scale.importing.tables.text import open_text
from signa_scale.schema import Column

NAME = "feature ids"
JSON_SCHEMA = pa.schema({"id": pa.string(), "feature": pa.string(), "value": pa.float64()})


def long_columns(key: Key) -> tuple[int, int | None] | None:
    """The feature-id and value columns, if the table is in long form."""
    table = key.table
    features, values = table.named(names.FEATURE_IDS), table.named(names.FEATURE_VALUES)
    if len(features) != 1 or len(values) > 1 or key.column in features:
        return None
    is_plain = len(table.columns) == 2 + len(values)
    is_clear = is_plain and (values or names.is_id_like(table.columns[features[0]]))
    # Otherwise `feature` may be an ordinary column; but an ordinary table repeats no node.
    repeats = f"SELECT 1 FROM {table.view} GROUP BY c{key.column} HAVING count(*) > 1 LIMIT 1"
    if is_clear or ((is_plain or values) and table.rows(repeats)):
        return features[0], next(iter(values), None)
    return None


def json_as_parquet(path: Path, out: Path, encoding: str) -> Path:
    """Stream `{id: [feature, ...]}` or `{id: {feature: value}}` into long form."""
    with (
        open_text(path, encoding) as file,
        pyarrow.parquet.ParquetWriter(out, JSON_SCHEMA) as writer,
    ):
        try:
            pieces = (piece.encode() for piece in iter(lambda: file.read(1 << 16), ""))
            items = ijson.kvitems(ijson.from_iter(pieces), "", use_float=True)
            entries = (
                entry for node, features in items for entry in _entries(node, features, path)
            )
            count = 0
            while rows := list(itertools.islice(entries, 1 << 17)):
                writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=JSON_SCHEMA))
                count += len(rows)
        except ijson.JSONError as error:
            raise SignaError(f"{path} is not valid JSON: {str(error).splitlines()[0]}") from error
    if count == 0:
        raise SignaError(
            f'{path} must be a JSON map from node id to feature ids: {{"7": [3, 12]}}.'
        )
    return out


def _entries(node: str, features: Any, path: Path) -> Iterator[tuple[str, str | None, float]]:
    if isinstance(features, list) and all(type(item) in (int, str) for item in features):
        features = dict.fromkeys(features, 1)
    if not isinstance(features, dict) or any(
        type(v) not in (int, float) for v in features.values()
    ):
        raise SignaError(
            f"In {path}, node {node} has {str(features)[:40]}. Each node takes a list of feature "
            "ids or a map from feature id to number; put vectors of numbers in a table."
        )
    yield from ((node, str(name), value) for name, value in features.items())
    if not features:
        yield node, None, 0  # It is still a node.


def _check_numbers(table: Table, column: int) -> None:
    text = table.text(column)
    fails = f"try({table.number(column)}) IS NULL AND NOT list_contains(?, {text})"
    if table.types[column] == "VARCHAR" and (
        found := table.first_where(fails, text, list(MISSING))
    ):
        raise SignaError(
            f"{found[0]} has {found[1]!r} in {table.columns[column]}, which is not a number."
        )


class LongFeatures:
    """Entries are sorted by DuckDB and kept in scratch files. Repeats of an entry must agree."""

    def __init__(self, key: Key, numbering: Numbering, known: Column | None, name: str) -> None:
        table = key.table
        feature, value = long_columns(key) or (0, None)
        if value is not None:
            _check_numbers(table, value)
        rows, entries = table.rows, table.database.new_name()
        number = "1.0::DOUBLE" if value is None else table.number(value)
        selected = [category_sql(table, feature), number]
        rows(f"CREATE TABLE {entries}(node, feature, value) AS {numbering.query([key], selected)}")
        (lost,) = rows(f"SELECT count(*) FROM {entries} WHERE node < 0")[0]
        numbering.account_for_unknown(lost, [key])
        rows(f"DELETE FROM {entries} WHERE node < 0 OR feature = ''")
        (missing,) = rows(f"DELETE FROM {entries} WHERE value IS NULL OR isnan(value)")[0]
        self._check(table, entries, numbering)
        categories = known.categories if known else self._feature_ids(table, entries)
        self.columns = [Column(name=name, kind="ids", categories=categories, num_missing=missing)]
        places = pa.table(
            {"feature": pa.array(categories, pa.string()), "place": np.arange(len(categories))}
        )
        table.database.connection.register(f"{entries}_places", places)
        unseen = f"SELECT count(*) FROM {entries} ANTI JOIN {entries}_places USING (feature)"
        self.num_unseen = rows(unseen)[0][0]
        placed = f"{entries} JOIN {entries}_places USING (feature)"
        ordered = f"SELECT DISTINCT node, place, value FROM {placed} ORDER BY 1, 2"
        paths = [table.database.scratch / f"{entries}-{part}.npy" for part in range(3)]
        with ExitStack() as stack:
            writers = [
                stack.enter_context(ArrayWriter(*pair))
                for pair in zip(paths, ("i8", "i4", "f4"), strict=True)
            ]
            for batch in table.batches(ordered):
                for writer, cells in zip(writers, batch.columns, strict=True):
                    writer.append(cells.to_numpy())
        self._nodes, self._places, self._values = map(map_array, paths)
        (self.num_nodes,) = rows(f"SELECT count(DISTINCT node) FROM {entries}")[0]
        rows(f"DROP TABLE {entries}")

    @staticmethod
    def _check(table: Table, entries: str, numbering: Numbering) -> None:
        faulty = "min(value) <> max(value) OR max(abs(value)) > 3.4e38"
        query = f"SELECT node, feature, min(value), max(value) FROM {entries} GROUP BY 1, 2"
        for node, feature, low, high in table.rows(f"{query} HAVING {faulty} ORDER BY 1 LIMIT 1"):
            values = f"the value {high}" if low == high else f"the values {low} and {high}"
            raise SignaError(
                f"{table.name} gives feature {feature} of node {numbering.id_of(node)} {values}. "
                "Keep one finite value for each node and feature."
            )

    @staticmethod
    def _feature_ids(table: Table, entries: str) -> list[str]:
        """Small whole numbers are column numbers, as they would be in a matrix."""
        (count,) = table.rows(f"SELECT count(DISTINCT feature) FROM {entries}")[0]
        if count > MAX_FEATURES:
            raise too_wide(table.name, count)
        found = [
            name for (name,) in table.rows(f"SELECT DISTINCT feature FROM {entries} ORDER BY 1")
        ]
        if found and all(name.isdecimal() and str(int(name)) == name for name in found):
            width = max(map(int, found)) + 1
            if width <= min(4 * count + 1000, MAX_FEATURES):
                return list(map(str, range(width)))
        return found

    def blocks(self, rows: slice) -> Iterator[Any]:
        pointers = self._nodes.searchsorted(np.arange(rows.start, rows.stop + 1))
        entries = slice(pointers[0], pointers[-1])
        parts = self._values[entries], self._places[entries], pointers - pointers[0]
        yield sparse.csr_array(parts, shape=(len(pointers) - 1, self.columns[0].width))
