"""Which columns hold node ids, and ids of any type as text that joins exactly."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.options import ROW_NUMBER, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.table import Table

NUMBER_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
WRITTEN_FLOAT = r"-?\d+\.0+|-?\d(\.\d+)?(e\+\d+|E\+0\d)"


class Key(NamedTuple):
    """An id column. In a bipartite graph, `side` keeps user 7 apart from item 7."""

    table: Table
    column: int
    sql: str
    side: int = 0

    @classmethod
    def of(cls, table: Table, column: int, side: int = 0) -> "Key":
        return cls(table, column, _as_text(table, column), side)

    @property
    def name(self) -> str:
        return self.table.columns[self.column]

    @property
    def is_typed_text(self) -> bool:
        is_number = NUMBER_TYPES.fullmatch(self.table.types[self.column])
        return not (self.table.dialect.is_text or is_number)

    def mentions(self, node_id: str) -> bool:
        query = f"SELECT 1 FROM {self.table.view} WHERE {self.sql} = ? LIMIT 1"
        return bool(self.table.rows(query, node_id))

    def count_shared(self, others: Sequence["Key"]) -> int:
        """How many rows have an id that one of `others` has too."""
        query = f"SELECT count(*) FROM {self.table.view} WHERE {self.sql} IN ({all_ids(others)})"
        return int(self.table.rows(query)[0][0])


def all_ids(keys: Sequence[Key]) -> str:
    """SQL for every `id` in some columns. Those of one table are collected in one pass over it."""
    tables = dict.fromkeys(key.table for key in keys)
    lists = {table: ", ".join(key.sql for key in keys if key.table is table) for table in tables}
    return " UNION ALL ".join(f"SELECT unnest([{lists[t]}]) AS id FROM {t.view}" for t in tables)


def _as_text(table: Table, column: int) -> str:
    cell, kind = f"c{column}", table.types[column]
    if kind in ("FLOAT", "DOUBLE"):
        return _whole_number(table, column, cell, 24 if kind == "FLOAT" else 53)
    if kind.startswith("DECIMAL"):
        return rf"regexp_replace({cell}::VARCHAR, '\.0+$', '')"
    if NUMBER_TYPES.fullmatch(kind):
        return f"{cell}::VARCHAR"
    if not table.dialect.is_text:
        # Text files have their accents composed as they are copied.
        return f"nfc_normalize({cell}::VARCHAR)"
    # pandas writes integers that once met a NaN like `7.0`.
    sample, is_other = table.samples[column], f"NOT regexp_full_match({cell}, '{WRITTEN_FLOAT}')"
    are_floats = "." in "".join(sample) and all(re.fullmatch(WRITTEN_FLOAT, t) for t in sample)
    if are_floats and not table.first_where(is_other, "1"):
        return _whole_number(table, column, f"{cell}::DOUBLE", 53)
    return cell


def _whole_number(table: Table, column: int, number: str, bits: int) -> str:
    # 2^53 itself is what 2^53 + 1 rounds to.
    is_wrong = f"{number} <> floor({number}) OR abs({number}) >= {2**bits}"
    if found := table.first_where(is_wrong, number):
        raise SignaError(
            f"{found[0]} has the id {found[1]} in the floating-point column "
            f"{table.columns[column]}. Such ids must be whole and below 2^{bits}, past which they "
            "lose digits. Export the column as integers or as text."
        )
    return f"{number}::BIGINT::VARCHAR"


def node_key(table: Table, given: str | None, end_names: Sequence[str], ends: Sequence[Key]) -> Key:
    """`given` is the name that --id gives. `ends` are the edges' columns, if there are edges."""
    usual = table.named(names.NODE_IDS)
    if given == ROW_NUMBER and not usual:
        return _by_row(table)
    if given and (table.find(given) is not None or not usual):
        return Key.of(table, table.require(given))
    kinds = {names.kind_of(end)[:1] for end in end_names} - {()}
    id_like = [n for n, name in enumerate(table.columns) if names.is_id_like(name)]
    # `user_id` beside edges of `user_1,user_2`
    like_edges = [n for n in id_like if names.kind_of(table.columns[n]) in kinds]
    named_ids = [n for n in id_like if names.words(table.columns[n])[-1:] == ["id"]]
    # A data frame's unnamed index, unless the frame begins with names of its own.
    index = [] if named_ids or table.types[0] == "VARCHAR" else table.named({"index level 0"})
    candidates = usual or like_edges or index or sorted({0, *named_ids})
    if len(candidates) > 1:
        raise question(
            f"Which column of {table.name} holds the node ids? The candidates are "
            f"{table.listing(candidates)}.",
            {flag("id", table.spelled(n)): "" for n in candidates[:3]},
        )
    is_entry = candidates == table.named(names.FEATURE_IDS) and table.named(names.FEATURE_VALUES)
    if is_entry and not like_edges:
        raise SignaError(
            f"{table.name} has features and their values, but no column of nodes. Add one, or pass "
            f"{flag('id', table.spelled(candidates[0]))} if that column holds the node ids."
        )
    if candidates != [0] or usual or 0 in id_like or not _lacks_ids(table, ends):
        return Key.of(table, candidates[0])
    # Row i is taken for the id i only if the edges run from 0 to the last row.
    span = f"SELECT min(n), max(n) FROM (SELECT TRY_CAST(id AS BIGINT) n FROM ({all_ids(ends)}))"
    if not ends or table.rows(span) != [(0, table.num_rows - 1)]:
        raise SignaError(
            f"{table.name} seems to have no id column, and the ids in the edges are not the "
            f"numbers of its {table.num_rows:,} rows. Add or name an id column, or pass "
            f"--id {ROW_NUMBER} if its first row is the id 0, its second the id 1, and so on."
        )
    return _by_row(table)


def _lacks_ids(table: Table, ends: Sequence[Key]) -> bool:
    """Whether the first column holds values like the others, and no ids."""
    first, sort = table.samples[0], table.sorts[0]
    if table.role == "labels":
        return len(table.columns) == 1
    if sort == "fraction":
        return bool(ends) and not any(end.mentions(first[0]) for end in ends)
    is_matrix = table.role == "features" and not table.has_names and sort == "whole"
    return is_matrix and len(set(first)) < len(first)


def _by_row(table: Table) -> Key:
    query = f"SELECT *, row_number() OVER () - 1 FROM {table.view}"
    return Key.of(table.derived(query, [*table.columns, ROW_NUMBER]), len(table.columns))


def side_key(table: Table, sides: Sequence[str]) -> Key:
    """In a bipartite graph, the id column is the one that has the name of a side."""
    found = [(n, side) for side, end in enumerate(sides) for n in table.named({names.plain(end)})]
    if len(found) != 1:
        raise SignaError(
            f"In a bipartite graph each node table describes one side, so {table.name} needs "
            f"exactly one column named {' or '.join(sides)}."
        )
    return Key.of(table, *found[0])
