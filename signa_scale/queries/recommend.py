"""For each node, the nodes that it is not linked to and most likely should be."""

import functools
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.inference.results import RunResults
from signa_scale.queries.matches import Found, in_batches, match_tables, side_of_kind
from signa_scale.queries.population import Population
from signa_scale.ranking.link_scores import LinkScores
from signa_scale.ranking.top_k import Matches
from signa_scale.ranking.walks import Walks
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.tensors.rows import as_tensor

ADVICE = "Name the nodes that you need, or use a GPU."


def recommended_nodes(
    results: RunResults, among: Population, wanted: list[Any] | None, count: int, kind: str | None
) -> Found:
    """`kind` is that of the matches. Without it, an id that both sides have is the first side's."""
    graph, sides = among.graph, among.graph.sides
    asking = 0 if kind is None else 1 - side_of_kind(graph, kind)

    @functools.cache
    def scorer(side: int) -> tuple[Walks, LinkScores]:
        walks = Walks(graph.structure, sides[side], sides[1 - side], results.runtime)
        has_features = graph.schema.has_node_features
        return walks, LinkScores(
            walks, among.embeddings, has_features, results.runtime, results.scratch
        )

    def found_for(side: int, nodes: range | Array) -> Found:
        walks, scores = scorer(side)

        def search(batch: Array) -> Matches:
            return walks.best_unlinked(scores(as_tensor(batch)), as_tensor(batch), count)

        return in_batches(nodes, walks.batch_size, count, search, ADVICE)

    if wanted is None:
        if len(nodes := among.everyone_in(sides[asking])) == 0:
            raise SignaError(
                f"There is no new {graph.schema.kinds[asking]} to recommend for. "
                f"--kind {graph.schema.kinds[asking]} finds matches for the other side."
            )
        return found_for(asking, nodes)
    kinds = graph.schema.kinds
    nodes = NodeIds(graph).find(wanted, kinds[asking] if kinds else None)
    own_sides = [0 if node in sides[0] else 1 for node in nodes.tolist()]
    if kind is not None and 1 - asking in own_sides:
        raise SignaError(
            f"{wanted[own_sides.index(1 - asking)]} is a {kind} itself, and those are never linked "
            "to each other. `similar` finds others like it."
        )
    stretches = itertools.groupby(zip(own_sides, nodes, strict=True), key=lambda pair: pair[0])
    return itertools.chain.from_iterable(
        found_for(side, np.array([node for _, node in pairs])) for side, pairs in stretches
    )


def recommended_records(graph: Graph, found: Found, _: list[Any] | None) -> list[dict[str, Any]]:
    return [row for piece in match_tables(graph, found) for row in pa.table(piece).to_pylist()]
