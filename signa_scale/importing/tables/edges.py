"""An edge table in any layout, as a table with a row for each edge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.dialect import Dialect
from signa_scale.importing.tables.ends import choose_ends
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbers import columns_as_numbers
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import BRACKETED, NUMERIC, list_mark, members


class Edges(NamedTuple):
    # Two columns of one table, whose other columns describe the edges.
    ends: tuple[Key, Key]
    # Columns that also name the nodes without edges.
    listed: list[Key]
    summary: str


def read_edges(table: Table, options: TableOptions) -> Edges:
    side, layout = int(bool(options.bipartite)), options.layout
    if layout is None and not options.source:
        _check_shape(table)
    if layout == "matrix":
        return _from_matrix(table, side)
    if layout == "transposed":
        return _from_two_rows(table, side)
    is_folded = table.dialect.is_folded
    ends = (0, 1) if is_folded else choose_ends(table, options)
    summary = f"{table.heading}\n  ends: {table.listing(ends)}"
    others = [n for n, name in enumerate(table.columns) if name and n not in ends]
    if is_folded or layout == "lists" or any(table.types[n].endswith("]") for n in ends):
        summary += f"\n  ignored: {table.listing(others)}" if others else ""
        return _from_lists(table, ends, side, f"{summary}\n  lists: one edge for each member")
    if layout is None:
        _check_no_baskets(table, ends)
    return Edges((Key.of(table, ends[0]), Key.of(table, ends[1], side)), [], summary)


def _check_no_baskets(table: Table, ends: tuple[int, int]) -> None:
    for own, other in (ends, ends[::-1]):
        if mark := _basket_mark(table, own, other):
            example = max(table.samples[own], key=lambda cell: cell.count(mark))
            raise question(
                f"In {table.name}, {example[:60]!r} could be one id or a list of several ids.",
                {"--layout lists": "for an edge to each", "--layout pairs": "if it is one id"},
            )


def _check_shape(table: Table) -> None:
    """Two long rows, or a square of numbers, may hold the edges in another layout."""
    width = len(table.columns)
    if width < 3 or table.dialect.declared or names.names_edge_ends(table.columns):
        return
    columns, sorts = table.samples[:50], table.sorts[:50]
    # A few edges with weights make a small square too, but rarely with one value on its diagonal.
    diagonal = {cells[n] for n, cells in enumerate(columns) if cells[n:]}
    are_flags = set().union(*columns) <= {"0", "1"}
    is_likely = width > 4 or len(diagonal) == 1 or are_flags or _has_row_ids(table)
    are_numbers = set(sorts[1:]) <= {*NUMERIC, "empty"}
    if not table.has_names and len(columns[0]) == 2 and set(sorts) in ({"whole"}, {"text"}):
        reading = {"--layout transposed": "if two rows are sources and targets, as in edge_index"}
    elif are_numbers and is_likely and table.num_rows == width - _has_row_ids(table) > 2:
        reading = {"--layout matrix": "if it is an adjacency matrix"}
    else:
        return
    raise question(
        f"{table.name} has {table.num_rows:,} rows of {width:,} cells.",
        reading | {"--source 1 --target 2": "if each row is an edge"},
    )


def _has_row_ids(table: Table) -> bool:
    """Whether the first column names the rows, as in a matrix saved with its names."""
    ids = set(table.samples[0])
    repeats_header = table.dialect.has_header and bool(ids) and ids <= set(table.columns[1:])
    return repeats_header or not table.columns[0] or table.sorts[0] == "text"


def _from_matrix(table: Table, side: int) -> Edges:
    has_header, has_row_ids = table.dialect.has_header, _has_row_ids(table)
    numbers = range(has_row_ids, len(table.columns))
    across = table.columns[has_row_ids:] if has_header else list(map(str, range(len(numbers))))
    if not side and table.num_rows != len(across):
        raise SignaError(
            f"An adjacency matrix is square, and {table.name} has {table.num_rows:,} rows and "
            f"{len(across):,} columns. Pass --bipartite if they are different kinds of node."
        )
    down = list(map(str, range(table.num_rows))) if side else across
    if has_row_ids:
        (down,) = table.head([0], table.num_rows)
        across = across if has_header or side else down
    entries, done = [], 0
    for batch in table.batches([f"c{n}" for n in numbers]):
        values = columns_as_numbers(table, numbers, batch.columns)
        entries.append(np.argwhere(np.nan_to_num(values).T) + np.array([done, 0]))
        done += len(batch)
    rows, columns = np.concatenate(entries).T
    pairs = _held(table, row=pa.array(down).take(rows), column=pa.array(across).take(columns))
    listed = [Key.of(_held(table, id=down), 0), Key.of(_held(table, id=across), 0, side)]
    summary = f"{table.heading}\n  an adjacency matrix: each cell that is not 0 is an edge"
    return Edges((Key.of(pairs, 0), Key.of(pairs, 1, side)), listed, summary)


def _from_two_rows(table: Table, side: int) -> Edges:
    rows = list(zip(*table.head(range(len(table.columns)), 3), strict=True))
    if len(rows) != 2:
        raise SignaError(f"--layout transposed is for two rows, which {table.name} does not have.")
    pairs = _held(table, source=rows[0], target=rows[1])
    summary = f"{table.heading}\n  ends: the two rows"
    return Edges((Key.of(pairs, 0), Key.of(pairs, 1, side)), [], summary)


def _held(table: Table, **columns: Any) -> Table:
    """Ids in memory, which mean what they would in a text file."""
    relation = table.database.connection.from_arrow(pa.table(columns))
    unplaced = replace(table, locate=lambda _: table.name, dialect=Dialect())
    return replace(unplaced, relation=relation, columns=list(columns))


def _from_lists(table: Table, ends: Sequence[int], side: int, summary: str) -> Edges:
    (first, second), cells = ends, table.samples[ends[1]]
    source = table.member(first, _basket_mark(table, first, second) or "")
    mark = next((mark for mark in "|;," if any(mark in cell for cell in cells)), " ")
    mark = "" if table.dialect.is_folded else mark
    target = table.member(second, _basket_mark(table, second, first) or mark)
    table = replace(table, locate=lambda _: table.name)
    heads = f"SELECT {source} AS source, * FROM {table.view}"
    pairs = f"SELECT * FROM (SELECT source, {target} AS target FROM ({heads}))"
    columns = [table.columns[n] for n in ends]
    edges = table.derived(f"{pairs} WHERE target::VARCHAR <> ''", columns)
    listed = table.derived(f"SELECT source FROM ({heads})", columns[:1])
    return Edges((Key.of(edges, 0), Key.of(edges, 1, side)), [Key.of(listed, 0)], summary)


def _basket_mark(table: Table, column: int, other_end: int) -> str | None:
    """What stands between the ids, if one end's cells seem to hold several, and the other's not."""
    own, other = set(table.samples[column]), set(table.samples[other_end])
    if all(map(BRACKETED.fullmatch, own)):
        return next((mark for mark in ", " if any(mark in cell for cell in own)), None)
    for mark in (mark for mark in "|;, " if any(mark in cell for cell in own)):
        counts = Counter(piece for cell in own | other for piece in set(members(cell, mark)))
        pieces = [piece for cell in own if mark in cell for piece in members(cell, mark)]
        recurring = sum(counts[piece] > 1 or piece.isdecimal() for piece in pieces)
        is_likely = 2 * recurring > len(pieces) and not any(mark in cell for cell in other)
        if is_likely or (mark == " " and list_mark(own | other) == mark):
            return mark
    return None
