"""The layers that the encoders and the projector are made of."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from signa_scale.tensors.products import affine, sparse_product
from signa_scale.tensors.rows import Features, SparseRows


class Linear(nn.Module):
    """`x @ weight + bias`, with a row of `weight` for each input, so that `x` may be sparse."""

    def __init__(self, in_width: int, out_width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(in_width, out_width))
        self.bias = nn.Parameter(torch.zeros(out_width))
        self.narrows = out_width < in_width
        # If the optimiser sets this, training reads only the rows of `weight` that it hands out.
        self.read_rows: Callable[[Tensor], Tensor] | None = None
        nn.init.xavier_uniform_(self.weight, generator=generator)

    def multiply(self, x: Features) -> Tensor:
        """The map without its bias, which commutes with a sum over neighbours."""
        if not isinstance(x, SparseRows):
            return affine(x, self.weight)
        if self.read_rows is None or not self.training:
            return sparse_product(x, self.weight)
        columns, places = x.indices.unique(return_inverse=True)
        in_use = x._replace(indices=places, num_columns=len(columns))
        return sparse_product(in_use, self.read_rows(columns))

    def forward(self, x: Features) -> Tensor:
        if isinstance(x, SparseRows):
            return self.multiply(x) + self.bias
        return affine(x, self.weight, self.bias)


class LayerNorm(nn.LayerNorm):
    """Keeps half precision on a GPU, where autocast would double the size of every activation.

    The kernel computes its mean and variance in fp32 either way.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda:
            return super().forward(input)
        with torch.autocast("cuda", enabled=False):
            weight, bias = self.weight.to(input.dtype), self.bias.to(input.dtype)
            return nn.functional.layer_norm(input, self.normalized_shape, weight, bias, self.eps)
