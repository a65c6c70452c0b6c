"""Walks from a batch of nodes to every node that they could be linked to."""

from collections.abc import Iterator

import torch
from torch import Tensor

from signa_scale.disk.chunks import chunks
from signa_scale.ranking.top_k import Matches, largest
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import send
from signa_scale.sampling.neighbor_sums import Adjacency
from signa_scale.store.adjacency import Structure

# This share of the mean degree is added to each node's, as edges that lead nowhere. A walk through
# a node with few edges is weak evidence, and would otherwise count the most.
ADDED_DEGREE = 1.0
# A batch has a value for each node and query, and there is a limit to those.
MAX_BATCH_VALUES = {"cpu": 1 << 23, "cuda": 1 << 27}
# On a CPU, narrow rows stay in the cache, which is worth more than sharing a pass over the edges.
MIN_BATCH, MAX_BATCH = 4, {"cpu": 32, "cuda": 1024}
CHUNK_VALUES = {"cpu": 1 << 19, "cuda": 1 << 27}


class Walks:
    """`sources` are the nodes that walks may start from, and `targets` those that they end at.

    The two are the sides of a bipartite graph, or else both are all nodes.
    """

    def __init__(
        self, structure: Structure, sources: range, targets: range, runtime: Runtime
    ) -> None:
        self.structure, self.sources, self.targets = structure, sources, targets
        self.device = runtime.device
        # The numbers of hops that can end at a target which is not yet a neighbour.
        self.lengths = (3, 5, 7, 9, 11) if self.is_bipartite else (2, 3, 4, 5, 6)
        self.adjacency = Adjacency(structure, runtime.home_for(structure.nbytes))
        degree = self.adjacency.degree(torch.arange(structure.num_nodes)).float()[:, None]
        means = self.adjacency.mean_weights
        padded = degree + max(ADDED_DEGREE * float(degree.mean()), 1.0)
        strength = padded if means is None else padded * means[:, None]
        # The padding shrinks a walk at each hop. Undoing that on average keeps the terms distinct.
        shrinking = float((degree.square() / padded).sum() / degree.sum()) if degree.any() else 1.0
        # Each is a column with a value for each node.
        columns = (
            degree,
            shrinking * strength,
            (padded * strength).sqrt(),
            degree.clamp(min=1) / padded,
        )
        self.degree, self._divisor, self._size, self._real_share = send(columns, self.device)
        most = MAX_BATCH_VALUES[self.device.type] // structure.num_nodes
        self.batch_size = min(max(most, MIN_BATCH), MAX_BATCH[self.device.type])

    @property
    def is_bipartite(self) -> bool:
        return self.sources != self.targets

    @property
    def work_per_node(self) -> int:
        """The additions that the walks from one node take."""
        per_hop = len(self.structure.indices) + 4 * self.structure.num_nodes
        return per_hop * self.lengths[-1] // (2 if self.is_bipartite else 1)

    def at_targets(self, values: Tensor) -> Tensor:
        return values[self.targets.start : self.targets.stop]

    def start(self, nodes: Tensor) -> Tensor:
        """A column for each of `nodes`, which is 1 in that node's row."""
        values = torch.zeros(self.structure.num_nodes, len(nodes), device=self.device)
        return values.scatter_(0, send(nodes[None], self.device), 1.0)

    def sums(self, values: Tensor, hop: int) -> Iterator[tuple[slice, Tensor]]:
        """Chunks of the adjacency times `values`, for the nodes that so many hops can end at."""
        reached = self.targets if hop % 2 else self.sources
        for chunk in chunks(
            len(reached), max(CHUNK_VALUES[self.device.type] // values.shape[1], 1)
        ):
            rows = slice(reached.start + chunk.start, reached.start + chunk.stop)
            yield rows, self.adjacency.sums(values, rows)

    def polynomials(self, nodes: Tensor) -> Iterator[Tensor]:
        """For each of `lengths`, that Chebyshev polynomial of the mean over neighbours.

        Powers of the mean would span the same, but are too alike to be told apart in fp32. Each
        result has the targets' rows, and is overwritten when the next is asked for.
        """
        latest = self.start(nodes)
        # In a bipartite graph each hop writes one side and reads the other, so one table will do.
        earlier = latest if self.is_bipartite else torch.zeros_like(latest)
        for hop in range(1, self.lengths[-1] + 1):
            for rows, sums in self.sums(latest, hop):
                table = earlier[rows].neg_()
                table.addcdiv_(sums, self._divisor[rows], value=2 if hop > 1 else 1)
            earlier, latest = latest, earlier
            if hop in self.lengths:
                yield self.at_targets(latest)

    def as_chances(self, means: Tensor, nodes: Tensor) -> Tensor:
        """Turns means over neighbours, in place, into the chances of walks from `nodes`."""
        own = send(nodes, self.device)
        return means.mul_(self.at_targets(self._size)).div_(
            (self._size[own] * self._real_share[own]).T
        )

    def without_known(self, scores: Tensor, nodes: Tensor, value: float) -> Tensor:
        """Put `value` where a target is the query itself, its neighbour, or in another graph."""
        ends, owners = self.adjacency.neighbors(nodes)
        if not self.is_bipartite:
            ends, owners = torch.cat([ends, nodes]), torch.cat([owners, torch.arange(len(nodes))])
        places = send((ends - self.targets.start, owners), self.device)
        scores.index_put_(places, scores.new_full((), value))
        if len(graph_ptr := self.structure.graph_ptr) > 2:
            graphs = graph_ptr.searchsorted(nodes.numpy(), "right")
            bounds = torch.tensor(graph_ptr[graphs - 1]), torch.tensor(graph_ptr[graphs])
            first, stop = send(bounds, self.device)
            targets = torch.arange(self.targets.start, self.targets.stop, device=self.device)
            scores.masked_fill_((targets[:, None] < first) | (targets[:, None] >= stop), value)
        return scores

    def best_unlinked(self, scores: Tensor, nodes: Tensor, count: int) -> Matches:
        """The targets of highest score that each of `nodes` is not linked to, on the host."""
        best = largest(self.without_known(scores, nodes, -torch.inf), count, self.targets.start)
        return Matches(best.scores.cpu(), best.nodes.cpu())
