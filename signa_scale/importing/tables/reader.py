"""From edge, node, feature and label tables to a `GraphSource`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.importing.leaks import without_leaks
from signa_scale.importing.options import LABEL_OPTIONS, ROW_NUMBER
from signa_scale.importing.source import Chunks, GraphSource, ListedEdges
from signa_scale.importing.tables.columns import choose_columns, match_columns
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.edge_columns import EdgeColumns
from signa_scale.importing.tables.entries import long_columns
from signa_scale.importing.tables.features import FeatureMatrix
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.parts import Parts
from signa_scale.importing.tables.roles import Place, Roles
from signa_scale.importing.tables.summary import column_notes, value_notes
from signa_scale.importing.tables.targets import Targets
from signa_scale.store.graph import Role
from signa_scale.store.schema import Column, Schema


def read_tables(
    database: Database, sources: Sequence[tuple[str, Any]], like: Schema | None
) -> GraphSource:
    """With `like`, the features are those of an earlier graph: its columns and categories."""
    parts = Parts(database, sources, like or Schema())
    options = parts.options
    known = [column for column in like.columns if column.kind != "summary"] if like else []
    edge_columns = EdgeColumns(parts.edges, options, like)
    roles = Roles(
        parts.wide, replace(options, exclude=edge_columns.not_of_edges(options.exclude, parts.wide))
    )
    if not roles.labels:
        options.refuse(LABEL_OPTIONS, "there are no labels")
    if known:
        options.refuse(["columns", "include"], "the features are those of the run")
    if like:
        options.refuse(["text", "edge_summaries"], "the features are those of the run")
    chosen = _choose_features(parts, roles, known)
    numbering = _number(database, parts, roles.graph_id)
    nodes_of = {key: _nodes_of_rows(key, numbering, chosen) for key in parts.wide}
    targets = Targets(roles, nodes_of, numbering)
    (labels, class_names), splits = targets.labels(), targets.splits()
    trains = np.ones(numbering.num_nodes, bool) if splits is None else splits[:, 0] == Role.TRAIN
    matrix = FeatureMatrix(chosen, nodes_of, numbering, None if known else trains)
    feature_ids = {name for c in matrix.columns if c.kind == "ids" for name in c.categories}
    for name in set(options.include) - feature_ids:
        roles.require(name)
    keys = [*parts.ends, *parts.wide] or parts.long
    schema = Schema(
        columns=matrix.columns if matrix.width else [],
        class_names=class_names,
        integer_ids=numbering.are_integers and not all(key.is_typed_text for key in keys),
        id_columns=[key.name for key in parts.wide],
        edge_columns=parts.end_names,
        weight_column=edge_columns.weight,
        summarised_columns=edge_columns.summarised,
        kinds=parts.end_names if options.bipartite else [],
        num_first_kind=numbering.num_first_side if options.bipartite else 0,
    )
    notes = [*map(edge_columns.describe, parts.edges)]
    notes += [f"{edges.summary}\n  held out" for edges in parts.held_out]
    held_out = (ends for edges in parts.held_out for ends, _ in numbering.edges(edges.ends, []))
    source = GraphSource(
        numbering.num_nodes,
        _edges(parts, edge_columns, numbering, notes),
        Chunks(matrix.chunks) if matrix.width else None,
        labels,
        splits,
        numbering.graph_ptr() if roles.graph_id else None,
        holdout=held_out if parts.held_out else None,
        like=like,
        ids=numbering.ids(),
        schema=schema,
    )
    if not known:
        spared = {chosen[place].name for place in roles.named if place in chosen}
        source = without_leaks(source, {*spared, *options.include})
    notes += column_notes(parts, roles, chosen, source.schema) + targets.notes
    notes += value_notes(source.schema, matrix, numbering) + source.notes
    return replace(source, notes=notes)


def _nodes_of_rows(key: Key, numbering: Numbering, features: Collection[Place]) -> Array:
    nodes = numbering.of_rows(key)
    # A label file may have a row for each label.
    may_repeat = key.table.role == "labels" and all(place.key != key for place in features)
    if not may_repeat and (repeat := numbering.first_repeat(key, nodes)):
        raise SignaError(
            f"{repeat} Keep one row for each node, or name the right id column with --id "
            f"(--id {ROW_NUMBER} if there is none)."
        )
    return nodes


def _choose_features(parts: Parts, roles: Roles, known: Sequence[Column]) -> dict[Place, Column]:
    """The columns of the wide tables, and then one for each table in long form."""
    long = [Place(key, long_columns(key)[0]) for key in parts.long]
    if not known:
        new = {p: Column(name=f"feature ids {n + 1}", kind="ids") for n, p in enumerate(long)}
        return choose_columns(parts.wide, roles) | new
    ids = [column for column in known if column.kind == "ids"]
    if len(ids) != len(long):
        raise SignaError(
            f"The model was trained with {len(ids)} file(s) of feature ids, "
            f"and the new graph has {len(long)}."
        )
    matched = match_columns(parts.wide, [column for column in known if column.kind != "ids"])
    return matched | dict(zip(long, ids, strict=True))


def _number(database: Database, parts: Parts, graph_id: Place | None) -> Numbering:
    """Node tables say which nodes there are. Without one, every id mentioned is a node."""
    options, keeps_all = parts.options, parts.options.unknown_ids == "keep"
    if graph_id and options.bipartite:
        raise SignaError("A bipartite graph cannot also have a graph-id column.")
    lists = [key for key in parts.wide if key.table.role != "labels"]
    listed_sides = set() if keeps_all else {key.side for key in lists}
    others = [key for key in (*parts.ends, *parts.wide, *parts.long) if key not in lists]
    unchecked = [key for key in others if key.side not in listed_sides]
    numbering = Numbering(database, [*lists, *unchecked], graph_id)
    if unchecked and not (options.as_written or numbering.are_integers):
        numbering.check_spellings(unchecked)
    if options.header is None:
        for edges in parts.edges:
            _check_header_is_no_edge(*edges.ends, numbering)
    if not keeps_all:
        for key in unchecked:
            _check_shares_an_id(key, [end for end in parts.ends if end.side == key.side])
    return numbering


def _check_header_is_no_edge(source: Key, target: Key, numbering: Numbering) -> None:
    has_header = source.table.dialect.is_text and source.table.dialect.has_header
    if has_header and numbering.has(source.name) and numbering.has(target.name):
        raise SignaError(
            f"The header of {source.table.name} ({source.name}, {target.name}) also occurs as "
            "node ids. Delete any repeat of it, or pass --header or --no-header."
        )


def _check_shares_an_id(key: Key, ends: Sequence[Key]) -> None:
    """Where no node table vouches for the ids, another file's may be of a different scheme."""
    if not ends or key in ends or key.count_shared(ends):
        return
    if key.table.num_rows == 0:
        raise SignaError(f"{key.table.name} has a header and no rows.")
    raise SignaError(
        f"No id in column {key.name} of {key.table.name} occurs in {ends[0].table.name}. "
        "Name the right column with --id, or pass --unknown-ids keep."
    )


def _edges(
    parts: Parts, columns: EdgeColumns, numbering: Numbering, notes: list[str]
) -> Iterator[ListedEdges]:
    for edges in parts.edges:
        yield from columns.read(edges, numbering)
    if numbering.num_dropped:
        notes.append(f"Dropped {numbering.num_dropped:,} rows with unknown ids.")
