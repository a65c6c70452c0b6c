"""PReLU and dropout. Each equals torch's own, and is faster on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signa_scale.disk.chunks import chunks
from signa_scale.tensors.products import is_eager_cpu

# Values at a time, where several passes over them should stay in the cache.
CACHE_BLOCK = 1 << 18


class _SharedPrelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor) -> Tensor:
        ctx.save_for_backward(x, slope)
        return functional.leaky_relu(x, slope.item())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, slope = ctx.saved_tensors
        grad_slope = x.clamp(max=0).mul_(grad).sum().to(slope.dtype).view_as(slope)
        return torch.ops.aten.leaky_relu_backward(grad, x, slope.item(), False), grad_slope


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """PReLU with one slope. The stock backward pass is not vectorised on the CPU."""
    if is_eager_cpu(x):
        activated: Tensor = _SharedPrelu.apply(x, slope)
        return activated
    return functional.prelu(x, slope)


def dropout(x: Tensor, rate: float, generator: torch.Generator | None) -> Tensor:
    """Dropout with rescaling. On the CPU each 64-bit random word decides four values."""
    if not x.is_cpu:
        return functional.dropout(x, rate)
    bits = np.random.SFC64(int(torch.randint(2**62, (), generator=generator)))
    dropped = round(rate * 2**16)
    # Without a gradient no mask is kept, and the result takes its place block by block.
    result, values = x.new_empty(x.numel()), x.detach().flatten()
    for block in chunks(len(result), CACHE_BLOCK):
        keep = result[block]
        draws = bits.random_raw((len(keep) + 3) // 4).view(np.int16)[: len(keep)]
        keep.copy_(torch.from_numpy((draws >= dropped - 2**15).view(np.uint8)))
        keep *= 2**16 / (2**16 - dropped)
        if not x.requires_grad:
            keep *= values[block]
    return x * result.view(x.shape) if x.requires_grad else result.view(x.shape)
