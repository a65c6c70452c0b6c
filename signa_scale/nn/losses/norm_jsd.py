"""SIGNA's loss."""

from torch import Tensor
from torch.nn import functional

from signa_scale.nn.losses.similarity import cosines
from signa_scale.tensors.batch import Pairs

# The authors' code adds this inside each logarithm.
EPSILON = 1e-6


def norm_jsd(z: Tensor, pairs: Pairs) -> Tensor:
    """An unbiased estimate of equation 13, the mean over all nodes u of equation 12:

        loss(u) = - Σ_{v ∈ P(u)} log D(u, v) / |P(u)|  -  Σ_{v ∈ Q(u)} log(1 - D(u, v)) / |Q(u)|
        D(u, v) = (1 + cos(z_u, z_v)) / 2

    P(u) is u with its unmasked neighbours, and Q(u) is every other node. `z` is [R, d], a row for
    each seed of the batch. A weight in `pairs` is the pair's 1 / |P| or 1 / |Q|, divided by how
    often a batch holds that pair.
    """
    # Rounding can leave a cosine just outside [-1, 1]. hardtanh is a clamp with a fast backward.
    pool_cos, edge_cos = map(functional.hardtanh, cosines(z, pairs))

    edge_d = (1 + edge_cos) / 2
    positives = (pairs.edge_positive_weight * (edge_d + EPSILON).log()).sum()

    # The pool counts each of its members as a negative. The edges then correct that for the
    # anchor's neighbours, which are negatives only when masked.
    pool_one_minus_d, edge_one_minus_d = (1 - pool_cos) / 2, (1 - edge_cos) / 2
    negatives = (pairs.pool_weight * (pool_one_minus_d + EPSILON).log()).sum()
    negatives = negatives + (pairs.edge_negative_weight * (edge_one_minus_d + EPSILON).log()).sum()

    return -(positives + negatives) * pairs.scale
