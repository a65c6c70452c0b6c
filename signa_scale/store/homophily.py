"""Equations 1 to 3: how often neighbours share a label. Unlabelled nodes are left out."""

from typing import Any

import numpy as np

from signa_scale.disk.chunks import row_chunks
from signa_scale.store.adjacency import csr_edges
from signa_scale.store.graph import Graph

COUNT_BINS = 101
RATIO_BINS = 20


def homophily(graph: Graph) -> dict[str, Any] | None:
    """None unless each node has one label and some edge joins two labelled nodes."""
    labels, structure = graph.labels, graph.structure
    if labels is None or graph.manifest.multilabel:
        return None
    counts, ratios = np.zeros(COUNT_BINS, np.int64), np.zeros(RATIO_BINS, np.int64)
    alike_edges = edges = ratio_sum = 0.0
    for rows in row_chunks(graph.num_nodes):
        alike, known = np.zeros((2, rows.stop - rows.start))
        for pairs in csr_edges(structure.indptr, structure.indices, rows):
            pairs = pairs[labels[pairs[:, 0]] >= 0]
            own, other = labels[pairs.T]
            alike += np.bincount(pairs[:, 0] - rows.start, own == other, len(alike))
            known += np.bincount(pairs[:, 0] - rows.start, other >= 0, len(known))
        alike, known = alike[known > 0], known[known > 0]
        alike_edges, edges = alike_edges + alike.sum(), edges + known.sum()
        ratio_sum += (alike / known).sum()
        counts += np.bincount(alike.clip(max=COUNT_BINS - 1).astype(int), minlength=COUNT_BINS)
        ratios += np.histogram(alike / known, RATIO_BINS, (0, 1))[0]
    if edges == 0:
        return None
    return {
        "global": float(alike_edges / edges),
        "mean_local_count": float(alike_edges / counts.sum()),
        "mean_local_ratio": float(ratio_sum / counts.sum()),
        "local_count_histogram": counts.tolist(),
        "local_ratio_histogram": ratios.tolist(),
    }
