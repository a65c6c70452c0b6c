"""An edge table in any layout, as two columns of ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.ends import basket_mark, choose_ends
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import JOINER, canonical, list_mark, sort_of


class Edges(NamedTuple):
    ends: tuple[Key, Key]
    # Columns that also name the nodes without edges.
    listed: list[Key]
    summary: list[str]


def read_edges(table: Table, options: TableOptions) -> Edges:
    sides, layout = (0, int(bool(options.bipartite))), options.layout
    if layout is None and not options.source:
        layout = _layout(table)
    if layout == "matrix":
        return _from_matrix(table, sides)
    if layout == "transposed":
        return _from_two_rows(table, sides)
    is_folded = bool(table.dialect and table.dialect.is_folded)
    ends = (0, 1) if is_folded else choose_ends(table, options)
    summary = [*table.headings(), f"  ends, direction ignored: {table.listing(ends)}"]
    if others := [n for n in range(len(table.columns)) if n not in ends and table.columns[n]]:
        summary.append(f"  ignored (weights and times are not used): {table.listing(others)}")
    if is_folded or layout == "lists" or any(table.types[n].endswith("]") for n in ends):
        summary.append("  lists: one edge for each member")
        return _from_lists(table, ends, sides)._replace(summary=summary)
    return Edges((Key.of(table, ends[0]), Key.of(table, ends[1], sides[1])), [], summary)


def _layout(table: Table) -> str | None:
    """`matrix` if the table can be nothing else, and a question if it has just two long rows."""
    width = len(table.columns)
    if width < 3 or (table.dialect and table.dialect.declared):
        return None
    has_row_ids = _has_row_ids(table)
    columns = [table.sample(n) for n in range(has_row_ids, min(width, 50))]
    sorts = set(map(sort_of, columns))
    if not table.has_names and len(columns[0]) == 2 and sorts in ({"whole"}, {"text"}):
        raise question(
            f"{table.name} has two rows of {width:,} cells.",
            {
                "--layout transposed": "if they are the sources and the targets, as in edge_index",
                "--source 1 --target 2": "if each row is an edge",
            },
        )
    if not sorts <= {"whole", "fraction", "empty"} or (
        table.has_names and not has_row_ids and names.edge_ends(table.columns)
    ):
        return None
    corner = [list(map(canonical, cells[: len(columns)])) for cells in columns]
    are_flags = {cell for cells in corner for cell in cells} <= {"0", "1"}
    is_symmetric = corner == list(map(list, zip(*corner, strict=False)))
    diagonal = {row[n] for n, row in enumerate(corner) if n < len(row)}
    # A few edges with weights can be symmetric, or have zeros on the diagonal, by chance.
    has_zeros = diagonal == {"0"}
    is_likely = (is_symmetric or has_zeros) if width > 4 else (is_symmetric and len(diagonal) == 1)
    is_matrix = has_row_ids or are_flags or is_likely
    return "matrix" if is_matrix and table.num_rows == width - has_row_ids else None


def _has_row_ids(table: Table) -> bool:
    """Whether the first column repeats the header, as in a matrix saved with its names."""
    has_header = table.dialect is None or table.dialect.has_header
    return has_header and bool(ids := table.sample(0)) and set(ids) <= set(table.columns[1:])


def _from_matrix(table: Table, sides: Sequence[int]) -> Edges:
    has_row_ids = _has_row_ids(table) or not table.columns[0] or sort_of(table.sample(0)) == "text"
    numbers = range(has_row_ids, len(table.columns))
    has_header = table.dialect is None or table.dialect.has_header
    across = table.columns[has_row_ids:] if has_header else list(map(str, range(len(numbers))))
    if not sides[1] and table.num_rows != len(across):
        raise SignaError(
            f"An adjacency matrix is square, and {table.name} has {table.num_rows:,} rows and "
            f"{len(across):,} columns. Pass --bipartite if they are different kinds of node."
        )
    down = list(map(str, range(table.num_rows))) if sides[1] else across
    if has_row_ids:
        (down,) = table.head([0], table.num_rows)
        across = across if has_header or sides[1] else down
    query = f"SELECT {', '.join(f'c{n}' for n in numbers)} FROM {table.with_numbers(numbers)}"
    entries, done = [], 0
    for batch in table.batches(query, len(numbers)):
        values = np.stack([cells.fill_null(0).to_numpy() for cells in batch.columns], axis=1)
        entries.append(np.argwhere(values) + np.array([done, 0]))
        done += len(batch)
    rows, columns = np.concatenate(entries).T
    pairs = _held(table, row=pa.array(down).take(rows), column=pa.array(across).take(columns))
    listed = [
        Key.of(_held(table, id=ids), 0, s) for ids, s in zip((down, across), sides, strict=True)
    ]
    summary = [*table.headings(), "  an adjacency matrix: each cell that is not 0 is an edge"]
    return Edges((Key.of(pairs, 0), Key.of(pairs, 1, sides[1])), listed, summary)


def _from_two_rows(table: Table, sides: Sequence[int]) -> Edges:
    rows = list(zip(*table.head(range(len(table.columns)), 3), strict=True))
    if len(rows) != 2:
        raise SignaError(f"--layout transposed is for two rows, which {table.name} does not have.")
    if all(sort_of(row) == "whole" and "e+" in row[0] for row in rows):
        rows = [tuple(str(int(float(cell))) for cell in row) for row in rows]
    pairs = _held(table, source=rows[0], target=rows[1])
    summary = [*table.headings(), "  ends, direction ignored: the two rows"]
    return Edges((Key.of(pairs, 0), Key.of(pairs, 1, sides[1])), [], summary)


def _from_lists(table: Table, ends: Sequence[int], sides: Sequence[int]) -> Edges:
    def member(column: int, other: int) -> str:
        own = table.sample(column)
        mark = basket_mark(own, table.sample(other)) or list_mark(own)
        has_spaces = column == ends[1] and any(" " in cell for cell in own)
        return table.member(column, mark or (" " if has_spaces else JOINER))

    heads = f"SELECT {member(*ends)} AS source, * FROM {table.view}"
    pairs = f"SELECT source, {member(*ends[::-1])} AS target FROM ({heads})"
    columns = [table.columns[n] for n in ends]
    edges = _derived(table, f"SELECT * FROM ({pairs}) WHERE target <> ''", columns)
    listed = Key.of(_derived(table, f"SELECT source FROM ({heads})", columns[:1]), 0)
    return Edges((Key.of(edges, 0), Key.of(edges, 1, sides[1])), [listed], [])


def _held(table: Table, **columns: Sequence[str]) -> Table:
    relation = table.database.connection.from_arrow(pa.table(columns))
    return _Reshaped(table, relation, list(columns))


def _derived(table: Table, query: str, columns: list[str]) -> Table:
    return _Reshaped(table, table.database.connection.sql(query), columns)


class _Reshaped(Table):
    """Pairs made from a table of another layout. Its rows are not the user's rows."""

    def __init__(self, origin: Table, relation: object, columns: list[str]) -> None:
        super().__init__(origin.database, origin.name, origin.role, relation, columns)
        self._origin = origin
        if origin.dialect:
            self.dialect = origin.dialect._replace(has_header=False)

    @property
    def has_users_types(self) -> bool:
        return False

    def explain(self, complaint: str) -> str | None:
        return self._origin.explain(complaint)

    def locate(self, place: int) -> str:
        return self.name
