"""The nodes whose embeddings are nearest to a given node's."""

from typing import Any

import pyarrow as pa
import torch

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.evaluation.probe import unit_rows
from signa_scale.evaluation.tasks import Results
from signa_scale.store.ids import NodeIds
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import as_tensor


def similar_nodes(results: Results, wanted: list[Any], count: int) -> list[dict[str, Any]]:
    node_ids = NodeIds(results.graph)
    nodes = node_ids.find(wanted)
    found, cosines = nearest(results.query_embeddings(), nodes, count)
    records = []
    for query, neighbors, values in zip(wanted, found, cosines, strict=True):
        matches = pa.table(node_ids.columns(neighbors) | {"cosine": values}).to_pylist()
        records += [{"query": query, "rank": n, **match} for n, match in enumerate(matches, 1)]
    return records


def nearest(embeddings: Array, nodes: Array, count: int) -> tuple[Array, Array]:
    """For each of `nodes`, the `count` other nodes of highest cosine, and those cosines."""
    queries, own = unit_rows(embeddings[nodes]), torch.from_numpy(nodes)[:, None]
    best, found = torch.empty(len(nodes), 0), torch.empty(len(nodes), 0, dtype=torch.long)
    for rows in row_chunks(len(embeddings), embeddings.shape[1] + len(nodes)):
        candidates, x = torch.arange(rows.start, rows.stop), as_tensor(embeddings[rows]).float()
        # Scaling the products rather than the rows leaves the mapped file uncopied.
        cosines = affine(x, queries.T).T / x.norm(dim=1).clamp(min=1e-12)
        merged = torch.cat([best, cosines.masked_fill_(candidates == own, -torch.inf)], 1)
        best, places = merged.topk(min(count, len(embeddings) - 1, merged.shape[1]))
        found = torch.cat([found, candidates.expand(len(nodes), -1)], 1).gather(1, places)
    return found.numpy(), best.clamp(-1, 1).numpy()
