"""Bounded, seeded samples of nodes and pairs, for figures and for checks that need no labels."""

from typing import Any

import numpy as np
import torch

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.evaluation.probe import unit_rows
from signa_scale.evaluation.splits import Rows
from signa_scale.store.graph import Graph
from signa_scale.tensors.permutation import sample_nodes
from signa_scale.tensors.products import affine

NUM_PAIRS = 10_000
RANK_ROWS = 4096
# Embeddings count as collapsed if unrelated nodes are this alike, or if their rank is this low.
COLLAPSED_COSINE = 0.99
COLLAPSED_RANK = 1.5


def sample_labelled(graph: Graph, size: int) -> Array:
    ranks, seen, found = sample_nodes(graph.manifest.num_labelled, size), 0, []
    for rows in row_chunks(graph.num_nodes):
        nodes = rows.start + np.flatnonzero(graph.is_labelled(rows))
        found.append(nodes[ranks[(ranks >= seen) & (ranks < seen + len(nodes))] - seen])
        seen += len(nodes)
    return np.concatenate(found)


def structure_pairs(graph: Graph) -> dict[str, Array]:
    """Pairs [2, n] of neighbours, and of distinct nodes that are not."""
    indptr, indices = graph.structure.indptr, graph.structure.indices
    rng = np.random.default_rng(0)
    entries = np.sort(rng.integers(max(len(indices), 1), size=NUM_PAIRS if len(indices) else 0))
    neighbors = np.stack([indptr.searchsorted(entries, "right") - 1, indices[entries]])
    others = rng.integers(graph.num_nodes, size=(2, NUM_PAIRS))

    def are_apart(u: int, v: int) -> bool:
        return u != v and not graph.structure.has_edge(u, v)

    return {"neighbours": neighbors, "non-neighbours": others[:, list(map(are_apart, *others))]}


def label_pairs(graph: Graph) -> dict[str, Array]:
    """Pairs of labelled nodes of one class, and of different classes."""
    assert graph.labels is not None
    nodes = sample_labelled(graph, NUM_PAIRS)
    pairs = np.random.default_rng(0).choice(nodes, (2, 20 * NUM_PAIRS))
    pairs = pairs[:, pairs[0] != pairs[1]]
    same = graph.labels[pairs[0]] == graph.labels[pairs[1]]
    return {
        "same label": pairs[:, same][:, :NUM_PAIRS],
        "different labels": pairs[:, ~same][:, :NUM_PAIRS],
    }


def cosines(matrix: Rows, pairs: Array) -> Array:
    pieces = (pairs[:, rows] for rows in row_chunks(pairs.shape[1], matrix.shape[1]))
    products = [(unit_rows(matrix[one]) * unit_rows(matrix[other])).sum(1) for one, other in pieces]
    return torch.cat([torch.empty(0), *products]).numpy()


def geometry(embeddings: Array, graph: Graph) -> dict[str, Any]:
    """What can be said of embeddings without labels."""
    x = unit_rows(embeddings[sample_nodes(len(embeddings), RANK_ROWS)])
    spectrum = torch.linalg.eigvalsh(affine(x.T, x).double())
    # The exponential of the entropy of the singular values (Roy and Vetterli 2007).
    singular = torch.where(spectrum > 1e-7 * spectrum[-1], spectrum, 0).sqrt()
    rank = float(torch.special.entr(singular / singular.sum().clamp(min=1e-30)).sum().exp())
    near, far = (cosines(embeddings, pairs) for pairs in structure_pairs(graph).values())
    both = len(near) and len(far)
    wins = (
        np.mean([np.sort(far).searchsorted(near, side) for side in ("left", "right")])
        if both
        else 0
    )
    return {
        "effective_rank": rank,
        "dim": embeddings.shape[1],
        "neighbor_cosine": float(near.mean()) if len(near) else None,
        "non_neighbor_cosine": float(far.mean()) if len(far) else None,
        "neighbor_auc": float(wins / len(far)) if both else None,
        "collapsed": rank < COLLAPSED_RANK or bool(len(far) and far.mean() > COLLAPSED_COSINE),
    }
