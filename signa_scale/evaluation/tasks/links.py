"""Recommended links scored against the held-out edges, beside what needs no model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from signa_scale.disk.chunks import Array, chunks
from signa_scale.errors import SignaError
from signa_scale.evaluation.tasks import Sections, Task
from signa_scale.progress import track_rows
from signa_scale.ranking import baselines
from signa_scale.ranking.link_scores import LinkScores
from signa_scale.ranking.walks import Walks
from signa_scale.store.graph import Graph
from signa_scale.store.held_out import HeldOut
from signa_scale.tensors.permutation import sample_nodes
from signa_scale.tensors.rows import SparseRows, as_tensor, select_rows

LIST_LENGTH = 20
# An edge that is ranked lower than this adds under 0.004 to MRR, and is counted as 0.
DEEPEST_RANK = 256
# If the walks from every node would take more additions than the first, a sample of the nodes is
# scored that takes about the second.
MAX_WORK, SAMPLE_WORK = 5 * 10**11, 5 * 10**10
MIN_SAMPLE = 200


class Links(Task):
    def is_default(self) -> bool:
        return self.graph.held_out is not None

    def check(self) -> None:
        if self.graph.held_out is None:
            raise SignaError(
                f"{self.graph.path} has no held-out edges to score links against. Import it "
                "with --holdout 0.1, and train on that store."
            )

    def score(self, embeddings: Array) -> Sections:
        graph, runtime = self.graph, self.results.runtime
        assert graph.held_out is not None
        walks = Walks(graph.structure, *graph.sides, runtime)
        nodes, num_eligible = nodes_to_score(graph.held_out, walks)
        ours = LinkScores(
            walks, embeddings, graph.schema.has_node_features, runtime, self.results.scratch
        )
        section = rank_scores(ours, walks, graph, nodes, "links")
        plain = Walks(graph.structure._replace(weights=None), *graph.sides, runtime)
        local = baselines.item_cosine if plain.is_bipartite else baselines.adamic_adar
        for baseline in (baselines.popularity, local):
            name = baseline.__name__
            section[name] = rank_scores(baseline(plain), plain, graph, nodes, name)
        return {"links": section | {"num_nodes": len(nodes), "num_eligible": num_eligible}}


def nodes_to_score(held_out: HeldOut, walks: Walks) -> tuple[Tensor, int]:
    """The sources with a held-out edge, or a sample of them; and how many there are in all."""
    sources, work = walks.sources, walks.work_per_node
    nodes = sources.start + np.flatnonzero(
        np.diff(held_out.indptr[sources.start : sources.stop + 1])
    )
    if len(nodes) * work <= MAX_WORK:
        return as_tensor(nodes), len(nodes)
    size = max(SAMPLE_WORK // work, MIN_SAMPLE)
    return as_tensor(nodes[sample_nodes(len(nodes), size)]), len(nodes)


def rank_scores(
    scorer: baselines.Scorer, walks: Walks, graph: Graph, nodes: Tensor, title: str
) -> dict[str, Any]:
    """Recall and NDCG are means over the nodes, and MRR over their held-out edges."""
    discounts = 1 / torch.arange(2, LIST_LENGTH + 2, dtype=torch.float64).log2()
    recall = ndcg = reciprocal_ranks = num_edges = 0.0
    for hits, counts in _hits(scorer, walks, graph, nodes, title):
        listed = hits[:, :LIST_LENGTH].double()
        recall += float((listed.sum(1) / counts).sum())
        best_possible = discounts.cumsum(0)[counts.clamp(max=LIST_LENGTH) - 1]
        ndcg += float((listed @ discounts[: listed.shape[1]] / best_possible).sum())
        # A node's other held-out edges are right answers too, so they do not push an edge down.
        ranks = 1 + (~hits).cumsum(1)
        reciprocal_ranks += float((1 / ranks[hits & (ranks <= DEEPEST_RANK)].double()).sum())
        num_edges += float(counts.sum())
    return {
        f"recall_at_{LIST_LENGTH}": recall / len(nodes),
        f"ndcg_at_{LIST_LENGTH}": ndcg / len(nodes),
        "mrr": reciprocal_ranks / num_edges,
    }


def _hits(
    scorer: baselines.Scorer, walks: Walks, graph: Graph, nodes: Tensor, title: str
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each batch: which of each node's best matches are held-out edges, and how many it has."""
    assert graph.held_out is not None
    indptr, indices = map(as_tensor, graph.held_out)
    held_out = SparseRows(indptr, indices, indices, graph.num_nodes)
    for rows in track_rows(f"Ranking: {title}", chunks(len(nodes), walks.batch_size), len(nodes)):
        batch = nodes[rows]
        wanted = select_rows(held_out, batch)
        assert isinstance(wanted, SparseRows)
        counts = wanted.indptr.diff()
        found = walks.best_unlinked(scorer(batch), batch, DEEPEST_RANK + int(counts.max())).nodes
        owners = torch.arange(len(batch))[:, None]
        yield torch.isin(owners << 32 | found, wanted.entry_rows() << 32 | wanted.indices), counts
