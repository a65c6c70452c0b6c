"""Giving a new graph's store the feature columns, in the order, that a model was trained on."""

from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.errors import SignaError
from signa_scale.importing.features import read_features
from signa_scale.importing.offsets import minus
from signa_scale.importing.source import GraphSource, ListedEdges
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.store.schema import Column, Schema

WAY_OUT = "Import it with --like RUN, or give its node table or folder of tables as --graph."


def _layout(columns: list[Column]) -> list[tuple[str, str, int | str]]:
    """An identity for each feature."""
    return [
        (column.name.lower(), column.kind, item)
        for column in columns
        for item in (*column.categories, *range(len(column.means)))
    ]


def needs_aligning(
    graph: Graph, trained: Schema, num_features: int, any_means: bool = False
) -> bool:
    """Whether the store's features differ from training's. Refuses where no order is right."""
    new = graph.schema
    if new.structural or bool(new.columns) != bool(trained.columns):
        have = (
            "no features"
            if new.structural
            else "named columns"
            if new.columns
            else "a plain matrix"
        )
        raise SignaError(
            f"{graph.path} has {have}, unlike the graph that the model was trained on, so their "
            "features cannot be matched. Give its features in the same form."
        )
    if not trained.columns and graph.num_features != num_features:
        raise SignaError(
            f"{graph.path} has {graph.num_features:,} features; the model takes {num_features:,}."
        )
    found = {(column.name.lower(), column.kind): column for column in new.columns}
    for column in trained.columns:
        other = found.get((column.name.lower(), column.kind))
        if other is None or len(other.means) != len(column.means):
            raise SignaError(
                f"{graph.path} lacks the {column.kind} column {column.name}. {WAY_OUT}"
            )
        if other.num_missing and other.means != column.means and not any_means:
            raise SignaError(
                f"{graph.path} filled the gaps in {column.name} with its own mean. {WAY_OUT}"
            )
    return _layout(new.columns) != _layout(trained.columns) or new.offsets != trained.offsets


def matching_features(graph: Graph, trained: Schema) -> Array:
    """[k, 2]: the place of each shared feature in the graph, and in training."""
    if not trained.columns:
        return np.arange(graph.num_features).repeat(2).reshape(-1, 2)
    place_of = {feature: n for n, feature in enumerate(_layout(trained.columns))}
    own = enumerate(_layout(graph.schema.columns))
    pairs = [(n, place_of[feature]) for n, feature in own if feature in place_of]
    return np.array(pairs, np.int64).reshape(-1, 2)


def aligned(graph: Graph, trained: Schema) -> GraphSource:
    """Categories that training never saw are left out, and those the new graph lacks are zero."""
    pairs, width = matching_features(graph, trained), len(_layout(trained.columns))
    shape = graph.num_features, width or graph.num_features
    selection = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=shape)
    undone = {feature: -offset for feature, offset in graph.schema.offsets.items()}

    def as_in_training(rows: slice) -> Any:
        original = minus(read_features(graph.features, graph.num_features, rows), undone)
        return minus(original @ selection, trained.offsets)

    chunks = row_chunks(graph.num_nodes, max(selection.shape))
    ids: Any = NodeIds(graph).text
    return GraphSource(
        graph.num_nodes,
        (ListedEdges(*chunk) for chunk in graph.structure.edges()),
        map(as_in_training, chunks),
        ids=None if ids is None else [ids],
        schema=graph.schema.model_copy(
            update={
                "columns": trained.columns,
                "offsets": trained.offsets,
                "summarised_columns": None,
            }
        ),
    )
