"""The node-anchored sampler, and the weights that make its loss unbiased.

docs/method.md derives the weights; the names here follow it.

A batch is compact, with distinct rows and only real edges, or padded. A padded batch keeps repeated
rows and spare edges at weight 0, so its shapes are known before a GPU has computed anything.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from signa_scale.config import SamplerConfig
from signa_scale.runtime.replay import Replayer
from signa_scale.sampling.topology import Edges, Topology, random_lots
from signa_scale.tensors.batch import Pairs, rounded_up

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
        self, anchors: Tensor, nodes: range, generator: torch.Generator
    ) -> tuple[Tensor, Pairs]:
        """A compact batch: the sorted nodes to encode, and their pairs.

        `nodes` is the anchors' graph.
        """
        kept = self._kept(self._topology.degree(anchors).double(), generator)
        num_positives, num_uniform = self._counts(len(anchors), len(nodes))
        lots = random_lots(num_positives, generator)
        uniform = torch.randint(
            nodes.start, nodes.stop, (num_uniform,), generator=generator, device=anchors.device
        )
        rows, weighed = self.weigh(self._draw(anchors, kept, lots, uniform), len(nodes))
        pool = None
        if len(rows) > self._config.negatives:
            shuffled = torch.randperm(len(rows), generator=generator, device=rows.device)
            pool = shuffled[: self._config.negatives]
        return rows, weighed.with_pool(pool)

    def sample_padded(
        self,
        anchors: Tensor,
        degrees: Tensor,
        total_degree: int,
        nodes: range,
        generator: torch.Generator,
        replayer: Replayer,
    ) -> tuple[Tensor, Pairs]:
        """A padded batch. `degrees` are the anchors', as floats.

        Its random numbers are drawn here, so that the rest is a pure function and can be replayed.
        """
        num_positives, num_uniform = self._counts(len(anchors), len(nodes))
        num_rows = len(anchors) + num_positives + num_uniform
        slots = self._edge_slots(len(anchors), num_rows, len(nodes))
        # The anchors' edges vary widely in number, so room for them grows in large steps.
        room = rounded_up(max(total_degree, slots), digits=1)
        sizes = num_positives, num_uniform, num_rows, room
        kept, lots = self._kept(degrees, generator), random_lots(sum(sizes), generator)
        return replayer.run(self._padded, anchors, kept, lots, sizes, slots, nodes)

    def _padded(
        self,
        anchors: Tensor,
        kept: Tensor,
        lots: Tensor,
        sizes: tuple[int, ...],
        slots: int,
        nodes: range,
    ) -> tuple[Tensor, Pairs]:
        positive_lots, uniform_lots, pool_lots, edge_lots = lots.split_with_sizes(sizes)
        draw = self._draw(anchors, kept, positive_lots, nodes.start + uniform_lots % len(nodes))
        find_edges = partial(self._topology.some_edges_into, slots=slots, lots=edge_lots)
        rows, weighed = self.weigh(draw, len(nodes), find_edges)
        pool = None
        if len(rows) > self._config.negatives:
            pool = pool_lots.topk(self._config.negatives, sorted=False).indices
        return with_common_sizes(rows, weighed.with_pool(pool))

    def _counts(self, num_anchors: int, num_nodes: int) -> tuple[int, int]:
        """How many positives and uniform nodes a batch draws."""
        num_positives = num_anchors * self._config.positives
        short = self._config.negatives - num_anchors - num_positives
        # A lone anchor has no other anchors to meet, so it needs at least one uniform node.
        return num_positives, max(short if num_anchors < num_nodes else 0, int(num_anchors == 1))

    def _edge_slots(self, num_anchors: int, num_rows: int, num_nodes: int) -> int:
        """Room for an edge to each positive, and for twice the edges expected between the rest."""
        mean_degree = len(self._topology.indices) / self._topology.num_nodes
        num_anchors, num_rows = rounded_up(num_anchors), rounded_up(num_rows)
        by_chance = num_anchors * mean_degree * min(num_rows / num_nodes, 1)
        return num_anchors * self._config.positives + round(2 * by_chance) + SPARE_EDGE_SLOTS

    def _kept(self, degrees: Tensor, generator: torch.Generator) -> Tensor:
        keep_rate = torch.full_like(degrees, 1 - self._config.mask_rate)
        return torch.binomial(degrees, keep_rate, generator)

    def _draw(self, anchors: Tensor, kept: Tensor, lots: Tensor, uniform: Tensor) -> Draw:
        positives = self._topology.random_neighbor(anchors.repeat(self._config.positives), lots)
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
        # If a node has several rows, the first counts all its copies. An anchor without edges
        # drew itself as its positives, and those are not counted.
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
        for_u = topology.relative_weight(rows[u], rows[v])
        for_v = topology.relative_weight(rows[v], rows[u])
        forward = expected[v] + positives * (1 - share) / degree[u] * for_u
        backward = expected[u] + positives * (1 - share) / degree[v] * for_v
        pull = positive_share(degree, self._config.mask_rate)
        per_positive = pull / degree.clamp(min=1)
        positive = (per_positive[u] * for_u + per_positive[v] * for_v) / (forward + backward)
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
        member_weight = self.row_weight
        if pool_rows is not None:
            member_weight = member_weight[pool_rows] * (len(member_weight) / len(pool_rows))
        return Pairs(
            len(self.row_weight),
            self.anchor_rows,
            self.anchor_share,
            self.anchor_weight,
            pool_rows,
            member_weight,
            self.edge_anchors,
            self.edge_rows,
            self.edge_positive_weight,
            self.edge_negative_weight,
        )


def with_common_sizes(rows: Tensor, pairs: Pairs) -> tuple[Tensor, Pairs]:
    """The same batch with a few more rows and anchors, of weight 0, to reach common sizes."""

    def padded(values: Tensor) -> Tensor:
        return functional.pad(values, (0, rounded_up(len(values)) - len(values)))

    fields = ["anchor_rows", "anchor_share", "anchor_weight"]
    fields += ["member_weight"] if pairs.pool_rows is None else []
    rows = torch.cat([rows, rows[-1:].expand(rounded_up(len(rows)) - len(rows))])
    changes: dict[str, Any] = {name: padded(getattr(pairs, name)) for name in fields}
    return rows, pairs._replace(num_rows=len(rows), **changes)
