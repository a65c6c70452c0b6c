"""How likely each missing link is. docs/links.md gives the formula and its reasons.

The score has two parts. One is a sum over walks of several lengths, with coefficients that are
fitted to a tenth of the graph's own edges. The other comes from the embeddings, and decides where
a node has few edges.
"""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.scratch import scratch_folder
from signa_scale.ranking.fitting import fitted_coefficients
from signa_scale.ranking.walks import Walks
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import send
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import as_tensor

# The embeddings count about as much as this many of a node's edges.
EMBEDDING_EDGES, BIPARTITE_EMBEDDING_EDGES = 1.0, 2.0
# Raising cosines to a power favours the nearest nodes.
COSINE_POWER = 6
# A node whose embedding is near to no other's is given the popular ones.
COSINE_FLOOR = 1e-4


class LinkScores:
    """Call it with some source nodes for their scores: a row for each target."""

    def __init__(
        self, walks: Walks, embeddings: Array, has_features: bool, runtime: Runtime, scratch: Path
    ) -> None:
        self._walks, self._embeddings, self._has_features = walks, embeddings, has_features
        self._edges = BIPARTITE_EMBEDDING_EDGES if walks.is_bipartite else EMBEDDING_EDGES
        with scratch_folder(scratch / "fitting") as folder:
            self.coefficients = fitted_coefficients(walks, runtime, folder)
        targets = as_tensor(embeddings[walks.targets.start : walks.targets.stop])
        self._targets = targets.to(runtime.home_for(targets.nbytes))
        lengths = [self._rows(rows).norm(dim=1, keepdim=True) for rows in self._chunks()]
        self._lengths = torch.cat(lengths).clamp_(min=1e-12)
        self._popularity = (walks.at_targets(walks.degree) + 1).sqrt()

    def __call__(self, nodes: Tensor) -> Tensor:
        walks = self._walks
        terms = walks.polynomials(nodes)
        scores = self.coefficients[0] * next(terms)
        for coefficient, term in zip(self.coefficients[1:], terms, strict=True):
            scores.add_(term, alpha=coefficient)
        walks.as_chances(scores, nodes)
        degree = walks.degree[send(nodes, walks.device)].T
        closeness = walks.without_known(self._closeness(nodes, degree), nodes, 0)
        totals = closeness.sum(0).clamp_(min=1e-30)
        return scores.addcmul_(closeness, self._edges / (degree + 1) / totals)

    def _closeness(self, nodes: Tensor, degree: Tensor) -> Tensor:
        queries = as_tensor(self._embeddings[nodes.numpy()])
        unit_queries = normalize(send(queries, self._walks.device).float()).T
        if not self._has_features:
            # Nothing is known of a node without edges. It would be nearest to all others like it.
            unit_queries *= degree > 0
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
