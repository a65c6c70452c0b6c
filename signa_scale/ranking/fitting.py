"""Choosing the coefficients of the walks for one graph, from a tenth of its own edges."""

from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.disk.chunks import Array
from signa_scale.ranking.top_k import largest
from signa_scale.ranking.walks import Walks
from signa_scale.runtime.process import Runtime
from signa_scale.store.held_out import is_in_share
from signa_scale.store.structure import write_structure
from signa_scale.tensors.permutation import permute
from signa_scale.tensors.rows import as_tensor

# One for each length of walk. Fitting starts from these, and too large a graph keeps them.
USUAL = (-0.2, 0.55, -0.2, 0.04, -0.03)
USUAL_BIPARTITE = (0.1, -0.09, 0.06, -0.1, -0.03)
# How strongly the coefficients are drawn to the usual ones, which matters on a small graph.
PULL = 5
FITTED_SHARE = 0.1
MIN_FITTED_NODES, MAX_FITTED_NODES = 128, 1024
FITTED_TARGETS = 256
MAX_FITTED_EDGES = 8192
# The most additions that the walks may take.
FITTING_WORK = 10**10
# Scores closer than this, on a node's list of unit length, count as partly tied.
SOFTNESS = 0.004


def fitted_coefficients(whole: Walks, runtime: Runtime, folder: Path) -> list[float]:
    """Those with which the walks on nine tenths of the edges rank the last tenth best."""
    usual = USUAL_BIPARTITE if whole.is_bipartite else USUAL
    affordable = min(FITTING_WORK // whole.work_per_node, MAX_FITTED_NODES)
    nodes = (
        _nodes_to_fit_on(whole, affordable) if affordable >= MIN_FITTED_NODES else torch.empty(0)
    )
    if len(nodes) == 0:
        return list(usual)
    structure = whole.structure
    kept = (chunk.take(~_is_predicted(chunk.ends)) for chunk in structure.edges())
    rest = write_structure(folder, kept, structure.graph_ptr, structure.weights is not None)
    walks = Walks(rest, whole.sources, whole.targets, runtime)
    examples = [_examples(whole, walks, batch) for batch in nodes.split(walks.batch_size // 2)]
    terms, shares = (torch.cat(parts) for parts in zip(*examples, strict=True))
    return _best_ranking(terms, shares, torch.tensor(usual))


def _examples(whole: Walks, rest: Walks, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """The terms of the targets that walks reach most, and their share of the edges to predict."""
    chances = (rest.as_chances(term.clone(), nodes) for term in rest.polynomials(nodes))
    terms = torch.stack([rest.without_known(term, nodes, 0) for term in chances])
    targets = largest(terms.abs().sum(0), FITTED_TARGETS).nodes
    found = terms.gather(1, targets.T.expand(len(terms), -1, -1)).permute(2, 1, 0)
    ends, owners = _predicted_edges(whole, nodes)
    keys = torch.arange(len(nodes))[:, None] << 32 | targets.cpu() + rest.targets.start
    is_linked = torch.isin(keys, owners << 32 | ends)
    return found.cpu(), is_linked / owners.bincount(minlength=len(nodes))[:, None]


def _best_ranking(terms: Tensor, shares: Tensor, usual: Tensor) -> list[float]:
    """The coefficients with the highest discounted gain, in which each rank is made smooth.

    Least squares and likelihoods are simpler to fit, but rank clearly worse.
    """
    owners, places = shares.nonzero()[:MAX_FITTED_EDGES].T

    def loss_and_gradient(guess: Array) -> tuple[float, Array]:
        coefficients = torch.tensor(guess, dtype=torch.float32, requires_grad=True)
        scores = normalize(terms @ coefficients)[owners]
        leads = scores - scores.gather(1, places[:, None])
        ranks = 0.5 + (leads / SOFTNESS).sigmoid().sum(1)
        gain = (shares[owners, places] / (1 + ranks).log2()).sum()
        loss = PULL * (coefficients - usual).square().sum() - gain
        return loss.item(), torch.autograd.grad(loss, coefficients)[0].double().numpy()

    with torch.enable_grad():
        solution = minimize(loss_and_gradient, usual.numpy(), jac=True, options={"maxiter": 25})
    # Ranks do not depend on the scale, so it is set to make the scores chances.
    coefficients = torch.tensor(solution.x).float()
    scores = terms @ coefficients
    scale = (scores * shares).sum() / scores.square().sum()
    fitted: list[float] = (scale * coefficients if scale > 0 else usual).tolist()
    return fitted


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
