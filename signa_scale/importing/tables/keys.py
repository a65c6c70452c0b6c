"""Which columns hold node ids, and ids of any type as text that joins exactly."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.options import ROW_NUMBER, TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.table import FLOATS, INTEGERS, Table
from signa_scale.importing.values import sort_of

WRITTEN_FLOAT = r"-?\d+\.0+|-?\d(\.\d+)?(e\+\d+|E\+0\d)"
NO_COLUMN = -1
TOTALS = ("Total", "TOTAL", "Totals", "Grand Total", "Sum")


class Key(NamedTuple):
    """An id column. In a bipartite graph, `side` keeps user 7 apart from item 7."""

    table: Table
    column: int
    sql: str
    side: int = 0

    @classmethod
    def of(cls, table: Table, column: int, side: int = 0) -> "Key":
        return cls(table, column, _as_text(table, column), side)

    @classmethod
    def by_row(cls, table: Table) -> "Key":
        """For a table without ids, whose row i belongs to the id i."""
        numbered = f"SELECT *, row_number() OVER () - 1 AS row_id FROM {table.view}"
        table.view = table.database.new_name()
        table.rows(f"CREATE VIEW {table.view} AS {numbered}")
        return cls(table, NO_COLUMN, "row_id::VARCHAR")

    @property
    def name(self) -> str:
        return ROW_NUMBER if self.column == NO_COLUMN else self.table.columns[self.column]

    def mentions(self, node_id: str) -> bool:
        query = f"SELECT 1 FROM {self.table.view} WHERE {self.sql} = ? LIMIT 1"
        return bool(self.table.rows(query, node_id))

    def count_shared(self, others: Sequence["Key"]) -> int:
        """How many rows have an id that one of `others` has too."""
        ids = " UNION ALL ".join(f"SELECT {key.sql} FROM {key.table.view}" for key in others)
        query = f"SELECT count(*) FROM {self.table.view} WHERE {self.sql} IN ({ids})"
        return int(self.table.rows(query)[0][0])

    @property
    def is_typed_text(self) -> bool:
        kind = "BIGINT" if self.column == NO_COLUMN else self.table.types[self.column]
        return self.table.has_users_types and not (INTEGERS.match(kind) or FLOATS.match(kind))

    def refuse_total(self) -> None:
        """A spreadsheet's last row, with `Total` for an id and gaps between its sums."""
        cells = ", ".join(f"c{n}" for n in range(min(len(self.table.columns), 50)))
        is_total = f"{self.sql} IN {TOTALS} AND list_count([{cells}]) < len([{cells}])"
        if self.table.dialect and (found := self.table.first_where(is_total, "1")):
            raise SignaError(f"{found[0]} looks like a row of totals, not a node. Delete it.")

    def refuse_empty(self) -> None:
        if found := self.table.first_where(f"coalesce({self.sql}, '') = ''", "1"):
            raise SignaError(
                f"{found[0]} has no id in column {self.name}. Fill it in or delete the row."
            )


def _as_text(table: Table, column: int) -> str:
    cell, kind = f"c{column}", table.types[column]
    if table.dialect is not None:
        # Trimming is slow, so it is kept to the files and cells that may need it.
        if table.dialect.may_be_padded:
            is_padded = f"{cell} < '!' OR suffix({cell}, ' ') OR suffix({cell}, '\t')"
            is_padded += f" OR contains({cell}, '\u00a0')"
            cell = f"CASE WHEN {is_padded} THEN {table.text(column)} ELSE {cell} END"
        if _holds_written_floats(table, column, cell):
            return _whole_number(table, column, f"({cell})::DOUBLE", 53)
        return cell
    if kind in ("FLOAT", "DOUBLE"):
        return _whole_number(table, column, cell, 24 if kind == "FLOAT" else 53)
    if FLOATS.match(kind):
        return rf"regexp_replace({cell}::VARCHAR, '\.0+$', '')"
    # Text files have their accents composed as they are copied.
    return f"{cell}::VARCHAR" if INTEGERS.match(kind) else f"nfc_normalize({cell}::VARCHAR)"


def _holds_written_floats(table: Table, column: int, cell: str) -> bool:
    """Whether every id is written like `7.0`, as pandas writes integers that once met a NaN."""
    sample = table.sample(column)
    if not any("." in text for text in sample) or not all(
        re.fullmatch(WRITTEN_FLOAT, t) for t in sample
    ):
        return False
    return table.first_where(f"NOT regexp_full_match({cell}, '{WRITTEN_FLOAT}')", "1") is None


def _whole_number(table: Table, column: int, number: str, bits: int) -> str:
    # 2^53 itself is what 2^53 + 1 rounds to.
    if found := table.first_where(
        f"{number} <> floor({number}) OR abs({number}) >= {2**bits}", number
    ):
        raise SignaError(
            f"{found[0]} has the id {found[1]} in the floating-point column "
            f"{table.columns[column]}. Such ids must be whole and below 2^{bits}, past which they "
            "lose digits. Export the column as integers or as text."
        )
    return f"{number}::BIGINT::VARCHAR"


def node_key(
    table: Table, edge_ends: Sequence[str], ends: Sequence[Key], options: TableOptions
) -> Key:
    """`edge_ends` names the edges' ends, and `ends` are their columns, if there are edges."""
    if options.bipartite:
        return _one_side(table, edge_ends)
    has_usual_id = bool(table.named(names.NODE_IDS))
    if options.id == ROW_NUMBER and not has_usual_id:
        return Key.by_row(table)
    if options.id and (table.find(options.id) is not None or not has_usual_id):
        return Key.of(table, table.require(options.id))
    kinds = {names.kind_of(end)[:1] for end in edge_ends}
    every = range(len(table.columns))
    id_like = [n for n in every if names.is_id_like(table.columns[n])]
    # `user_id` beside edges of `user_1,user_2`
    like_edges = [n for n in id_like if names.kind_of(table.columns[n]) in kinds - {()}]
    named_ids = [n for n in id_like if names.words(table.columns[n])[-1:] == ["id"]]
    first = [0] if named_ids in ([], [0]) else sorted({0, *named_ids})
    # A data frame's unnamed index, unless the frame begins with names of its own.
    index = [] if named_ids or table.types[0] == "VARCHAR" else table.named({"index level 0"})
    candidates = table.named(names.NODE_IDS) or like_edges or index or first
    if len(candidates) > 1:
        raise question(
            f"Which column of {table.name} holds the node ids? The candidates are "
            f"{table.listing(candidates)}.",
            {flag("id", table.spelled(n)): "" for n in candidates[:3]},
        )
    if candidates == [0] and 0 not in id_like and not has_usual_id and _lacks_ids(table, ends):
        _check_row_numbers(table, ends)
        return Key.by_row(table)
    return Key.of(table, candidates[0])


def _lacks_ids(table: Table, ends: Sequence[Key]) -> bool:
    """Whether the first column holds values like the others, and no ids."""
    first = table.sample(0)
    if table.role == "labels":
        return len(table.columns) == 1
    if sort_of(first) == "fraction":
        return bool(ends) and not any(end.mentions(first[0]) for end in ends)
    is_matrix = table.role == "features" and not table.has_names and sort_of(first) == "whole"
    return is_matrix and len(set(first)) < len(first)


def _check_row_numbers(table: Table, ends: Sequence[Key]) -> None:
    """Row i is taken for the id i only if the edges run from 0 to the last row."""
    spans = [
        end.table.rows(
            f"SELECT min(n), max(n) FROM (SELECT TRY_CAST({end.sql} AS BIGINT) AS n "
            f"FROM {end.table.view})"
        )[0]
        for end in ends
    ]
    limits = [limit for span in spans for limit in span if limit is not None]
    if (min(limits, default=None), max(limits, default=None)) != (0, table.num_rows - 1):
        raise SignaError(
            f"{table.name} seems to have no id column, and the ids in the edges are not the "
            f"numbers of its {table.num_rows:,} rows. Add or name an id column, or pass "
            f"--id {ROW_NUMBER} if its first row is the id 0, its second the id 1, and so on."
        )


def _one_side(table: Table, edge_ends: Sequence[str]) -> Key:
    matches = [
        (column, side)
        for side, end in enumerate(edge_ends)
        for column in table.named({names.plain(end)})
    ]
    if len(matches) != 1:
        choices = " or ".join(edge_ends)
        raise SignaError(
            f"In a bipartite graph each node table describes one side, so {table.name} needs "
            f"exactly one column named {choices}."
        )
    return Key.of(table, *matches[0])
