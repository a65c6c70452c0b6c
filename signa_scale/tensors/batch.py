"""The tensors of one training step."""

from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.tensors.rows import Features, SparseRows


def rounded_up(size: int, digits: int = 5) -> int:
    """The next size with only so many significant binary digits, and a multiple of 8.

    Batches of nearly equal size then share one shape, and one that suits a GPU's matrix units.
    """
    return size + -size % (1 << max(size.bit_length() - digits, 3))


class Pairs(NamedTuple):
    """Which of a batch's R encoded rows are compared, and with what weights.

    There are B anchors, Q pool members and M edges from an anchor to any row. docs/method.md
    derives the weights.
    """

    num_rows: int  # R
    anchor_rows: Tensor  # [B]
    anchor_share: Tensor  # [B], the total weight of each anchor's positives in equation 12
    anchor_weight: Tensor  # [B], each anchor's factor in `pool_weight`
    pool_rows: Tensor | None  # [Q], or None when the pool is every row
    member_weight: Tensor  # [Q], each pool member's factor in `pool_weight`
    edge_anchors: Tensor  # [M], places in anchor_rows
    edge_rows: Tensor  # [M]
    edge_positive_weight: Tensor  # [M]
    edge_negative_weight: Tensor  # [M], added to whatever the pool gives that pair
    # A loss is its sum over the anchors times this. The trainer keeps 1 and takes the mean itself,
    # because a CUDA graph would keep the number that it was recorded with.
    scale: float = 1.0

    @property
    def pool_weight(self) -> Tensor:
        """[B, Q], the weights of the negative term. An anchor never meets itself."""
        pool = self.pool_rows
        if pool is None:
            pool = torch.arange(len(self.member_weight), device=self.anchor_rows.device)
        weight = torch.outer(self.anchor_weight, self.member_weight)
        return weight.masked_fill_(self.anchor_rows[:, None] == pool, 0)


class Batch(NamedTuple):
    n_id: Tensor  # the nodes whose features are in `x`, the encoded rows first
    x: Features
    blocks: tuple[SparseRows, ...]  # one for each GConv layer, the input's first; none for the MLP
    pairs: Pairs
    has_common_shapes: bool = False  # many other batches have tensors of the very same shapes
