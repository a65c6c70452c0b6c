"""Our fast kernels against torch's own."""

import pytest
import torch

from signa_scale.tensors.elementwise import dropout, prelu
from signa_scale.tensors.products import affine, sparse_product
from signa_scale.tensors.rows import SparseRows


def assert_same_function(ours, stock, *shapes):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]
    upstream = torch.randn(stock(*inputs).shape, generator=generator)
    results = (
        (y, torch.autograd.grad(y, inputs, upstream)) for y in (ours(*inputs), stock(*inputs))
    )
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("rows", "width", "out"), [(300, 170, 130), (1, 2100, 2100), (9000, 500, 1)]
)
def test_affine_equals_a_matrix_product(rows, width, out):
    shapes = (rows, width), (width, out), (out,)
    assert_same_function(affine, lambda x, w, b: x @ w + b, *shapes)
    assert_same_function(
        lambda x, w: affine(x.T, w.T), lambda x, w: x.T @ w.T, (width, rows), (out, width)
    )


def test_prelu_equals_the_stock_one():
    assert_same_function(prelu, torch.prelu, (50, 40), (1,))


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.95])
def test_dropout_drops_at_its_rate_independently_and_keeps_the_mean(rate):
    x = torch.ones(1001, 999, requires_grad=True)
    y = dropout(x, rate, torch.Generator().manual_seed(0))
    dropped = (y == 0).flatten().float()
    assert dropped.mean().item() == pytest.approx(rate, abs=2e-3)
    assert y.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)
    for lag in (1, 2, 3, 4):
        assert (dropped[lag:] * dropped[:-lag]).mean().item() == pytest.approx(rate**2, abs=3e-3)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_a_sparse_product_has_the_gradients_of_a_dense_one():
    row, column = torch.tensor([[2, 0, 2, 2, 0], [1, 3, 0, 1, 0]])

    def matrix(values):
        return SparseRows.from_entries(row, column, values, (4, 5))

    assert_same_function(
        lambda values, x: sparse_product(matrix(values), x),
        lambda values, x: matrix(values).to_dense() @ x,
        (5,),
        (5, 3),
    )
