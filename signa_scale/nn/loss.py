"""The Norm-JSD loss on a batch's weighted pairs."""

import torch
from torch import Tensor
from torch.nn import functional

from signa_scale import ops
from signa_scale.batch import Pairs

LOG_EPSILON = 1e-6


def norm_jsd(z: Tensor, pairs: Pairs) -> Tensor:
    """An unbiased estimate of equation 12, summed over the batch's anchors.

    `z` is [R, d], one projected embedding for each encoded row. With D = (cos + 1) / 2, the result
    is the weighted sum of -log D over the edges and of -log(1 - D) over the pool and the edges.
    It is computed in fp32 or better, whatever the autocast state.
    """
    with torch.autocast(z.device.type, enabled=False):
        unit = _unit_rows(z.to(pairs.pool_weight.dtype))
        anchors = unit.index_select(0, pairs.anchor_rows)
        if pairs.pool_rows is None:
            pool_cos = ops.affine(anchors, unit.T)
            edge_cos = pool_cos.take(pairs.edge_anchors * len(unit) + pairs.edge_rows)
        else:
            pool_cos = ops.affine(anchors, unit.index_select(0, pairs.pool_rows).T)
            sources = anchors.index_select(0, pairs.edge_anchors)
            edge_cos = (sources * unit.index_select(0, pairs.edge_rows)).sum(1)
        return -(
            (pairs.pool_weight * _log_score(pool_cos, -1)).sum()
            + (pairs.edge_negative_weight * _log_score(edge_cos, -1)).sum()
            + (pairs.edge_positive_weight * _log_score(edge_cos, 1)).sum()
        )


def _unit_rows(z: Tensor) -> Tensor:
    """A zero row stays zero and gets no gradient, where `normalize` would give it 1e12."""
    squares = z.square().sum(1, keepdim=True)
    return z * (squares.clamp(min=1e-12).rsqrt() * (squares > 0))


def _log_score(cos: Tensor, sign: int) -> Tensor:
    """log D when `sign` is 1, log(1 - D) when it is -1."""
    # hardtanh is clamp with a vectorised backward pass.
    return functional.hardtanh(cos).mul_(sign / 2).add_(0.5).add_(LOG_EPSILON).log()
