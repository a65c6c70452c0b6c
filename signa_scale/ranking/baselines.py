"""The usual ways to recommend links without a model. They ignore weights."""

from collections.abc import Callable

from torch import Tensor

from signa_scale.ranking.walks import Walks

# From some source nodes to their scores: a row for each target, and a column for each of them.
Scorer = Callable[[Tensor], Tensor]


def popularity(walks: Walks) -> Scorer:
    return lambda nodes: walks.at_targets(walks.degree).repeat(1, len(nodes))


def adamic_adar(walks: Walks) -> Scorer:
    """The sum of 1 / log(degree) over the neighbours that two nodes share."""
    rarity = 1 / walks.degree.clamp(min=2).log()
    return lambda nodes: _walk(walks, nodes, [rarity, None])


def item_cosine(walks: Walks) -> Scorer:
    """The sum of a target's cosines with those that the node has, as 0/1 vectors of sources."""
    inverse_length = walks.degree.clamp(min=1).rsqrt()
    return lambda nodes: _walk(walks, nodes, [inverse_length, None, inverse_length])


def _walk(walks: Walks, nodes: Tensor, factors: list[Tensor | None]) -> Tensor:
    """One hop for each of `factors`, which multiply the values at the nodes that it reaches."""
    values = walks.start(nodes)
    for hop, factor in enumerate(factors, 1):
        reached = values if walks.is_bipartite else values.new_empty(values.shape)
        for rows, sums in walks.sums(values, hop):
            reached[rows] = sums if factor is None else sums.mul_(factor[rows])
        values = reached
    return walks.at_targets(values)
