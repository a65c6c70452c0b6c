"""Features that nodes name: in `node,feature,value` rows, or as the members of a list."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.errors import SignaError
from signa_scale.importing.tables import names
from signa_scale.importing.tables.columns import MAX_FEATURES, check_width
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.numbers import as_numbers
from signa_scale.importing.values import MISSING, canonical, check_spellings
from signa_scale.store.schema import Column


def long_columns(key: Key) -> list[int]:
    """If the table is in long form, its column of feature ids, and that of values if it has one."""
    table = key.table
    features, values = table.named(names.FEATURE_IDS), table.named(names.FEATURE_VALUES)
    if table.role == "labels" or len(features) != 1 or len(values) > 1 or key.column in features:
        return []
    is_plain = len(table.columns) == 2 + len(values)
    is_list = table.types[features[0]].endswith("]")
    is_clear = is_plain and not is_list and (values or names.is_id_like(table.columns[features[0]]))
    # Otherwise `feature` may be an ordinary column; but an ordinary table repeats no node.
    repeats = f"SELECT 1 FROM {table.view} GROUP BY {key.sql} HAVING count(*) > 1 LIMIT 1"
    return features + values if is_clear or ((is_plain or values) and table.rows(repeats)) else []


class Entries:
    """One column's entries, sorted by node in scratch files. Repeats of an entry must agree.

    `column` has categories only if they are an earlier graph's.
    """

    def __init__(self, key: Key, number: int, column: Column, numbering: Numbering) -> None:
        table, is_long = key.table, column.kind == "ids"
        self._name, self._numbering, self.num_unseen = table.name, numbering, 0
        values = long_columns(key)[1:] if is_long else []
        feature = f"c{number}" if is_long else table.member(number, column.separator)
        counted = f"SELECT name::VARCHAR, count(*) FROM (SELECT {feature} name FROM {table.view})"
        found = dict(
            table.rows(f"{counted} WHERE name NOTNULL GROUP BY 1 LIMIT {2 * MAX_FEATURES}")
        )
        check_width(table.name, len(found))
        if not column.categories:
            check_spellings(found, table.name, table.options)
        blank = ("",) if is_long else MISSING
        spellings = {raw: name for raw in found if (name := canonical(raw)) not in blank}
        categories = column.categories or _feature_ids(set(spellings.values()))
        place_of = {name: place for place, name in enumerate(categories)}
        place_of_spelling = pa.array(map(place_of.get, spellings.values()), pa.int32())
        written, num_missing = pa.array(spellings, pa.string()), 0
        paths = [table.database.scratch / f"{table.database.new_name()}.npy" for _ in range(3)]
        cells = [feature, f"c{values[0]}" if values else "1"]
        with ExitStack() as stack:
            writers = list(map(stack.enter_context, map(ArrayWriter, paths, ("i8", "i4", "f8"))))
            for batch in numbering.numbered([key], cells, "ORDER BY 1"):
                spelling = pc.index_in(batch[1].cast(pa.string()), written)
                places = place_of_spelling.take(spelling)
                numbers = as_numbers(table, next(iter(values), number), batch[2])
                self.num_unseen += places.null_count - spelling.null_count
                num_missing += int(np.isnan(numbers).sum())
                parts = batch[0].to_numpy(), places.fill_null(-1).to_numpy(), numbers
                for writer, part in zip(writers, parts, strict=True):
                    writer.append(part[(parts[1] >= 0) & ~np.isnan(numbers)])
        self._nodes, self._places, self._values = map(map_array, paths)
        changes = {"categories": categories, "num_missing": num_missing}
        self.columns = [column.model_copy(update=changes)]

    def blocks(self, rows: slice) -> list[Any]:
        """The column's features for some nodes."""
        span, (column,) = slice(*self._nodes.searchsorted([rows.start, rows.stop])), self.columns
        cells = (self._nodes[span] - rows.start) * column.width + self._places[span]
        cells, first, own = np.unique(cells, return_index=True, return_inverse=True)
        nodes, places = np.divmod(cells, max(column.width, 1))
        values = self._values[span]
        if (differs := values != values[first][own]).any():
            n = differs.argmax()
            raise SignaError(
                f"{self._name} gives feature {column.categories[places[own[n]]]} of node "
                f"{self._numbering.id_of(rows.start + nodes[own[n]])} the values "
                f"{values[first[own[n]]]} and {values[n]}. Keep one for each node and feature."
            )
        shape = rows.stop - rows.start, column.width
        return [sparse.csr_array((values[first], (nodes, places)), shape=shape)]


def _feature_ids(found: set[str]) -> list[str]:
    """Small whole numbers are column numbers, as they would be in a matrix."""
    if found and all(name.isdecimal() and str(int(name)) == name for name in found):
        width = max(map(int, found)) + 1
        if width <= min(4 * len(found) + 1000, MAX_FEATURES):
            return list(map(str, range(width)))
    return sorted(found)
