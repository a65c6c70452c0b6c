"""From edge, node, feature and label tables to a `GraphSource`."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError, listing
from signa_scale.importing.options import TableOptions
from signa_scale.importing.source import Chunks, GraphSource
from signa_scale.importing.tables import indexed, summary
from signa_scale.importing.tables.features import FeatureMatrix, choose_columns, match_columns
from signa_scale.importing.tables.json_map import json_as_parquet
from signa_scale.importing.tables.keys import TOTALS, Key, edge_keys, node_key
from signa_scale.importing.tables.long import long_columns
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.roles import Encoder, Place, Roles, spread_over_nodes
from signa_scale.importing.tables.table import Database, Table
from signa_scale.store.graph import Role
from signa_scale.store.schema import Schema


class TableReader:
    """`sources` pairs each table or array with its role: edges, nodes, features or labels."""

    def __init__(
        self,
        sources: Sequence[tuple[str, Any]],
        options: TableOptions,
        scratch: Path,
        like: Schema | None,
    ) -> None:
        """With `like`, the features are those of an earlier graph: its columns and categories."""
        try:
            codecs.lookup(options.encoding)
        except LookupError:
            raise SignaError(f"There is no encoding named {options.encoding}.") from None
        self._options, self._database = options, Database(scratch)
        self.notes: list[str] = []
        self._like, earlier = like if like and like.columns else None, like or Schema()
        if earlier.kinds:
            self._options = options = replace(options, bipartite=True)
        self._ends, self._end_names = None, earlier.edge_columns
        if (edge_source := dict(sources).get("edges")) is not None:
            edges = self._open("edges", indexed.plain_table("edges", edge_source))
            self._ends = edge_keys(edges, _as_before(options, edges, earlier))
            self._end_names = [end.name for end in self._ends]
        keys = self._open_node_tables([part for part in sources if part[0] != "edges"], earlier)
        self._long = [key for key in keys if key.table.role != "labels" and long_columns(key)]
        self._wide = [key for key in keys if key not in self._long]

    def close(self) -> None:
        self._database.close()

    def _open_node_tables(self, sources: Sequence[tuple[str, Any]], earlier: Schema) -> list[Key]:
        """The id column of each part. Those that have none are given one."""
        sides = self._end_names if self._options.bipartite else []
        id_names = [self._options.id or "id", *sides, *earlier.id_columns]
        keys: dict[int, list[Key]] = {}
        nodes, node_source = None, None
        labelled: tuple[Key, Any] | None = None
        # The parts with ids of their own go first, because the others may refer to their rows.
        is_indexed = [indexed.is_indexed(role, source, id_names) for role, source in sources]
        for n in sorted(range(len(sources)), key=is_indexed.__getitem__):
            role, source = sources[n]
            if (
                is_indexed[n]
                and nodes is None
                and labelled
                and indexed.is_beside(source, labelled[1])
            ):
                keys[n] = self._open_indexed(role, source, *labelled)
            elif is_indexed[n]:
                keys[n] = self._open_indexed(role, source, nodes, node_source)
            else:
                table = self._open(role, indexed.plain_table(role, source))
                options = _as_before(self._options, table, earlier)
                keys[n] = [node_key(table, self._end_names, options)]
                if role == "labels":
                    labelled = keys[n][0], source
            lists_nodes = role != "labels" and (not is_indexed[n] or hasattr(source, "iloc"))
            if nodes is None and lists_nodes and not long_columns(keys[n][0]):
                nodes, node_source = keys[n][0], source
        return [key for n in sorted(keys) for key in keys[n]]

    def _open_indexed(
        self, role: str, source: Any, nodes: Key | None, node_source: Any
    ) -> list[Key]:
        index_name = source.index.name if hasattr(source, "iloc") else None
        name = "id" if index_name is None else str(index_name)
        try:
            ids = indexed.row_ids(role, source, nodes, node_source)
            parts = indexed.with_ids(role, source, ids, name)
        except pa.ArrowException as error:
            raise SignaError(f"Cannot read the {role}: {error}") from error
        tables = [self._open(*part) for part in parts]
        if self._options.bipartite:
            return [node_key(table, self._end_names, self._options) for table in tables]
        return [Key.of(table, 0) for table in tables]

    def _open(self, role: str, source: Any) -> Table:
        if not (isinstance(source, Path) and ".json" in map(str.lower, source.suffixes[-2:])):
            return Table(self._database, source, role, self._options)
        if role in ("edges", "labels"):
            raise SignaError(
                f"{source}: JSON is read for features only. Give the {role} as CSV or Parquet."
            )
        copy = self._database.scratch / f"{self._database.new_name()}.parquet"
        table = Table(
            self._database,
            json_as_parquet(source, copy, self._options.encoding),
            "json",
            self._options,
        )
        table.name = str(source)
        return table

    def read(self) -> GraphSource:
        roles, like = Roles(self._wide, self._options), self._like
        if like:
            chosen = match_columns(self._wide, like)
            uses = roles.reserved() | dict.fromkeys(chosen, "features")
        else:
            chosen, uses = choose_columns(self._wide, roles)
        numbering = self._number(roles.graph_id)
        nodes_of = {key.table: numbering.of_rows(key) for key in self._wide}

        def spread(place: Place, encode: Encoder) -> Array:
            return spread_over_nodes(place, encode, nodes_of[place.table], numbering.num_nodes)

        (labels, class_names), splits = roles.read_labels(spread), roles.read_split(spread)
        trains = None if splits is None else splits[:, 0] == Role.TRAIN
        matrix = FeatureMatrix(chosen, self._long, nodes_of, numbering, trains, like)
        self.notes += summary.describe_edges(self._ends) if self._ends else ()
        for key in self._wide:
            self.notes += summary.describe_nodes(
                key, uses, len(nodes_of[key.table]), numbering.num_nodes
            )
        self.notes += summary.describe_features(matrix, self._long, numbering.num_nodes)
        self.notes += [f"Classes: {listing(class_names)}."] if class_names else []
        if strays := numbering.strays():
            self.notes.append(f"The ids are integers but for {listing(strays)}, kept as nodes.")
        keys = [*(self._ends or ()), *self._wide]
        schema = Schema(
            columns=matrix.columns if matrix.width else [],
            class_names=class_names,
            integer_ids=numbering.are_integers
            and not all(key.is_typed_text for key in keys or self._long),
            id_columns=[key.name for key in self._wide],
            edge_columns=self._end_names,
            kinds=self._end_names if self._options.bipartite else [],
            num_first_kind=numbering.num_first_side if self._options.bipartite else 0,
        )
        return GraphSource(
            numbering.num_nodes,
            self._edges(numbering),
            Chunks(matrix.chunks) if matrix.width else None,
            labels,
            splits,
            numbering.graph_ptr() if roles.graph_id else None,
            ids=numbering.ids(),
            schema=schema,
            notes=self.notes,
        )

    def _number(self, graph_id: Place | None) -> Numbering:
        """Node tables say which nodes there are. Without one, every id mentioned is a node."""
        every, policy = [*(self._ends or ()), *self._wide, *self._long], self._options.unknown_ids
        lists = [key for key in self._wide if key.table.role != "labels"]
        listed_sides = set() if policy == "keep" else {key.side for key in lists}
        keys = [key for key in every if key in lists or key.side not in listed_sides]
        graphs = None
        if graph_id:
            if self._options.bipartite:
                raise SignaError("A bipartite graph cannot also have a graph-id column.")
            graphs = next(key for key in self._wide if key.table is graph_id.table), graph_id.column
        numbering = Numbering(self._database, keys, graphs, drop_unknown=policy == "drop")
        if any(map(numbering.has, TOTALS)):
            for key in every:
                key.refuse_total()
        if self._ends:
            self._check_header(self._ends, numbering)
            for key in (*self._wide, *self._long) if policy != "keep" else ():
                if key.side not in listed_sides:
                    _check_overlap(key, self._ends)
        return numbering

    def _check_header(self, ends: tuple[Key, Key], numbering: Numbering) -> None:
        table = ends[0].table
        is_guessed = table.dialect and table.dialect.has_header and self._options.header is None
        if is_guessed and all(numbering.has(end.name) for end in ends):
            raise SignaError(
                f"The header of {table.name} ({ends[0].name}, {ends[1].name}) also occurs as node "
                "ids. Delete any repeat of it, or pass --header or --no-header."
            )

    def _edges(self, numbering: Numbering) -> Iterator[Array]:
        if self._ends:
            yield from numbering.edges(self._ends)
        if numbering.num_dropped:
            self.notes.append(f"Dropped {numbering.num_dropped:,} rows with unknown ids.")


def _check_overlap(key: Key, ends: tuple[Key, Key]) -> None:
    """Where no node table vouches for the ids, another file's may be of a different scheme."""
    edges, table = ends[0].table, key.table
    ids = ", ".join(end.sql for end in ends if end.side == key.side)
    mentioned = f"SELECT DISTINCT unnest([{ids}]) FROM {edges.view}"
    if not table.rows(f"SELECT 1 FROM {table.view} WHERE {key.sql} IN ({mentioned}) LIMIT 1"):
        raise SignaError(
            f"No id in column {key.name} of {table.name} occurs in {edges.name}. Name the right "
            "column with --id, or pass --unknown-ids keep."
        )


def _as_before(options: TableOptions, table: Table, earlier: Schema) -> TableOptions:
    """Use an earlier graph's id columns, where this table has them and no flag differs."""
    if table.role != "edges":
        known = [name for name in earlier.id_columns if name in table.columns]
        return replace(options, id=options.id or next(iter(known), None))
    if options.source or not earlier.edge_columns or set(earlier.edge_columns) - set(table.columns):
        return options
    source, target = earlier.edge_columns
    return replace(options, source=source, target=target, bipartite=bool(earlier.kinds))
