"""The similarities of a batch's pairs: each anchor with the pool [B, Q], and along edges [M].

They are never computed in half precision, which cannot tell a cosine of 0.9999 from 1.
"""

import torch
from torch import Tensor

from signa_scale.errors import SignaError
from signa_scale.tensors.batch import Pairs
from signa_scale.tensors.products import affine


def cosines(z: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
    z = _in_full_precision(z)
    # A zero row stays zero and gets no gradient, where `normalize` would give it one of 1e12.
    with torch.autocast(z.device.type, enabled=False):
        squares = z.square().sum(1, keepdim=True)
        unit_rows = z * (squares.clamp(min=1e-12).rsqrt() * (squares > 0))
    return inner_products(unit_rows, pairs)


def inner_products(z: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
    if len(z) != pairs.num_rows:
        raise SignaError(
            f"These pairs compare {pairs.num_rows} rows, but z has {len(z)}. "
            "Pass the rows of the batch's seeds, z[: batch.batch_size]."
        )
    z = _in_full_precision(z)
    with torch.autocast(z.device.type, enabled=False):
        anchors = z.index_select(0, pairs.anchor_rows)
        if pairs.pool_rows is None:
            # The pool is every row, so it already holds the product of each edge.
            pool = affine(anchors, z.T)
            places = pairs.edge_anchors * len(z) + pairs.edge_rows
            return pool, pool.flatten().index_select(0, places)
        pool = affine(anchors, z.index_select(0, pairs.pool_rows).T)
        sources = anchors.index_select(0, pairs.edge_anchors)
        return pool, (sources * z.index_select(0, pairs.edge_rows)).sum(1)


def _in_full_precision(z: Tensor) -> Tensor:
    return z.to(torch.promote_types(z.dtype, torch.float32))
