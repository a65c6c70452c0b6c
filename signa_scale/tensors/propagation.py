"""GCN normalisation, equation 5: Â = D̃^-½ (A + I) D̃^-½, where D̃ counts each node's self-loop.

With weights, A holds them, and a node's self-loop has the mean weight of its edges.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.tensors.rows import Features, SparseRows

MIN_WEIGHT = 1e-24

# Computes the rows of some nodes. It is given a range of consecutive nodes, and those in it to do.
Stage = Callable[[slice, Tensor], Features]
# From a title for the progress bar, a width and a stage X of that width, makes the stage ÂX.
Propagate = Callable[[str, int, Stage], Callable[[slice, Tensor], Tensor]]


class Entries(NamedTuple):
    """A sparse matrix as a list of entries, in any order."""

    row: Tensor
    column: Tensor
    values: Tensor


# What a GConv layer sums its input with. Rows are faster, and entries can be exported.
type Block = SparseRows | Entries


def gcn_factor(degree: Tensor) -> Tensor:
    """The diagonal of D̃^-½. An entry of Â is the product of its two nodes' factors."""
    return (degree.float() + 1).rsqrt()


def gcn_weight(weight: Tensor, one_mean: Tensor, other_mean: Tensor) -> Tensor:
    """What an edge's weight multiplies its entry of Â by, given its two nodes' mean weights."""
    return weight * one_mean.rsqrt() * other_mean.rsqrt()


def gcn_entries(
    edge_index: Tensor, degree: Tensor, weight: Tensor | float, num_targets: int
) -> Entries:
    """The entries in the first `num_targets` rows of Â.

    `degree` counts each node's neighbours in the whole graph. Where `edge_index` holds only a
    sample of them, their weights are scaled up, which keeps the row unbiased. Self-loops in
    `edge_index` are padding, and get weight 0. `weight` is each edge's `gcn_weight`.
    """
    source, target = edge_index.unbind()
    is_real, factor = (source != target).float(), gcn_factor(degree)
    num_sampled = torch.zeros_like(factor).scatter_add_(0, target, is_real).clamp_(min=1)
    values = factor[source] * (factor * degree / num_sampled)[target] * is_real
    own = torch.arange(num_targets, device=degree.device)
    return Entries(
        torch.cat([own, target]),
        torch.cat([own, source]),
        torch.cat([factor[own].square(), values * weight]),
    )


def gcn_rows(
    edge_index: Tensor, degree: Tensor, weight: Tensor | float, num_targets: int, num_rows: int
) -> SparseRows:
    """The rows of `gcn_entries`, followed by empty rows up to `num_rows`."""
    entries = gcn_entries(edge_index, degree, weight, num_targets)
    return SparseRows.from_entries(*entries, (num_rows, len(degree)))


def whole_gcn_entries(edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int) -> Entries:
    """Â, after making the edges undirected and merging repeats, as import does."""
    kept = (edge_index[0] != edge_index[1]).nonzero()[:, 0]
    ends = edge_index.long().index_select(1, kept)
    # ONNX would count a negative index from the end. One that is too large fails everywhere.
    one, other = torch.where(ends < 0, num_nodes, ends).unbind()
    base = num_nodes + 1  # never 0, since ONNX would refuse to divide even no keys by that
    listed = torch.cat([one, other]) * base + torch.cat([other, one])
    keys, places = listed.unique(return_inverse=True)
    target = keys // base
    source = keys - target * base  # The ONNX exporter cannot write `%` by a size that varies.
    degree = target.new_zeros(num_nodes).scatter_add_(0, target, torch.ones_like(target))
    if edge_weight is None:
        return gcn_entries(torch.stack([source, target]), degree, 1.0, num_nodes)
    each = edge_weight.float().index_select(0, kept)
    totals = torch.zeros_like(keys, dtype=each.dtype).scatter_add_(
        0, places, torch.cat([each, each])
    )
    totals = totals.clamp(min=MIN_WEIGHT)
    means = totals.new_zeros(num_nodes).scatter_add_(0, target, totals) / degree.clamp(min=1)
    weight = gcn_weight(totals, means[source], means[target])
    return gcn_entries(torch.stack([source, target]), degree, weight, num_nodes)
