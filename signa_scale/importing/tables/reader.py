"""From edge, node, feature and label tables to a `GraphSource`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError, listing
from signa_scale.importing.options import LABEL_OPTIONS, ROW_NUMBER, TableOptions
from signa_scale.importing.source import Chunks, GraphSource
from signa_scale.importing.tables import summary
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.features import FeatureMatrix, choose_columns, match_columns
from signa_scale.importing.tables.keys import TOTALS, Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.parts import Parts
from signa_scale.importing.tables.roles import Place, Roles
from signa_scale.importing.tables.targets import Targets
from signa_scale.store.graph import Role
from signa_scale.store.schema import Schema


class TableReader:
    def __init__(self, scratch: Path, options: TableOptions) -> None:
        self._database = Database(scratch, options)
        self._notes: list[str] = []

    def close(self) -> None:
        self._database.close()

    def read(self, sources: Sequence[tuple[str, Any]], like: Schema | None) -> GraphSource:
        """With `like`, the features are those of an earlier graph: its columns and categories."""
        parts = Parts(self._database, sources, like or Schema())
        options, like = parts.options, like if like and like.columns else None
        roles = Roles(parts.wide, options)
        if not roles.labels:
            options.refuse(LABEL_OPTIONS, "there are no labels")
        if like:
            options.refuse(["columns", "include"], "the features are those of the run")
            chosen = match_columns(parts.wide, like)
            uses = roles.reserved() | dict.fromkeys(chosen, "features")
        else:
            chosen, uses = choose_columns(parts.wide, roles)
        numbering = self._number(parts, roles.graph_id)
        nodes_of = {key: numbering.of_rows(key) for key in parts.wide}
        for key, nodes in nodes_of.items():
            # A label file may have a row for each label.
            if key.table.role != "labels" or any(place.table is key.table for place in chosen):
                _refuse_repeats(key, nodes, numbering)
        targets = Targets(roles, nodes_of, numbering, options)
        (labels, class_names), splits = targets.labels(), targets.splits()
        trains = None if splits is None else splits[:, 0] == Role.TRAIN
        matrix = FeatureMatrix(chosen, parts.long, nodes_of, numbering, trains, like)
        if not like:
            uses |= matrix.screen(labels, roles.named)

        self._notes += [line for edges in parts.edges for line in edges.summary]
        for key, nodes in nodes_of.items():
            self._notes += summary.describe_nodes(key, uses, len(nodes), numbering.num_nodes)
        self._notes += summary.describe_features(matrix, parts.long, numbering.num_nodes)
        self._notes += targets.notes
        if strays := numbering.strays():
            self._notes.append(f"The ids are integers but for {listing(strays)}, kept as nodes.")
        keys = [*parts.ends, *parts.wide] or parts.long
        schema = Schema(
            columns=matrix.columns if matrix.width else [],
            class_names=class_names,
            integer_ids=numbering.are_integers and not all(key.is_typed_text for key in keys),
            id_columns=[key.name for key in parts.wide],
            edge_columns=parts.end_names,
            kinds=parts.end_names if options.bipartite else [],
            num_first_kind=numbering.num_first_side if options.bipartite else 0,
        )
        return GraphSource(
            numbering.num_nodes,
            self._edges(parts, numbering),
            Chunks(matrix.chunks) if matrix.width else None,
            labels,
            splits,
            numbering.graph_ptr() if roles.graph_id else None,
            ids=numbering.ids(),
            schema=schema,
            notes=self._notes,
        )

    def _number(self, parts: Parts, graph_id: Place | None) -> Numbering:
        """Node tables say which nodes there are. Without one, every id mentioned is a node."""
        every, policy = [*parts.ends, *parts.wide, *parts.long], parts.options.unknown_ids
        lists = [key for key in parts.wide if key.table.role != "labels"]
        listed_sides = set() if policy == "keep" else {key.side for key in lists}
        keys = [key for key in every if key in lists or key.side not in listed_sides]
        graphs = None
        if graph_id:
            if parts.options.bipartite:
                raise SignaError("A bipartite graph cannot also have a graph-id column.")
            graphs = next(key for key in parts.wide if key.table is graph_id.table), graph_id.column
        numbering = Numbering(self._database, keys, graphs, drop_unknown=policy == "drop")
        if any(map(numbering.has, TOTALS)):
            for key in every:
                key.refuse_total()
        if not parts.options.as_written:
            numbering.check_spellings([key for key in keys if key not in lists])
        for edges in parts.edges if parts.options.header is None else ():
            _check_header(edges.ends, numbering)
        for key in (*parts.wide, *parts.long) if parts.edges and policy != "keep" else ():
            if key.side not in listed_sides:
                _check_overlap(key, [end for end in parts.ends if end.side == key.side])
        return numbering

    def _edges(self, parts: Parts, numbering: Numbering) -> Iterator[Array]:
        for edges in parts.edges:
            yield from numbering.edges(edges.ends)
        if numbering.num_dropped:
            self._notes.append(f"Dropped {numbering.num_dropped:,} rows with unknown ids.")


def _refuse_repeats(key: Key, nodes: Array, numbering: Numbering) -> None:
    if repeat := numbering.first_repeat(key, nodes):
        raise SignaError(
            f"{repeat} Keep one row for each node, or name the right id column with --id "
            f"(--id {ROW_NUMBER} if there is none)."
        )


def _check_header(ends: tuple[Key, Key], numbering: Numbering) -> None:
    table = ends[0].table
    if table.dialect and table.dialect.has_header and all(numbering.has(e.name) for e in ends):
        raise SignaError(
            f"The header of {table.name} ({ends[0].name}, {ends[1].name}) also occurs as node "
            "ids. Delete any repeat of it, or pass --header or --no-header."
        )


def _check_overlap(key: Key, ends: Sequence[Key]) -> None:
    """Where no node table vouches for the ids, another file's may be of a different scheme."""
    if not key.count_shared(ends):
        raise SignaError(
            f"No id in column {key.name} of {key.table.name} occurs in {ends[0].table.name}. Name "
            "the right column with --id, or pass --unknown-ids keep."
        )
