"""Norm-JSD, and Table 7's alternatives to it, on a batch's weighted pairs.

In each, `z` is [R, d], one projected embedding for each encoded row, and the result is summed over
the batch's anchors.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from signa_scale import ops
from signa_scale.batch import Pairs
from signa_scale.config import LossConfig

LOG_EPSILON = 1e-6


def contrastive_loss(z: Tensor, pairs: Pairs, config: LossConfig) -> Tensor:
    if config.estimator == "infonce":
        return info_nce(z, pairs, config.temperature)
    return norm_jsd(z, pairs) if config.estimator == "norm_jsd" else jsd(z, pairs)


def norm_jsd(z: Tensor, pairs: Pairs) -> Tensor:
    """An unbiased estimate of equation 12, in which D = (cos + 1) / 2."""
    return _weighted_logs(*_products(z, pairs, normalise=True), pairs, _log_scaled_cosine)


def jsd(z: Tensor, pairs: Pairs) -> Tensor:
    """The same with D = sigmoid(z_u · z_v), and as unbiased."""
    products = _products(z, pairs, normalise=False)
    return _weighted_logs(*products, pairs, lambda dot, sign: functional.logsigmoid(sign * dot))


def info_nce(z: Tensor, pairs: Pairs, temperature: float) -> Tensor:
    """-cos / τ over the positives, plus the log of the mean of exp(cos / τ) over all other nodes.

    That mean is estimated without bias, but its logarithm is not: a small pool makes it too low.
    """
    pool_cos, edge_cos = _products(z, pairs, normalise=True)
    mean = (pairs.pool_weight * (pool_cos / temperature).exp()).sum(1)
    spread = (pairs.anchor_share * mean.clamp(min=1e-30).log()).sum()
    return spread - (pairs.edge_positive_weight * edge_cos).sum() / temperature


def _products(z: Tensor, pairs: Pairs, normalise: bool) -> tuple[Tensor, Tensor]:
    """Inner products with the pool [B, Q] and along the edges [M], never in half precision."""
    with torch.autocast(z.device.type, enabled=False):
        z = z.to(pairs.member_weight.dtype)
        z = _unit_rows(z) if normalise else z
        anchors = z.index_select(0, pairs.anchor_rows)
        if pairs.pool_rows is None:
            pool = ops.affine(anchors, z.T)
            return pool, pool.flatten().index_select(
                0, pairs.edge_anchors * len(z) + pairs.edge_rows
            )
        pool = ops.affine(anchors, z.index_select(0, pairs.pool_rows).T)
        sources = anchors.index_select(0, pairs.edge_anchors)
        return pool, (sources * z.index_select(0, pairs.edge_rows)).sum(1)


def _weighted_logs(
    pool: Tensor, edges: Tensor, pairs: Pairs, log_score: Callable[[Tensor, int], Tensor]
) -> Tensor:
    """`log_score` gives log D when its sign is 1, and log(1 - D) when it is -1."""
    return -(
        (pairs.pool_weight * log_score(pool, -1)).sum()
        + (pairs.edge_negative_weight * log_score(edges, -1)).sum()
        + (pairs.edge_positive_weight * log_score(edges, 1)).sum()
    )


def _unit_rows(z: Tensor) -> Tensor:
    """A zero row stays zero and gets no gradient, where `normalize` would give it 1e12."""
    squares = z.square().sum(1, keepdim=True)
    return z * (squares.clamp(min=1e-12).rsqrt() * (squares > 0))


def _log_scaled_cosine(cos: Tensor, sign: int) -> Tensor:
    # hardtanh is clamp with a vectorised backward pass.
    return functional.hardtanh(cos).mul_(sign / 2).add_(0.5).add_(LOG_EPSILON).log()
