"""GCN normalisation, equation 5: Â = D̃^-½ (A + I) D̃^-½, where D̃ counts each node's self-loop."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from signa_scale.tensors.rows import Features, SparseRows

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
Block: TypeAlias = SparseRows | Entries


def gcn_factor(degree: Tensor) -> Tensor:
    """The diagonal of D̃^-½. An entry of Â is the product of its two nodes' factors."""
    return (degree.float() + 1).rsqrt()


def gcn_entries(edge_index: Tensor, degree: Tensor, num_targets: int) -> Entries:
    """The entries in the first `num_targets` rows of Â.

    `degree` counts each node's neighbours in the whole graph. Where `edge_index` holds only a
    sample of them, their weights are scaled up, which keeps the row unbiased. Self-loops in
    `edge_index` are padding, and get weight 0.
    """
    source, target = edge_index.unbind()
    is_real, factor = (source != target).float(), gcn_factor(degree)
    num_sampled = torch.zeros_like(factor).scatter_add_(0, target, is_real).clamp_(min=1)
    weight = factor[source] * (factor * degree / num_sampled)[target] * is_real
    own = torch.arange(num_targets, device=degree.device)
    return Entries(
        torch.cat([own, target]),
        torch.cat([own, source]),
        torch.cat([factor[own].square(), weight]),
    )


def gcn_rows(edge_index: Tensor, degree: Tensor, num_targets: int, num_rows: int) -> SparseRows:
    """The rows of `gcn_entries`, followed by empty rows up to `num_rows`."""
    entries = gcn_entries(edge_index, degree, num_targets)
    return SparseRows.from_entries(*entries, (num_rows, len(degree)))


def whole_gcn_entries(edge_index: Tensor, num_nodes: int) -> Entries:
    """Â, after making the edges undirected and dropping repeats and self-loops, as import does."""
    ends = edge_index.long()
    ends = ends.index_select(1, (ends[0] != ends[1]).nonzero()[:, 0])
    # ONNX would count a negative index from the end. One that is too large fails everywhere.
    one, other = torch.where(ends < 0, num_nodes, ends).unbind()
    base = num_nodes + 1  # never 0, since ONNX would refuse to divide even no keys by that
    keys = (torch.cat([one, other]) * base + torch.cat([other, one])).unique()
    target = keys // base
    source = keys - target * base  # The ONNX exporter cannot write `%` by a size that varies.
    degree = target.new_zeros(num_nodes).scatter_add_(0, target, torch.ones_like(target))
    return gcn_entries(torch.stack([source, target]), degree, num_nodes)
