"""Exact nearest neighbours by cosine, a block of candidates at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.disk.chunks import Array, chunks
from signa_scale.ranking.top_k import Matches, largest
from signa_scale.runtime.transfer import send
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import as_tensor

# The queries that share one pass over the candidates, and the scores that are held at a time.
QUERY_BATCH = 1024
BLOCK_SCORES = 1 << 23
MAX_BLOCK_VALUES = 1 << 22


def nearest(
    queries: Array,
    embeddings: Array,
    candidates: range | Array,
    count: int,
    device: torch.device,
    own_nodes: Array | None = None,
) -> Matches:
    """The rows of `embeddings` that are nearest to each query, on the host.

    `own_nodes` gives the node that each query must not find. It needs a range of candidates.
    """
    unit_queries = normalize(send(as_tensor(queries), device).float()).T
    none = unit_queries.new_empty(len(queries), 0)
    found = Matches(none, none.long())
    size = min(BLOCK_SCORES // max(len(queries), 1), MAX_BLOCK_VALUES // embeddings.shape[1])
    for block in chunks(len(candidates), max(size, 1)):
        nodes = candidates[block]
        rows = (
            embeddings[nodes.start : nodes.stop] if isinstance(nodes, range) else embeddings[nodes]
        )
        cosines = _cosines(send(as_tensor(rows), device).float(), unit_queries)
        if own_nodes is not None:
            (inside,) = np.nonzero((nodes[0] <= own_nodes) & (own_nodes <= nodes[-1]))
            places = as_tensor(own_nodes[inside] - nodes[0]), as_tensor(inside)
            cosines.index_put_(send(places, device), cosines.new_full((), -torch.inf))
        found = found.merged(largest(cosines, count, block.start), count)
    scores, places_found = found.scores.cpu(), found.nodes.cpu()
    scores = torch.where(scores.isinf(), scores, scores.clamp(-1, 1))
    if isinstance(candidates, range):
        return Matches(scores, places_found + candidates.start)
    return Matches(scores, as_tensor(candidates[places_found.numpy()]))


def _cosines(rows: Tensor, unit_queries: Tensor) -> Tensor:
    lengths = rows.norm(dim=1, keepdim=True).clamp_(min=1e-12)
    # Whichever is smaller is scaled: the rows, or their products with a few queries.
    if unit_queries.shape[1] < rows.shape[1]:
        return affine(rows, unit_queries).div_(lengths)
    return affine(rows / lengths, unit_queries)
