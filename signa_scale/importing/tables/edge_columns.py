"""The other columns of an edge table: the weight, and the numbers that are summarised."""

from collections.abc import Iterator, Sequence

import numpy as np

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, flag
from signa_scale.importing.source import ListedEdges
from signa_scale.importing.tables import names
from signa_scale.importing.tables.columns import are_numbers
from signa_scale.importing.tables.edges import Edges
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.numbers import as_numbers
from signa_scale.store.schema import Schema


class EdgeColumns:
    """The first table decides, or an `earlier` graph does. Every table must have those columns."""

    def __init__(self, tables: Sequence[Edges], options: TableOptions, earlier: Schema | None):
        self.weight = options.weight
        self.summarised = earlier.summarised_columns if earlier else None
        self._tables = tables
        if earlier and not earlier.weight_column:
            options.refuse(["weight"], "the run was trained without weights")
        if earlier or not tables:
            return
        first = tables[0].ends[0].table
        if options.weight:
            self.weight = first.spelled(_require(tables[0], options.weight))
        if options.edge_summaries or (self.weight and options.edge_summaries is None):
            excluded = [first.find(name) for name in options.exclude]
            self.summarised = [
                first.spelled(n)
                for n in _others(tables[0])
                if n not in excluded
                and are_numbers(first.samples[n], first.sorts[n])
                and not names.is_id_like(first.columns[n])
            ]

    def not_of_edges(self, given: Sequence[str], nodes: Sequence[Key]) -> list[str]:
        """The names in `given`, less those that only an edge table has."""
        edges = [edges.ends[0].table for edges in self._tables]
        return [
            name
            for name in given
            if any(key.table.find(name) is not None for key in nodes)
            or all(table.find(name) is None for table in edges)
        ]

    def _columns(self, edges: Edges) -> list[int]:
        """The weight's first, if there is one."""
        used = [*filter(None, [self.weight]), *(self.summarised or ())]
        return [_require(edges, name) for name in used]

    def describe(self, edges: Edges) -> str:
        table, used = edges.ends[0].table, self._columns(edges)
        uses = {
            "weight": used[: bool(self.weight)],
            "summarised for each node, with the direction": used[bool(self.weight) :],
            "ignored" if used else "ignored (--weight uses numbers)": [
                n for n in _others(edges) if n not in used
            ],
        }
        lines = [f"  {use}: {table.listing(columns)}" for use, columns in uses.items() if columns]
        return "\n".join([edges.summary, *lines])

    def read(self, edges: Edges, numbering: Numbering) -> Iterator[ListedEdges]:
        table, columns = edges.ends[0].table, self._columns(edges)
        for ends, cells in numbering.edges(edges.ends, [f"c{n}" for n in columns]):
            numbers = [as_numbers(table, *pair) for pair in zip(columns, cells, strict=True)]
            weights = numbers.pop(0) if self.weight else None
            if weights is not None and np.isnan(weights).any():
                raise SignaError(
                    f"{table.where_missing(columns[0])} has no weight in {self.weight}. "
                    "Fill it in, or delete the row."
                )
            yield ListedEdges(ends, weights, np.stack(numbers, 1) if numbers else None)


def _others(edges: Edges) -> list[int]:
    ends = {end.column for end in edges.ends}
    return [n for n, name in enumerate(edges.ends[0].table.columns) if name and n not in ends]


def _require(edges: Edges, name: str) -> int:
    table = edges.ends[0].table
    if (column := table.require(name)) not in _others(edges):
        raise SignaError(f"{flag('weight', name)} names an end of the edges in {table.name}.")
    return column
