"""Numbering the nodes, and turning columns of ids into node numbers."""

import string
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.values import MAX_TYPOS, check_spellings, typing_error

UNKNOWN = -1
ROUNDED = r"\d(\.\d+)?E\+[12]\d"
# The arguments of SQL's `translate` that turn full-width letters and digits into plain ones.
_PLAIN = string.ascii_letters + string.digits
FULL_WIDTH = f"'{''.join(chr(ord(letter) + 0xFEE0) for letter in _PLAIN)}', '{_PLAIN}'"


class Numbering:
    """Nodes in order of side, graph and id, so that no file's row order matters.

    Ids sort as numbers if all are integers, and otherwise as text.
    """

    def __init__(
        self,
        database: Database,
        keys: Sequence[Key],
        graphs: tuple[Key, int] | None,
        drop_unknown: bool,
    ) -> None:
        """The nodes are the ids in `keys`. `graphs` is a table's key and its graph-id column."""
        self._database, self._drop_unknown, self.num_dropped = database, drop_unknown, 0
        self._hashes_are_unique = True
        database.rows("CREATE TABLE found (side UTINYINT, id VARCHAR)")
        for table in dict.fromkeys(key.table for key in keys):
            # Both ends of an edge table are collected in one pass over it.
            for side in {key.side for key in keys if key.table is table}:
                ids = ", ".join(key.sql for key in keys if (key.table, key.side) == (table, side))
                distinct = f"SELECT DISTINCT unnest([{ids}]) FROM {table.view}"
                table.rows(f"INSERT INTO found SELECT {side}, * FROM ({distinct})")
        if database.rows("SELECT 1 FROM found WHERE coalesce(id, '') = '' LIMIT 1"):
            for key in keys:
                key.refuse_total()
                key.refuse_empty()
        self._number(graphs, is_distinct=len({key.table for key in keys}) == 1)

    def _number(self, graphs: tuple[Key, int] | None, is_distinct: bool) -> None:
        rows = self._database.rows
        others = (
            "SELECT 1 FROM found WHERE TRY_CAST(id AS BIGINT)::VARCHAR IS DISTINCT FROM id LIMIT 1"
        )
        self.are_integers = not rows(others)
        nodes = "found" if is_distinct else "(SELECT DISTINCT * FROM found)"
        graph = "0"
        if graphs:
            key, column = graphs
            members = f"SELECT {key.sql}, min({key.table.text(column)}) FROM {key.table.view}"
            key.table.rows(f"CREATE TABLE graphs(id, graph) AS {members} GROUP BY 1")
            nodes = f"{nodes} LEFT JOIN graphs USING (id)"
            graph = "dense_rank() OVER (ORDER BY TRY_CAST(graph AS DOUBLE), graph)"
            if lost := rows(f"SELECT id FROM {nodes} WHERE coalesce(graph, '') = '' LIMIT 1"):
                raise SignaError(f"{key.table.name} gives no graph id for node {lost[0][0]}.")
        order = "id::BIGINT" if self.are_integers else "id"
        # A row's rowid is its node number.
        rows(
            f"CREATE TABLE nodes AS SELECT side, {graph} AS part, id FROM {nodes} "
            f"ORDER BY 1, 2, {order}"
        )
        rows("DROP TABLE found")
        counts = (
            f"count(*), count(*) FILTER (side = 0), count(DISTINCT {self._digest('id', 'side')})"
        )
        self.num_nodes, self.num_first_side, num_hashes = rows(f"SELECT {counts} FROM nodes")[0]
        if self.num_nodes == 0:
            raise SignaError("The tables have no rows.")
        self._hashes_are_unique = num_hashes == self.num_nodes
        rows(
            f"CREATE TABLE numbers AS SELECT {self._digest('id', 'side')} AS digest, "
            "rowid::INTEGER AS node FROM nodes"
        )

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

    def strays(self) -> list[str]:
        """The few ids, if any, that are not integers when all the rest are: `NaN`, `#N/A`."""
        query = "SELECT id FROM nodes WHERE NOT regexp_full_match(id, '-?[0-9]+') LIMIT 6"
        found = [] if self.are_integers else [node_id for (node_id,) in self._database.rows(query)]
        return found if len(found) <= min(5, self.num_nodes // 10) else []

    def check_spellings(self, keys: Sequence[Key]) -> None:
        """Without a node table to check `keys` against, a slip would become a node."""
        if self.are_integers or not keys:
            return
        rows, where = self._database.rows, keys[0].table.name
        # Most graphs have no id that could be a slip, and this finds that out quickly.
        if not rows(r"SELECT 1 FROM nodes WHERE regexp_matches(id, '[^ -@\[-~]|\.$') LIMIT 1"):
            return
        for (rounded,) in rows(f"SELECT id FROM nodes WHERE id SIMILAR TO '{ROUNDED}' LIMIT 1"):
            raise typing_error(f"A spreadsheet seems to have rounded the id {rounded} in {where}")
        loose = f"rtrim(lower(if(strlen(id) = length(id), id, translate(id, {FULL_WIDTH}))), '.')"
        changed = f"SELECT {loose} FROM nodes WHERE {loose} <> id"
        groups = f"SELECT list(id) FROM nodes WHERE {loose} IN ({changed}) GROUP BY {loose}"
        alike = rows(f"{groups} HAVING count(*) > 1 LIMIT {MAX_TYPOS + 1}")
        if 0 < len(alike) <= MAX_TYPOS:
            ids = " UNION ALL ".join(
                f"SELECT {key.sql} AS id FROM {key.table.view}" for key in keys
            )
            counted = f"SELECT id, count(*) FROM ({ids}) WHERE list_contains(?, id) GROUP BY 1"
            counts = dict(rows(counted, [node_id for (group,) in alike for node_id in group]))
            check_spellings(counts, where, self._database.options)

    def has(self, node_id: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM nodes WHERE id = ? LIMIT 1", node_id))

    def query(self, keys: Sequence[Key], others: Sequence[str] = (), source: str = "") -> str:
        """SQL for the node numbers of one table's `keys`, in any order, followed by `others`."""
        numbers = [f"coalesce(n{i}.node, {UNKNOWN})" for i in range(len(keys))]
        joins = [
            f"LEFT JOIN numbers n{i} ON n{i}.digest = {self._digest(key.sql, key.side)}"
            for i, key in enumerate(keys)
        ]
        tables = " ".join([source or keys[0].table.view, *joins])
        return f"SELECT {', '.join([*numbers, *others])} FROM {tables}"

    def account_for_unknown(self, count: int, keys: Sequence[Key]) -> None:
        """Rows with an unknown id are an error, unless the user chose to drop them."""
        self.num_dropped += count
        for key in keys if count else ():
            key.refuse_empty()
        for key in keys if count and not self._drop_unknown else ():
            unknown = f"{key.sql} NOT IN (SELECT id FROM nodes WHERE side = {key.side})"
            if found := key.table.first_where(unknown, key.sql):
                raise SignaError(
                    f"{found[0]} has the id {found[1]!r}, which no node table lists. Add the node, "
                    "or pass --unknown-ids keep or --unknown-ids drop."
                )

    def edges(self, ends: tuple[Key, Key]) -> Iterator[Array]:
        self._database.rows("SET preserve_insertion_order = false")
        unknown = 0
        with closing(ends[0].table.batches(self.query(ends))) as batches:
            for batch in batches:
                pairs = np.stack([column.to_numpy() for column in batch.columns]).T
                if pairs.min(initial=0) == UNKNOWN:
                    pairs = pairs[(pairs != UNKNOWN).all(1)]
                    unknown += len(batch) - len(pairs)
                    if not self._drop_unknown:
                        break
                yield pairs
        self._database.rows("SET preserve_insertion_order = true")
        self.account_for_unknown(unknown, ends)

    def of_rows(self, key: Key) -> Array:
        """The node of each row of a table; UNKNOWN if dropped."""
        table = key.table
        numbered = f"(SELECT row_number() OVER () AS place, * FROM {table.view})"
        batches = table.batches(f"{self.query([key], source=numbered)} ORDER BY place")
        nodes = np.concatenate([np.empty(0, np.int32), *(batch[0].to_numpy() for batch in batches)])
        self.account_for_unknown(int((nodes == UNKNOWN).sum()), [key])
        return nodes

    def first_repeat(self, key: Key, nodes: Array) -> str | None:
        """Where a table names a node for the second time."""
        counts = np.bincount(nodes[nodes != UNKNOWN], minlength=1)
        if counts.max() <= 1:
            return None
        node = int(counts.argmax())
        second = key.table.locate(int(np.flatnonzero(nodes == node)[1]))
        return f"{second} repeats the id {self.id_of(node)!r} in column {key.name}."
