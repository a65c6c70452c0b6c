"""Opening every part of a graph, finding its ids, and stacking the tables that are one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from signa_scale.errors import SignaError
from signa_scale.importing.files import WORKBOOKS, format_of
from signa_scale.importing.options import TableOptions
from signa_scale.importing.tables import indexed, names
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.edges import Edges, read_edges
from signa_scale.importing.tables.formats import open_table
from signa_scale.importing.tables.keys import NO_COLUMN, Key, node_key
from signa_scale.importing.tables.long import long_columns
from signa_scale.importing.tables.table import Stack, Table
from signa_scale.store.schema import Schema

TEXT_OPTIONS = ("header", "delimiter", "quotes", "decimal", "thousands")


class Parts:
    """`sources` pairs each table or array with its role: edges, nodes, features or labels."""

    def __init__(
        self, database: Database, sources: Sequence[tuple[str, Any]], earlier: Schema
    ) -> None:
        options = database.options
        self._database, self._earlier, self._has_text = database, earlier, False
        self.options = replace(options, bipartite=True) if earlier.kinds else options
        self.edges: list[Edges] = []
        self.end_names = earlier.edge_columns
        for role, source in sources:
            if role == "edges":
                self._add_edges(self._open(role, indexed.plain_table(role, source)))
        keys = _stack_shards(self._open_node_tables([s for s in sources if s[0] != "edges"]))
        self.long = [key for key in keys if key.table.role != "labels" and long_columns(key)]
        self.wide = [key for key in keys if key not in self.long]
        for key in self.wide:
            if key.table.role == "labels" and len(key.table.columns) == 1 and key.column == 0:
                raise SignaError(f"{key.table.name} has ids, and no column of labels.")
        self._refuse_unusable(options, {format_of(source) for _, source in sources})

    @property
    def ends(self) -> list[Key]:
        """Every column that names the nodes of edges."""
        return [key for edges in self.edges for key in (*edges.ends, *edges.listed)]

    def _refuse_unusable(self, options: TableOptions, formats: set[str]) -> None:
        if not self._has_text:
            options.refuse(TEXT_OPTIONS, "no input is a text table")
            options.refuse(() if ".json" in formats else ["encoding"], "no input is text")
        if not formats & set(WORKBOOKS):
            options.refuse(["sheet"], "no input is a workbook")
        if not self.edges:
            options.refuse(["source", "target", "layout"], "there is no table of edges")
            options.refuse(() if self._earlier.kinds else ["bipartite"], "there are no edges")
        if not (self.wide or self.long):
            options.refuse(["id", "unknown_ids"], "there is no table of nodes")

    def _open(self, role: str, source: Any) -> Table:
        def is_node(text: str) -> bool:
            return role != "edges" and any(end.mentions(text) for end in self.ends)

        table = open_table(self._database, source, role, self.options, is_node)
        self._has_text |= table.dialect is not None
        return table

    def _add_edges(self, table: Table) -> None:
        if table.dialect and table.dialect.declared and self.options.bipartite is None:
            self.options = replace(self.options, bipartite=table.dialect.declared == "bip")
        options, known = self.options, self.end_names
        # The ends of an earlier table or graph, where this one has them and no flag differs.
        if known and table.has_names and set(known) <= set(table.columns) and not options.source:
            is_bipartite = bool(options.bipartite)
            options = replace(options, source=known[0], target=known[1], bipartite=is_bipartite)
        self.edges.append(edges := read_edges(table, options))
        if len(self.edges) == 1:
            self.end_names = [end.table.spelled(end.column) for end in edges.ends]

    def _node_key(self, table: Table) -> Key:
        known = [name for name in self._earlier.id_columns if name in table.columns]
        options = replace(self.options, id=self.options.id or next(iter(known), None))
        return node_key(table, self.end_names, self.ends, options)

    def _open_node_tables(self, sources: Sequence[tuple[str, Any]]) -> list[Key]:
        """The id column of each part. Those that have none are given one."""
        sides = self.end_names if self.options.bipartite else []
        id_names = [self.options.id or "id", *sides, *self._earlier.id_columns]
        keys: dict[int, list[Key]] = {}
        # The first table that lists the nodes, and the last of labels, each with its source.
        nodes: tuple[Key | None, Any] = None, None
        labelled = nodes
        # The parts with ids of their own go first, because the others may refer to their rows.
        is_indexed = [indexed.is_indexed(role, source, id_names) for role, source in sources]
        for n in sorted(range(len(sources)), key=is_indexed.__getitem__):
            role, source = sources[n]
            if is_indexed[n]:
                is_beside = nodes[0] is None and indexed.is_beside(source, labelled[1])
                keys[n] = self._open_indexed(role, source, *(labelled if is_beside else nodes))
            else:
                keys[n] = [self._node_key(self._open(role, indexed.plain_table(role, source)))]
                labelled = (keys[n][0], source) if role == "labels" else labelled
            lists_nodes = role != "labels" and (not is_indexed[n] or hasattr(source, "iloc"))
            if nodes[0] is None and lists_nodes and not long_columns(keys[n][0]):
                nodes = keys[n][0], source
        return [key for n in sorted(keys) for key in keys[n]]

    def _open_indexed(self, role: str, source: Any, nodes: Key | None, beside: Any) -> list[Key]:
        index_name = source.index.name if hasattr(source, "iloc") else None
        name = "id" if index_name is None else str(index_name)
        try:
            parts = indexed.with_ids(
                role, source, indexed.row_ids(role, source, nodes, beside), name
            )
        except pa.ArrowException as error:
            raise SignaError(f"Cannot read the {role}: {error}") from error
        tables = [self._open(*part) for part in parts]
        return [self._node_key(t) if self.options.bipartite else Key.of(t, 0) for t in tables]


def _stack_shards(keys: list[Key]) -> list[Key]:
    """Tables with columns in common are one if they describe other nodes, or if they are labels."""
    groups: list[list[Key]] = []
    for key in keys:
        group = next((group for group in groups if _continues(key, group)), None)
        if group is None:
            groups.append(group := [])
        group.append(key)
    return [_stacked(group) if len(group) > 1 else group[0] for group in groups]


def _continues(key: Key, group: list[Key]) -> bool:
    first = group[0]
    if (key.table.role, key.side) != (first.table.role, first.side):
        return False
    if NO_COLUMN in (key.column, first.column):
        return False
    own, others = ({*map(names.plain, _header(k, first))} for k in (key, first))
    if key.table.role == "labels":
        return len(own & others) > 1
    is_alike = len(own & others) > 1 or own == others
    return is_alike and 2 * key.count_shared(group) <= key.table.num_rows


def _header(key: Key, first: Key) -> list[str]:
    """A table's column names, as far as they can be said in those of the first table."""
    table, header = key.table, first.table.columns
    is_lone_label = table.role == "labels" and len(header) == 2 and key.column == first.column
    if len(table.columns) == len(header) and (is_lone_label or not table.has_names):
        return header
    return [first.name if n == key.column else name for n, name in enumerate(table.columns)]


def _stacked(group: list[Key]) -> Key:
    first = group[0]
    table = Stack([key.table for key in group], [_header(key, first) for key in group])
    return Key.of(table, first.column, first.side)
