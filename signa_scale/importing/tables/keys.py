"""Which columns hold node ids, and ids of any type as text that joins exactly."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions
from signa_scale.importing.tables import names
from signa_scale.importing.tables.table import FLOATS, INTEGERS, Table

WRITTEN_FLOAT = r"-?\d+\.0+|-?\d(\.\d+)?e\+\d+"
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

    @property
    def name(self) -> str:
        return self.table.columns[self.column]

    @property
    def is_typed_text(self) -> bool:
        kind = self.table.types[self.column]
        return self.table.dialect is None and not (INTEGERS.match(kind) or FLOATS.match(kind))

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
    return f"{cell}::VARCHAR"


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


def edge_keys(table: Table, options: TableOptions) -> tuple[Key, Key]:
    if len(table.columns) < 2:
        raise SignaError(f"{table.name} has one column, and an edge needs two. Try --delimiter.")
    usual = names.edge_ends(table.columns)
    if options.source or options.target:
        if not (options.source and options.target):
            raise SignaError("Give both --source and --target.")
        ends = table.require(options.source), table.require(options.target)
    else:
        ends = _usual_ends(table, usual)
    if ends[0] == ends[1]:
        raise SignaError("--source and --target must be different columns.")
    kinds = [names.kind_of(table.columns[column]) for column in ends]
    is_pair = bool(names.edge_ends([table.columns[column] for column in sorted(ends)]))
    is_named = table.dialect is None or table.dialect.has_header
    if (
        options.bipartite is None
        and is_named
        and not is_pair
        and all(kinds)
        and kinds[0] != kinds[1]
    ):
        raise SignaError(
            f"In {table.name}, {table.columns[ends[0]]} and {table.columns[ends[1]]} seem to name "
            "different kinds of node. "
            "Pass --bipartite if an id in one is not the same node as that id in the other, or "
            "--no-bipartite if it is."
        )
    return Key.of(table, ends[0]), Key.of(table, ends[1], int(bool(options.bipartite)))


def _usual_ends(table: Table, usual: list[tuple[int, int]]) -> tuple[int, int]:
    if len(usual) == 1:
        return usual[0]
    every = range(len(table.columns))
    ids = [
        n for n in every if names.is_id_like(table.columns[n]) and names.kind_of(table.columns[n])
    ]
    for candidates in (list(every), ids):
        if len(candidates) == 2 and not usual:
            return candidates[0], candidates[1]
    choices = sorted({column for pair in usual for column in pair}) or list(every)
    raise SignaError(
        f"Which columns of {table.name} are an edge's ends? The candidates are "
        f"{table.listing(choices)}. Name two with --source and --target."
    )


def node_key(table: Table, edge_ends: Sequence[str], options: TableOptions) -> Key:
    if options.bipartite:
        return _one_side(table, edge_ends)
    if options.id and (table.find(options.id) is not None or not table.named(names.NODE_IDS)):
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
        raise SignaError(
            f"Which column of {table.name} holds the node ids? The candidates are "
            f"{table.listing(candidates)}. Name one with --id."
        )
    return Key.of(table, candidates[0])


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
