"""k-means clusters scored against the labels, as in Table 6."""

from typing import Any

import numpy as np
import torch

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.errors import SignaError
from signa_scale.evaluation.k_means import RESTARTS, assign, k_means
from signa_scale.evaluation.probe import unit_rows
from signa_scale.evaluation.samples import sample_labelled
from signa_scale.evaluation.tasks import LabelledTask, Sections
from signa_scale.store.graph import Graph

MAX_DEFAULT_CLUSTERS = 500
# The spread between starts is measured on at most this many labelled nodes.
SPREAD_NODES = 1 << 15


class Clustering(LabelledTask):
    def is_default(self) -> bool:
        manifest = self.graph.manifest
        suits = not manifest.multilabel and manifest.num_classes <= MAX_DEFAULT_CLUSTERS
        return super().is_default() and suits

    def check(self) -> None:
        super().check()
        if self.graph.manifest.multilabel:
            raise SignaError(
                "Clustering is scored against one label a node, and this graph has several."
            )

    def score(self, embeddings: Array) -> Sections:
        device = self.results.runtime.device
        return {"clustering": clustering_scores(embeddings, self.graph, device)}


def clustering_scores(embeddings: Array, graph: Graph, device: torch.device) -> dict[str, Any]:
    # scikit-learn takes a second to import, and this task is often not run.
    from scipy.stats import entropy
    from sklearn.metrics import mutual_info_score

    assert graph.labels is not None
    count = graph.manifest.num_classes
    centres, table = k_means(embeddings, count, device), np.zeros((count, count), np.int64)
    for rows in row_chunks(len(embeddings), embeddings.shape[1] + count):
        known = rows.start + np.flatnonzero(graph.is_labelled(rows))
        clusters = assign(unit_rows(embeddings[known]).to(device), centres[:1])[1][:, 0]
        np.add.at(table, (graph.labels[known], clusters.cpu().numpy()), 1)
    # scikit-learn's NMI wants every node's cluster in memory. Its mutual information takes counts.
    information = float(mutual_info_score(None, None, contingency=table))
    of_classes, of_clusters = float(entropy(table.sum(1))), float(entropy(table.sum(0)))
    of_starts = _nmi_of_each(centres, embeddings, graph)
    return {
        "nmi": 2 * information / (of_classes + of_clusters) if of_classes else 0.0,
        "homogeneity": information / of_classes if of_classes else 1.0,
        "nmi_mean": float(np.mean(of_starts)),
        "nmi_std": float(np.std(of_starts)),
        "clusters": count,
        "protocol": f"k-means on unit rows, tightest of {RESTARTS} starts",
    }


def _nmi_of_each(starts: torch.Tensor, embeddings: Array, graph: Graph) -> list[float]:
    from sklearn.metrics import normalized_mutual_info_score

    assert graph.labels is not None
    nodes = sample_labelled(graph, SPREAD_NODES)
    pieces = row_chunks(len(nodes), embeddings.shape[1] + RESTARTS * starts.shape[1])
    rows = (unit_rows(embeddings[nodes[piece]]).to(starts.device) for piece in pieces)
    clusters = torch.cat([assign(x, starts)[1].cpu() for x in rows]).numpy()
    return [normalized_mutual_info_score(graph.labels[nodes], found) for found in clusters.T]
