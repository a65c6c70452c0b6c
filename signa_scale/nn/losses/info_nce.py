"""The InfoNCE estimator of Table 7."""

from torch import Tensor

from signa_scale.nn.losses.similarity import cosines
from signa_scale.tensors.batch import Pairs


def info_nce(z: Tensor, pairs: Pairs, temperature: float) -> Tensor:
    """For each positive, -cos / τ + log(Σ exp(cos / τ) / |Q|), summing over all other nodes.

    That sum is estimated without bias, but its logarithm is not: a small pool makes it too low.
    """
    pool_cos, edge_cos = cosines(z, pairs)
    # An anchor that kept every other node as a positive has |Q| = 0, and still needs the sum.
    per_negative = pairs.anchor_weight.masked_fill(pairs.anchor_weight == 0, 1)
    mean = (
        pairs._replace(anchor_weight=per_negative).pool_weight * (pool_cos / temperature).exp()
    ).sum(1)
    negatives = (pairs.anchor_share * mean.clamp(min=1e-30).log()).sum()
    positives = (pairs.edge_positive_weight * edge_cos).sum() / temperature
    return (negatives - positives) * pairs.scale
