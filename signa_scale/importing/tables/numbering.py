"""Numbering the nodes, and turning columns of ids into node numbers."""

import string
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.keys import Key, all_ids
from signa_scale.importing.values import MAX_TYPOS, check_spellings, typing_error

UNKNOWN = -1
TOTALS = ("Total", "TOTAL", "Totals", "Grand Total", "Sum")
ROUNDED = r"\d(\.\d+)?E\+[12]\d"
# The arguments of SQL's `translate` that turn full-width letters and digits into plain ones.
PLAIN = string.ascii_letters + string.digits
FULL_WIDTH = f"'{''.join(chr(ord(letter) + 0xFEE0) for letter in PLAIN)}', '{PLAIN}'"


class Numbering:
    """Nodes in order of side, graph and id, so that no file's row order matters.

    Ids sort as numbers if all are integers, and otherwise as text.
    """

    def __init__(self, database: Database, keys: Sequence[Key], graphs: tuple[Key, int] | None):
        """The nodes are the ids in `keys`. `graphs` is a table's key and its graph-id column."""
        self._database, self.num_dropped, rows = database, 0, database.rows
        sides = {key.side: all_ids([k for k in keys if k.side == key.side]) for key in keys}
        found = (f"SELECT {n}, * FROM (SELECT DISTINCT * FROM ({ids}))" for n, ids in sides.items())
        rows(f"CREATE TABLE found(side, id) AS {' UNION ALL '.join(found)}")
        if rows(f"SELECT 1 FROM found WHERE coalesce(id, '') IN {('', *TOTALS)} LIMIT 1"):
            _refuse_rows_without_nodes(keys)
        is_text = "TRY_CAST(id AS BIGINT)::VARCHAR IS DISTINCT FROM id"
        self.are_integers = not rows(f"SELECT 1 FROM found WHERE {is_text} LIMIT 1")
        nodes, part = "found", "0"
        if graphs:
            key, column = graphs
            members = f"SELECT {key.sql} id, min({key.table.text(column)}) graph"
            nodes = f"found LEFT JOIN ({members} FROM {key.table.view} GROUP BY 1) USING (id)"
            part = "dense_rank() OVER (ORDER BY TRY_CAST(graph AS DOUBLE), graph)"
            if lost := rows(f"SELECT id FROM {nodes} WHERE coalesce(graph, '') = '' LIMIT 1"):
                raise SignaError(f"{key.table.name} gives no graph id for node {lost[0][0]}.")
        ordered = f"{nodes} ORDER BY 1, 2, {'id::BIGINT' if self.are_integers else 'id'}"
        # A row's rowid is its node number.
        rows(f"CREATE TABLE nodes AS SELECT side, {part} AS part, id FROM {ordered}")
        rows("DROP TABLE found")
        counts = (
            "count(*), count(*) FILTER (side = 0), count(DISTINCT xor(hash(id), side::UBIGINT))"
        )
        self.num_nodes, self.num_first_side, num_hashes = rows(f"SELECT {counts} FROM nodes")[0]
        if self.num_nodes == 0:
            raise SignaError("The tables have no rows.")
        self._hashes_are_unique = num_hashes == self.num_nodes
        numbers = f"SELECT {self._digest('id', 'side')}, rowid::INTEGER FROM nodes"
        rows(f"CREATE TABLE numbers(digest, node) AS {numbers}")

    def _digest(self, id_sql: str, side: int | str) -> str:
        """What ids are joined on: a 64-bit hash, which is much faster than the text."""
        if self._hashes_are_unique:
            return f"xor(hash({id_sql}), {side}::UBIGINT)"
        return f"{side}::VARCHAR || ({id_sql})"

    def graph_ptr(self) -> Array:
        sizes = self._database.rows("SELECT count(*) FROM nodes GROUP BY part ORDER BY part")
        return np.cumsum([0, *(size for (size,) in sizes)])

    def ids(self) -> Iterator[Any] | None:
        """The ids in node order, or None if they are the node numbers."""
        if self._database.rows("SELECT 1 FROM nodes WHERE id <> rowid::VARCHAR LIMIT 1"):
            return (batch[0] for batch in self._database.batches("SELECT id FROM nodes"))
        return None

    def id_of(self, node: int) -> str:
        return str(self._database.rows("SELECT id FROM nodes WHERE rowid = ?", int(node))[0][0])

    def has(self, node_id: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM nodes WHERE id = ? LIMIT 1", node_id))

    def strays(self) -> list[str]:
        """The few ids, if any, that are not integers when all the rest are: `NaN`, `#N/A`."""
        query = "SELECT id FROM nodes WHERE NOT regexp_full_match(id, '-?[0-9]+') LIMIT 6"
        found = [] if self.are_integers else [node_id for (node_id,) in self._database.rows(query)]
        return found if len(found) <= min(5, self.num_nodes // 10) else []

    def check_spellings(self, keys: Sequence[Key]) -> None:
        """Without a node table to check `keys` against, a slip would become a node."""
        rows, where = self._database.rows, keys[0].table.name
        if odd := rows(f"SELECT id FROM nodes WHERE id SIMILAR TO '{ROUNDED}' LIMIT 1"):
            raise typing_error(f"A spreadsheet seems to have rounded the id {odd[0][0]} in {where}")
        loose = f"rtrim(lower(if(strlen(id) = length(id), id, translate(id, {FULL_WIDTH}))), '.')"
        changed = f"SELECT {loose} FROM nodes WHERE {loose} <> id"
        groups = f"SELECT list(id) FROM nodes WHERE {loose} IN ({changed}) GROUP BY {loose}"
        alike = rows(f"{groups} HAVING count(*) > 1 LIMIT {MAX_TYPOS + 1}")
        if 0 < len(alike) <= MAX_TYPOS:
            counted = f"SELECT id, count(*) FROM ({all_ids(keys)}) WHERE id IN ? GROUP BY 1"
            counts = dict(rows(counted, [node_id for (group,) in alike for node_id in group]))
            check_spellings(counts, where, self._database.options)

    def numbered(self, keys: Sequence[Key], cells: Sequence[str], order: str = "") -> Iterator[Any]:
        """Arrow batches of one table's rows: the node of each key, then the SQL `cells`.

        Rows come in any order, unless `order` gives one. An unknown id is an error, or if the
        user chose so, its row is dropped.
        """
        nodes = [f"n{i}.node" for i in range(len(keys))]
        joins = " ".join(
            f"LEFT JOIN numbers n{i} ON n{i}.digest = {self._digest(key.sql, key.side)}"
            for i, key in enumerate(keys)
        )
        query = f"SELECT {', '.join([*nodes, *cells])} FROM {keys[0].table.view} {joins} {order}"
        num_unknown = 0
        for batch in self._database.batches(query):
            known = batch
            for i in range(len(keys)):
                if batch[i].null_count:
                    known = known.filter(known[i].is_valid())
            num_unknown += len(batch) - len(known)
            yield known
        if num_unknown:
            self._account_for_unknown(num_unknown, keys)

    def edges(self, ends: Sequence[Key], cells: Sequence[str]) -> Iterator[tuple[Array, list[Any]]]:
        # Keeping the order is slow. Only edges can do without it, as their rows are not counted.
        self._database.rows("SET preserve_insertion_order = false")
        for batch in self.numbered(ends, cells):
            yield np.stack([batch[0].to_numpy(), batch[1].to_numpy()]).T, batch.columns[2:]
        self._database.rows("SET preserve_insertion_order = true")

    def _account_for_unknown(self, count: int, keys: Sequence[Key]) -> None:
        _refuse_rows_without_nodes(keys)
        self.num_dropped += count
        if self._database.options.unknown_ids == "drop":
            return
        for key in keys:
            unknown = f"{key.sql} NOT IN (SELECT id FROM nodes WHERE side = {key.side})"
            if found := key.table.first_where(unknown, key.sql):
                raise SignaError(
                    f"{found[0]} has the id {found[1]!r}, which no node table lists. Add the node, "
                    "or pass --unknown-ids keep or --unknown-ids drop."
                )

    def of_rows(self, key: Key) -> Array:
        """The node of each row of a table; UNKNOWN if dropped."""
        table, nodes = key.table, np.full(key.table.num_rows, UNKNOWN, np.int32)
        ids = f"SELECT {key.sql}, row_number() OVER () - 1 FROM {table.view}"
        placed = Key(table.derived(ids, [key.name, "place"]), 0, "c0", key.side)
        for batch in self.numbered([placed], ["c1"]):
            nodes[batch[1].to_numpy()] = batch[0].to_numpy()
        return nodes

    def first_repeat(self, key: Key, nodes: Array) -> str | None:
        """Where a table names a node for the second time."""
        counts = np.bincount(nodes[nodes != UNKNOWN], minlength=1)
        if counts.max() <= 1:
            return None
        node = int(counts.argmax())
        second = key.table.locate(int(np.flatnonzero(nodes == node)[1]))
        return f"{second} repeats the id {self.id_of(node)!r} in column {key.name}."


def _refuse_rows_without_nodes(keys: Sequence[Key]) -> None:
    """A row without an id, or a spreadsheet's last row, with `Total` for an id and gaps."""
    for table, column, id_sql, _ in keys:
        cells = ", ".join(table.text(n) for n in range(min(len(table.columns), 50)))
        is_total = f"{id_sql} IN {TOTALS} AND '' IN [{cells}]"
        if table.dialect.is_text and (found := table.first_where(is_total, "1")):
            raise SignaError(f"{found[0]} looks like a row of totals, not a node. Delete it.")
        if found := table.first_where(f"coalesce({id_sql}, '') = ''", "1"):
            raise SignaError(
                f"{found[0]} has no id in column {table.columns[column]}. Fill it in or delete "
                "the row."
            )
