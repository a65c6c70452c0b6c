"""The exact top k of each column of a matrix of scores."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

MIN_GROUP = 4


class Matches(NamedTuple):
    """A row for each query, best first. A score of minus infinity marks an empty place."""

    scores: Tensor
    nodes: Tensor

    def merged(self, other: "Matches", count: int) -> "Matches":
        scores, nodes = (torch.cat(pair, 1) for pair in zip(self, other, strict=True))
        best, places = scores.topk(min(count, scores.shape[1]))
        return Matches(best, nodes.gather(1, places))


def largest(scores: Tensor, count: int, first_node: int = 0) -> Matches:
    """`scores` has a row for each candidate, from `first_node` on, and a column for each query.

    Torch's `topk` takes ten times as long a value as `amax` does. So the candidates are put into
    groups, and only the `count` groups with the highest maxima are searched.
    """
    (num_candidates, num_queries), device = scores.shape, scores.device
    size = math.isqrt(num_candidates // count)
    if size < MIN_GROUP:
        best, places = scores.T.topk(min(count, num_candidates))
        return Matches(best, places + first_node)
    grouped = num_candidates - num_candidates % size
    maxima = scores[:grouped].view(-1, size, num_queries).amax(1)
    groups = maxima.T.contiguous().topk(count, sorted=False).indices
    members = (size * groups[:, :, None] + torch.arange(size, device=device)).flatten(1)
    leftover = torch.arange(grouped, num_candidates, device=device).expand(num_queries, -1)
    finalists = torch.cat([members, leftover], 1)
    best, places = scores.T.gather(1, finalists).topk(count)
    return Matches(best, finalists.gather(1, places) + first_node)
