"""GCN normalisation, equation 5: Â = D̃^-½ (A + I) D̃^-½, where D̃ counts each node's self-loop."""

from collections.abc import Callable

import torch
from torch import Tensor

from signa_scale.tensors.rows import Features, SparseRows

# Computes the rows of some nodes. It is given a range of consecutive nodes, and those in it to do.
Stage = Callable[[slice, Tensor], Features]
# From a title for the progress bar, a width and a stage X of that width, makes the stage ÂX.
Propagate = Callable[[str, int, Stage], Callable[[slice, Tensor], Tensor]]


def gcn_factor(degree: Tensor) -> Tensor:
    """The diagonal of D̃^-½. An entry of Â is the product of its two nodes' factors."""
    return (degree.float() + 1).rsqrt()


def gcn_rows(edge_index: Tensor, degree: Tensor, num_targets: int, num_rows: int) -> SparseRows:
    """The first `num_targets` rows of Â, followed by empty rows up to `num_rows`.

    `degree` counts each node's neighbours in the whole graph. Where `edge_index` holds only a
    sample of them, their weights are scaled up, which keeps the row unbiased. Self-loops in
    `edge_index` are padding, and get weight 0.
    """
    source, target = edge_index
    is_real, factor = (source != target).float(), gcn_factor(degree)
    num_sampled = torch.zeros_like(factor).index_add_(0, target, is_real).clamp_(min=1)
    weight = factor[source] * (factor * degree / num_sampled)[target] * is_real
    own = torch.arange(num_targets, device=degree.device)
    return SparseRows.from_entries(
        torch.cat([own, target]),
        torch.cat([own, source]),
        torch.cat([factor[own].square(), weight]),
        (num_rows, len(degree)),
    )


def whole_gcn_matrix(edge_index: Tensor, num_nodes: int) -> SparseRows:
    """Â, after making the edges undirected and dropping repeats and self-loops, as import does."""
    one, other = edge_index[:, edge_index[0] != edge_index[1]].long()
    keys = (torch.cat([one, other]) * num_nodes + torch.cat([other, one])).unique()
    source, target = keys % num_nodes, keys // num_nodes
    degree = target.bincount(minlength=num_nodes)
    return gcn_rows(torch.stack([source, target]), degree, num_nodes, num_nodes)
