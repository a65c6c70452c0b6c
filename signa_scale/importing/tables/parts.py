"""Opening every part of a graph, finding its ids, and stacking the tables that are one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from signa_scale.errors import SignaError
from signa_scale.importing.files import WORKBOOKS, format_of
from signa_scale.importing.options import ROW_NUMBER
from signa_scale.importing.tables import indexed, names
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.dialect import TextFile
from signa_scale.importing.tables.edges import Edges, read_edges
from signa_scale.importing.tables.entries import long_columns
from signa_scale.importing.tables.formats import open_table
from signa_scale.importing.tables.keys import Key, node_key, side_key
from signa_scale.importing.tables.table import Table, stack
from signa_scale.store.schema import Schema

EDGE_OPTIONS = ("source", "target", "layout", "weight", "edge_summaries")
TEXT_OPTIONS = ("header", "delimiter", "quotes", "decimal", "thousands")


class Parts:
    """`sources` pairs each table or array with its role: edges, holdout, nodes and so on."""

    def __init__(self, database: Database, sources: Sequence[tuple[str, Any]], earlier: Schema):
        self._database, self._earlier, options = database, earlier, database.options
        self.options = replace(
            options,
            bipartite=True if earlier.kinds else options.bipartite,
            weight=options.weight or earlier.weight_column,
        )
        self.edges: list[Edges] = []
        self.held_out: list[Edges] = []
        # Every column that names the nodes of edges, and what the first two are called.
        self.ends: list[Key] = []
        self.end_names = earlier.edge_columns
        lists = {"edges": self.edges, "holdout": self.held_out}
        for role, source in sources:
            if role in lists:
                lists[role].append(self._read_edges(self._open("edges", source)))
        keys = _stack_shards(self._open_node_tables([s for s in sources if s[0] not in lists]))
        # Tables of `node,feature,value` rows, and those with a row for each node.
        self.long = [key for key in keys if long_columns(key)]
        self.wide = [key for key in keys if key not in self.long]
        formats = {format_of(source) for _, source in sources}
        for is_usable, unusable, reason in [
            (database.copies, TEXT_OPTIONS, "no input is a text table"),
            (database.copies or ".json" in formats, ["encoding"], "no input is text"),
            (formats & set(WORKBOOKS), ["sheet"], "no input is a workbook"),
            (self.edges, EDGE_OPTIONS, "there is no table of edges"),
            (self.edges or earlier.kinds, ["bipartite"], "there are no edges"),
            (keys, ["id", "unknown_ids"], "there is no table of nodes"),
        ]:
            options.refuse(() if is_usable else unusable, reason)

    def _open(self, role: str, source: Any) -> Table:
        def is_node(text: str) -> bool:
            return role != "edges" and any(end.mentions(text) for end in self.ends)

        name = str(source) if isinstance(source, Path) else f"the {role} table"
        file = TextFile(name, role, self.options, is_node)
        return open_table(self._database, indexed.plain_table(role, source), file)

    def _read_edges(self, table: Table) -> Edges:
        if table.dialect.declared and self.options.bipartite is None:
            self.options = replace(self.options, bipartite=table.dialect.declared == "bip")
        options, known = self.options, self.end_names
        # The ends of an earlier table or graph, where this one has them and no flag differs.
        is_comparable = table.has_names or bool(self._earlier.edge_columns)
        if known and is_comparable and set(known) <= set(table.columns) and not options.source:
            is_bipartite = bool(options.bipartite)
            options = replace(options, source=known[0], target=known[1], bipartite=is_bipartite)
        edges = read_edges(table, options)
        self.ends += [*edges.ends, *edges.listed]
        self.end_names = [end.table.spelled(end.column) for end in self.ends[:2]]
        return edges

    def _key(self, role: str, source: Any, id_name: str | None = None) -> Key:
        table = self._open(role, source)
        if self.options.bipartite:
            return side_key(table, self.end_names)
        known = next((name for name in self._earlier.id_columns if name in table.columns), None)
        key = node_key(table, id_name or self.options.id or known, self.end_names, self.ends)
        if role == "labels" and len(key.table.columns) == 1:
            raise SignaError(f"{table.name} has ids, and no column of labels.")
        return key

    def _open_node_tables(self, sources: Sequence[tuple[str, Any]]) -> list[Key]:
        """The id column of each part. Those that have none are given one."""
        sides = self.end_names if self.options.bipartite else []
        id_names = [self.options.id or "id", *sides, *self._earlier.id_columns]
        is_indexed = [indexed.is_indexed(role, source, id_names) for role, source in sources]
        keys: list[list[Key]] = [[] for _ in sources]
        anchors: list[indexed.Anchor] = []
        # The parts with ids of their own go first, because the others may refer to their rows.
        for n in sorted(range(len(sources)), key=is_indexed.__getitem__):
            role, source = sources[n]
            if is_indexed[n]:
                with self._database.reading(f"the {role}"):
                    tables = indexed.with_ids(role, source, anchors)
                keys[n] = [self._key(*part, id_name=part[1].column_names[0]) for part in tables]
            else:
                keys[n] = [self._key(role, source)]
            is_anchor = not is_indexed[n] or (hasattr(source, "iloc") and role != "labels")
            if is_anchor and not long_columns(keys[n][0]):
                anchors.append(indexed.Anchor(keys[n][0], source))
        return [key for own in keys for key in own]


def _stack_shards(keys: list[Key]) -> list[Key]:
    """Tables with columns in common are one if they describe other nodes, or if they are labels."""
    groups: list[list[Key]] = []
    for key in keys:
        if group := next((group for group in groups if _continues(key, group)), None):
            group.append(key)
        else:
            groups.append([key])
    stacked = []
    for group in groups:
        first, tables = group[0], [key.table for key in group]
        table = stack(tables, [_header(key, first) for key in group]) if group[1:] else None
        stacked.append(Key.of(table, first.column, first.side) if table else first)
    return stacked


def _continues(key: Key, group: list[Key]) -> bool:
    first = group[0]
    if (key.table.role, key.side) != (first.table.role, first.side) or key.name == ROW_NUMBER:
        return False
    own, others = ({*map(names.plain, _header(k, first))} for k in (key, first))
    is_alike = len(own & others) > 1 or own == others
    is_labels = key.table.role == "labels"
    return is_alike and (is_labels or 2 * key.count_shared(group) <= key.table.num_rows)


def _header(key: Key, first: Key) -> Sequence[str]:
    """A table's column names, as far as they can be said in those of the first table."""
    table, header = key.table, first.table.columns
    is_lone_label = table.role == "labels" and len(header) == 2
    is_in_step = len(table.columns) == len(header) and key.column == first.column
    if is_in_step and (is_lone_label or not table.has_names):
        return header
    return [first.name if n == key.column else name for n, name in enumerate(table.columns)]
