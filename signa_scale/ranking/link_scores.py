"""How likely each missing link is. docs/links.md gives the formula and its reasons.

The score has two parts. One is a sum over walks of several lengths, with coefficients that are
fitted to a tenth of the graph's own edges. The other comes from the embeddings, and decides where
a node has few edges.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.scratch import scratch_folder
from signa_scale.ranking.walks import Walks
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import send
from signa_scale.store.held_out import is_in_share
from signa_scale.store.structure import write_structure
from signa_scale.tensors.permutation import permute
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import as_tensor


class Recipe(NamedTuple):
    longest_walk: int
    # One for each length of walk. Fitting starts from these, and too large a graph keeps them.
    usual_coefficients: tuple[float, ...]
    # The embeddings count about as much as this many of a node's edges.
    embedding_edges: float


ONE_KIND = Recipe(6, (0.2, 0.35, -0.05, -0.05, 0.0), 1.0)
BIPARTITE = Recipe(11, (0.17, -0.13, 0.1, 0.04, 0.0), 4.0)

# The usual coefficients count as much as this many nodes that are fitted on.
USUAL_NODES = 1
FITTED_SHARE = 0.1
MIN_FITTED_NODES, MAX_FITTED_NODES = 128, 1024
# The most additions that fitting may take.
FITTING_WORK = 10**10
# Raising cosines to a power favours the nearest nodes.
COSINE_POWER = 6
# A node whose embedding is near to no other's is given the popular ones.
COSINE_FLOOR = 1e-4


def recipe_for(walks: Walks) -> Recipe:
    return BIPARTITE if walks.is_bipartite else ONE_KIND


def work_per_node(walks: Walks) -> int:
    """The additions that the walks from one node take."""
    structure = walks.structure
    per_hop = (len(structure.indices) + 4 * structure.num_nodes) // (1 + walks.is_bipartite)
    return per_hop * recipe_for(walks).longest_walk


class LinkScores:
    """Call it with some source nodes for their scores: a row for each target."""

    def __init__(self, walks: Walks, embeddings: Array, runtime: Runtime, scratch: Path) -> None:
        self._walks, self._embeddings = walks, embeddings
        self._recipe = recipe_for(walks)
        with scratch_folder(scratch / "fitting") as folder:
            self.coefficients = _fitted_coefficients(walks, runtime, folder)
        targets = as_tensor(embeddings[walks.targets.start : walks.targets.stop])
        self._targets = targets.to(runtime.home_for(targets.nbytes))
        lengths = [self._rows(rows).norm(dim=1, keepdim=True) for rows in self._chunks()]
        self._lengths = torch.cat(lengths).clamp_(min=1e-12)
        self._popularity = (walks.at_targets(walks.degree) + 1).sqrt()

    def __call__(self, nodes: Tensor) -> Tensor:
        walks = self._walks
        terms = walks.polynomials(nodes, self._recipe.longest_walk)
        scores = self.coefficients[0] * next(terms)
        for coefficient, term in zip(self.coefficients[1:], terms, strict=True):
            scores.add_(term, alpha=coefficient)
        _as_chances(scores, walks, nodes)
        degree = walks.degree[send(nodes, walks.device)].T
        closeness = walks.without_known(self._closeness(nodes), nodes, 0)
        totals = closeness.sum(0).clamp_(min=1e-30)
        return scores.addcmul_(closeness, self._recipe.embedding_edges / (degree + 1) / totals)

    def _closeness(self, nodes: Tensor) -> Tensor:
        queries = as_tensor(self._embeddings[nodes.numpy()])
        unit_queries = normalize(send(queries, self._walks.device).float()).T
        closeness = unit_queries.new_empty(len(self._targets), len(nodes))
        for rows in self._chunks():
            cosines = affine(self._rows(rows), unit_queries).div_(self._lengths[rows])
            # Squares and cubes are far faster than other powers. The floor keeps out denormals.
            powers = cosines.clamp_(min=COSINE_FLOOR ** (1 / COSINE_POWER)).square_()
            torch.mul(powers.pow_(COSINE_POWER // 2), self._popularity[rows], out=closeness[rows])
        return closeness

    def _chunks(self) -> list[slice]:
        return list(row_chunks(*self._targets.shape))

    def _rows(self, rows: slice) -> Tensor:
        return send(self._targets[rows], self._walks.device).float()


def _as_chances(polynomial: Tensor, walks: Walks, nodes: Tensor) -> Tensor:
    """Without weights, this turns a mean over neighbours into the chance of a random walk."""
    sizes = (walks.degree.clamp(min=1) * walks.strength).sqrt()
    return polynomial.mul_(walks.at_targets(sizes)).div_(sizes[send(nodes, walks.device)].T)


def _fitted_coefficients(whole: Walks, runtime: Runtime, folder: Path) -> list[float]:
    """Least squares: from the walks on nine tenths of the edges, predict the last tenth."""
    usual = recipe_for(whole).usual_coefficients
    affordable = min(FITTING_WORK // work_per_node(whole), MAX_FITTED_NODES)
    nodes = (
        _nodes_to_fit_on(whole, affordable) if affordable >= MIN_FITTED_NODES else torch.empty(0)
    )
    if len(nodes) == 0:
        return list(usual)
    structure = whole.structure
    kept = (chunk.take(~_is_predicted(chunk.ends)) for chunk in structure.edges())
    rest = write_structure(folder, kept, structure.graph_ptr, structure.weights is not None)
    walks = Walks(rest, whole.sources, whole.targets, runtime)
    gram = torch.zeros(len(usual), len(usual), dtype=torch.float64)
    products = torch.zeros(len(usual), dtype=torch.float64)
    for batch in nodes.split(walks.batch_size // 2):
        # A node with many edges has small chances. Scaling them up makes all nodes count alike.
        scale = walks.degree[send(batch, walks.device)].T.sqrt()
        polynomials = walks.polynomials(batch, recipe_for(walks).longest_walk)
        terms = torch.stack(
            [
                walks.without_known(_as_chances(p * scale, walks, batch), batch, 0)
                for p in polynomials
            ]
        )
        ends, owners = _predicted_edges(whole, batch)
        shares = 1 / owners.bincount(minlength=len(batch))
        ends, owners, shares = send((ends - walks.targets.start, owners, shares), walks.device)
        gram += (terms.flatten(1) @ terms.flatten(1).T).cpu()
        products += (terms[:, ends, owners] * (scale[0] * shares)[owners]).sum(1).cpu()
    pull = gram.diag().mean() * USUAL_NODES / len(nodes) + 1e-30
    coefficients: list[float] = torch.linalg.solve(
        gram + pull * torch.eye(len(usual)), products + pull * torch.tensor(usual)
    ).tolist()
    return coefficients


def _is_predicted(ends: Array) -> Array:
    return is_in_share(ends, FITTED_SHARE, "fitting link scores")


def _predicted_edges(walks: Walks, nodes: Tensor) -> tuple[Tensor, Tensor]:
    ends, owners = walks.adjacency.neighbors(nodes)
    is_predicted = as_tensor(_is_predicted(torch.stack([ends, nodes[owners]], 1).numpy()))
    return ends[is_predicted], owners[is_predicted]


def _nodes_to_fit_on(walks: Walks, most: int) -> Tensor:
    """A sample of the sources that have an edge to predict, and another to predict it from."""
    size = min(len(walks.sources), 8 * most)
    nodes = walks.sources.start + as_tensor(permute(np.arange(size), len(walks.sources), seed=0))
    counts = _predicted_edges(walks, nodes)[1].bincount(minlength=size)
    return nodes[(counts > 0) & (counts < walks.adjacency.degree(nodes))][:most]
