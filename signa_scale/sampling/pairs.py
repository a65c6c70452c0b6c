"""The node-anchored sampler, and the weights that make its loss unbiased.

docs/method.md derives the weights; the names here follow it.

A batch is compact, with distinct rows and only real edges, or padded. A padded batch keeps repeated
rows and spare edges at weight 0, so its shapes are known before a GPU has computed anything.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.batch import Pairs
from signa_scale.config import SamplerConfig
from signa_scale.sampling.topology import EdgeRoom, Edges, Topology

SPARE_EDGE_SLOTS = 16


class Draw(NamedTuple):
    """Everything random about a batch's pairs, but for the choice of the pool."""

    anchors: Tensor
    kept: Tensor  # how many of each anchor's neighbours the mask kept
    positives: Tensor  # `sampler.positives` neighbours of each anchor; itself if it has none
    uniform: Tensor  # nodes that top up a short pool

    @property
    def nodes(self) -> list[Tensor]:
        return [self.anchors, self.positives, self.uniform]


class PairSampler:
    def __init__(
        self, topology: Topology, config: SamplerConfig, dtype: torch.dtype = torch.float32
    ) -> None:
        self._topology, self._config, self._dtype = topology, config, dtype

    def sample(
        self,
        anchors: Tensor,
        nodes: range,
        generator: torch.Generator,
        total_degree: int | None = None,
    ) -> tuple[Tensor, Pairs]:
        """The sorted nodes to encode, and their pairs. `nodes` is the anchors' graph.

        Given the anchors' `total_degree`, the batch is padded.
        """
        draw, find_edges = self.draw(anchors, nodes, generator), None
        if total_degree is not None:
            room = EdgeRoom(total_degree, self._edge_slots(draw, len(nodes)))
            find_edges = partial(self._topology.some_edges_into, room=room, generator=generator)
        rows, pairs = self.weigh(draw, len(nodes), find_edges)
        if len(rows) > self._config.negatives:
            shuffled = torch.randperm(len(rows), generator=generator, device=rows.device)
            return rows, pairs.with_pool(shuffled[: self._config.negatives])
        return rows, pairs.with_pool(None)

    def _edge_slots(self, draw: Draw, num_nodes: int) -> int:
        """One for each positive, and twice the edges that chance alone would bring."""
        topology, num_rows = self._topology, sum(map(len, draw.nodes))
        mean_degree = len(topology.indices) / len(topology.reach)
        by_chance = len(draw.anchors) * mean_degree * min(num_rows / num_nodes, 1)
        return len(draw.positives) + round(2 * by_chance) + SPARE_EDGE_SLOTS

    def draw(self, anchors: Tensor, nodes: range, generator: torch.Generator) -> Draw:
        config = self._config
        degree = self._topology.degree(anchors).double()
        kept = torch.binomial(degree, torch.full_like(degree, 1 - config.mask_rate), generator)
        positives = self._topology.random_neighbor(anchors.repeat(config.positives), generator)
        short = config.negatives - len(anchors) - len(positives) if len(anchors) < len(nodes) else 0
        # A lone anchor has no other anchors to meet, so it needs at least one uniform node.
        short = max(short, len(anchors) == 1)
        uniform = torch.randint(
            nodes.start, nodes.stop, (int(short),), generator=generator, device=anchors.device
        )
        return Draw(anchors, kept, positives, uniform)

    def weigh(
        self,
        draw: Draw,
        num_nodes: int,
        padded_edges: Callable[[Tensor, Tensor], Edges] | None = None,
    ) -> tuple[Tensor, "WeighedRows"]:
        """Weigh each pair by its weight in equation 12 over how often such a batch holds it."""
        topology, positives = self._topology, self._config.positives
        drawn = torch.cat(draw.nodes)
        rows = drawn.sort().values if padded_edges else drawn.unique()
        # A node's first row counts all its copies. An isolated anchor's positives are none.
        row_of = torch.searchsorted(rows, drawn)
        anchor_rows = row_of[: len(draw.anchors)]
        degree = topology.degree(rows).double()
        copies = torch.zeros_like(degree).index_add_(0, row_of, degree.new_ones(len(drawn)))
        copies.index_add_(0, anchor_rows, (degree[anchor_rows] == 0).double(), alpha=-positives)

        # Copies of a node to expect in a batch whose given anchor is not its neighbour.
        share = (len(draw.anchors) - 1) / max(num_nodes - 1, 1)
        expected = share * (1 + positives * topology.reach[rows].double())
        expected += len(draw.uniform) / num_nodes
        num_negatives = num_nodes - 1 - draw.kept
        per_negative = torch.where(num_negatives > 0, 1 / num_negatives, 0.0)

        edge_anchors, v, stands_for = (padded_edges or topology.edges_into)(draw.anchors, rows)
        u = anchor_rows[edge_anchors]
        # Next to the anchor a node is more likely: it may be the anchor's own positive.
        forward = expected[v] + positives * (1 - share) / degree[u]
        backward = expected[u] + positives * (1 - share) / degree[v]
        pull = positive_share(degree, self._config.mask_rate)
        per_positive = pull / degree.clamp(min=1)
        positive = (per_positive[u] + per_positive[v]) / (forward + backward)
        masked = 1 - draw.kept[edge_anchors] / degree[u]
        negative = per_negative[edge_anchors] * (masked / forward - 1 / expected[v])

        weights = (
            pull[anchor_rows],
            per_negative,
            copies / expected,
            *(
                torch.where(stands_for > 0, stands_for * copies[v] * w, 0.0)
                for w in (positive, negative)
            ),
        )
        return rows, WeighedRows(
            anchor_rows, edge_anchors, v, *(w.to(self._dtype) for w in weights)
        )


def positive_share(degree: Tensor, mask_rate: float) -> Tensor:
    """E[K / (K + 1)] when each of `degree` neighbours is kept with chance 1 - `mask_rate`."""
    if mask_rate == 1:
        return torch.zeros_like(degree)
    return 1 - (1 - mask_rate ** (degree + 1)) / ((degree + 1) * (1 - mask_rate))


class WeighedRows(NamedTuple):
    """A batch's weights, before its pool is chosen."""

    anchor_rows: Tensor
    edge_anchors: Tensor
    edge_rows: Tensor
    anchor_share: Tensor
    anchor_weight: Tensor
    row_weight: Tensor
    edge_positive_weight: Tensor
    edge_negative_weight: Tensor

    def with_pool(self, pool_rows: Tensor | None) -> Pairs:
        """The pairs for a pool drawn uniformly from the rows, or for a pool of them all."""
        num_rows = len(self.row_weight)
        pool = torch.arange(num_rows, device=self.row_weight.device)
        pool = pool if pool_rows is None else pool_rows
        weight = torch.outer(self.anchor_weight, self.row_weight[pool] * (num_rows / len(pool)))
        # An anchor never meets itself. One that is outside the pool rewrites column 0 unchanged.
        column_of = pool.new_zeros(num_rows).scatter_(
            0, pool, torch.arange(len(pool), device=pool.device)
        )
        own = column_of[self.anchor_rows, None]
        weight.scatter_(1, own, weight.gather(1, own) * (pool[own] != self.anchor_rows[:, None]))
        return Pairs(
            self.anchor_rows,
            self.anchor_share,
            pool_rows,
            weight,
            self.edge_anchors,
            self.edge_rows,
            self.edge_positive_weight,
            self.edge_negative_weight,
        )
