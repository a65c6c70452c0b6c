"""Dense and sparse matrix products. Each equals torch's own, and is faster on a CPU."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from signa_scale.tensors.rows import SparseRows

# Below this many multiplications oneDNN's set-up costs more than it saves.
ONEDNN_MIN_WORK = 1 << 22


@functools.cache
def _has_onednn() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def is_traced() -> bool:
    """Whether torch is recording the operations, to compile or to export them."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def is_eager_cpu(x: Tensor) -> bool:
    """Whether `x` is on the CPU, outside any compilation or export."""
    return x.is_cpu and not is_traced()


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
    return product


class _OneDnnAffine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        grad = grad.contiguous()
        return (
            _onednn_product(grad, weight.T) if needs_x else None,
            _onednn_product(x.T, grad) if needs_weight else None,
            grad.sum(0) if needs_bias else None,
        )


def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight + bias`. Torch's MKL leaves AVX-512 unused on AMD processors; oneDNN does not."""
    is_fp32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if is_fp32 and is_eager_cpu(x) and len(x) * weight.numel() >= ONEDNN_MIN_WORK and _has_onednn():
        product: Tensor = _OneDnnAffine.apply(x, weight, bias)
        return product
    # Not functional.linear: autocast would copy the transposed weight, a seventh of a CPU's step.
    if bias is not None and x.ndim == 2:
        return torch.addmm(bias, x, weight)
    return x @ weight if bias is None else x @ weight + bias


def sum_rows(table: Tensor, indptr: Tensor, indices: Tensor, weights: Tensor | None) -> Tensor:
    """Row i is the weighted sum of `table[indices[indptr[i]:indptr[i + 1]]]`, never gathered."""
    return functional.embedding_bag(
        indices, table, indptr, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _SparseProduct(torch.autograd.Function):
    """The matrix's values are passed apart as well, since autograd does not look inside tuples."""

    @staticmethod
    def forward(ctx: Any, matrix: SparseRows, values: Tensor, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(dense if values.requires_grad else None)
        return sum_rows(dense.detach(), matrix.indptr, matrix.indices, values.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        matrix, (dense,) = ctx.matrix, ctx.saved_tensors
        _, needs_values, needs_dense = ctx.needs_input_grad
        grad_values = grad_dense = None
        if needs_values:
            grad_values = (grad[matrix.entry_rows()] * dense[matrix.indices]).sum(1)
        if needs_dense:
            indptr, indices, values, _ = matrix.transposed()
            grad_dense = sum_rows(grad.contiguous(), indptr, indices, values)
        return None, grad_values, grad_dense


def sparse_product(matrix: SparseRows, dense: Tensor) -> Tensor:
    """`matrix @ dense`, in the matrix's precision: half precision cannot sum a hub's neighbours."""
    product: Tensor = _SparseProduct.apply(matrix, matrix.values, dense.to(matrix.values.dtype))
    return product
