"""The nodes whose embeddings are nearest to a given node's."""

from typing import Any

import pyarrow as pa

from signa_scale.disk.chunks import Array
from signa_scale.inference.results import RunResults
from signa_scale.queries.matches import Found, in_batches, side_of_kind
from signa_scale.queries.population import Population
from signa_scale.ranking.nearest import QUERY_BATCH, nearest
from signa_scale.ranking.top_k import Matches
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds

ADVICE = "An approximate index is much faster: see docs/how-to/links.md."


def similar_nodes(
    results: RunResults, among: Population, wanted: list[Any] | None, count: int, kind: str | None
) -> Found:
    graph, embeddings, everyone = among.graph, among.embeddings, range(among.graph.num_nodes)
    candidates = everyone if kind is None else graph.sides[side_of_kind(graph, kind)]
    nodes = among.everyone_in(everyone) if wanted is None else NodeIds(graph).find(wanted)

    def search(batch: Array) -> Matches:
        device = results.runtime.device
        return nearest(embeddings[batch], embeddings, candidates, count, device, own_nodes=batch)

    return in_batches(nodes, QUERY_BATCH, count, search, ADVICE)


def similar_records(graph: Graph, found: Found, wanted: list[Any] | None) -> list[dict[str, Any]]:
    """`query` is an id as the caller wrote it."""
    ids, records, asked = NodeIds(graph), [], iter(wanted or ())
    for nodes, matches in found:
        for own_id, cosines, others in zip(
            ids.columns(nodes)["id"].to_pylist(), *matches, strict=True
        ):
            query, exists = next(asked, own_id), cosines.isfinite()
            columns = ids.columns(others[exists].numpy()) | {"cosine": cosines[exists].numpy()}
            rows = enumerate(pa.table(columns).to_pylist(), 1)
            records += [{"query": query, "rank": rank, **row} for rank, row in rows]
    return records
