"""Neighbour look-ups in tensor operations, on whichever device holds the edges."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from signa_scale.disk.chunks import chunks, row_chunks
from signa_scale.store.adjacency import Structure
from signa_scale.tensors.propagation import gcn_weight
from signa_scale.tensors.rows import as_tensor, counts_to_pointers, ragged_range

SCAN_CHUNK = 1 << 19
LOT_LIMIT = 1 << 62


def random_lots(count: int, generator: torch.Generator) -> Tensor:
    """Random integers, called lots, that are so large that `lot % limit` is uniform.

    A random float has too few digits to reach every neighbour of a hub.
    """
    return torch.randint(LOT_LIMIT, (count,), generator=generator, device=generator.device)


def evenly_spaced(start: Tensor, turn: Tensor, count: Tensor, length: Tensor) -> Tensor:
    """The `turn`-th of `count` places spread evenly round a list of this `length`.

    From a uniform `start` each place has the same chance, and a hub costs no more than a leaf.
    """
    return (start + turn * length // count) % length


def find_sorted(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    """Where each needle is in a sorted, non-empty haystack, and whether it is there at all."""
    places = torch.searchsorted(haystack, needles).clamp_(max=len(haystack) - 1)
    return places, haystack[places] == needles


class Edges(NamedTuple):
    """Edges between two lists of nodes, as places in each."""

    source: Tensor
    target: Tensor
    weight: Tensor  # how many edges each one stands for


class EdgeWeights(NamedTuple):
    """A store's `Weights` as tensors."""

    values: Tensor
    running_shares: Tensor
    means: Tensor
    # A binary search of this many steps suits every node, so a GPU need not be asked when to stop.
    search_steps: int


class Topology(NamedTuple):
    """A `Structure` as tensors."""

    indptr: Tensor
    indices: Tensor
    reach: Tensor
    weights: EdgeWeights | None = None

    @classmethod
    def of(cls, structure: Structure, device: torch.device) -> "Topology":
        indptr, indices, reach = (as_tensor(array).to(device) for array in structure[:3])
        if structure.weights is None or len(indices) == 0:
            return cls(indptr, indices, reach)
        values, shares, means = (as_tensor(array).to(device) for array in structure.weights)
        nodes = (np.arange(rows.start, rows.stop) for rows in row_chunks(structure.num_nodes))
        steps = max(int(structure.degree(some).max()) for some in nodes).bit_length()
        return cls(indptr, indices, reach, EdgeWeights(values, shares, means, steps))

    @property
    def num_nodes(self) -> int:
        return len(self.reach)

    def degree(self, nodes: Tensor) -> Tensor:
        return self.indptr[nodes + 1] - self.indptr[nodes]

    def neighbor(self, nodes: Tensor, places: Tensor) -> Tensor:
        return self.indices[self.indptr[nodes] + places].long()

    def neighbor_or_self(self, nodes: Tensor, places: Tensor, exists: Tensor) -> Tensor:
        if len(self.indices) == 0:
            return nodes.expand_as(places)
        return torch.where(exists, self.indices[(self.indptr[nodes] + places) * exists], nodes)

    def random_neighbor(self, nodes: Tensor, lots: Tensor) -> Tensor:
        """A neighbour of each node, drawn by weight, or the node itself if it has none."""
        degree = self.degree(nodes)
        if self.weights is None:
            return self.neighbor_or_self(nodes, lots % degree.clamp(min=1), degree > 0)
        entries = self._first_reaching(self.weights.running_shares, nodes, lots / LOT_LIMIT)
        return self.neighbor_or_self(nodes, entries - self.indptr[nodes], degree > 0)

    def relative_weight(self, nodes: Tensor, neighbors: Tensor) -> Tensor | float:
        """Each edge's weight, over the mean weight of the edges of its end in `nodes`."""
        if self.weights is None:
            return 1.0
        weight = self.weights.values[self._first_reaching(self.indices, nodes, neighbors)]
        return weight / self.weights.means[nodes]

    def gcn_weight(self, n_id: Tensor, edge_index: Tensor) -> Tensor | float:
        """What each edge's entry of Â is multiplied by. `edge_index` holds places in `n_id`."""
        if self.weights is None:
            return 1.0
        sources, targets = n_id[edge_index]
        # A pair that is only padding has no weight of its own, and its entry is 0 anyway.
        weight = self.weights.values[self._first_reaching(self.indices, targets, sources)]
        return gcn_weight(weight, self.weights.means[sources], self.weights.means[targets])

    def _first_reaching(self, ascending: Tensor, nodes: Tensor, wanted: Tensor) -> Tensor:
        """The first of each node's entries that is at least `wanted`, or else its last."""
        assert self.weights is not None
        high = (self.indptr[nodes + 1] - 1).clamp_(min=0)
        low = self.indptr[nodes].minimum(high)
        for _ in range(self.weights.search_steps):
            middle = (low + high) >> 1
            is_short = ascending[middle] < wanted
            low = torch.where(is_short, middle + 1, low).minimum(high)
            high = torch.where(is_short, high, middle)
        return low

    def sample_neighbors(
        self, nodes: Tensor, fanout: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Up to `fanout` distinct neighbours of each node (all for -1), as (owner's place, id)."""
        degree = self.degree(nodes)
        count = degree if fanout < 0 else degree.clamp(max=fanout)
        owner, place = ragged_range(counts_to_pointers(count))
        if fanout >= 0:
            start = random_lots(len(nodes), generator) % degree.clamp(min=1)
            place = evenly_spaced(start[owner], place, count[owner], degree[owner])
        return owner, self.neighbor(nodes[owner], place)

    def edges_into(self, sources: Tensor, targets: Tensor) -> Edges:
        """Every edge from `sources` to the sorted `targets`."""
        pointers = counts_to_pointers(self.degree(sources))
        found = [sources.new_empty(2, 0)]
        # In chunks, so that memory does not depend on the degrees.
        for chunk in chunks(int(pointers[-1]), SCAN_CHUNK):
            owner = torch.repeat_interleave(pointers.clamp(chunk.start, chunk.stop).diff())
            place = torch.arange(chunk.start, chunk.stop, device=owner.device) - pointers[owner]
            target, present = find_sorted(targets, self.neighbor(sources[owner], place))
            found.append(torch.stack([owner, target])[:, present])
        source, target = torch.cat(found, dim=1)
        return Edges(source, target, torch.ones_like(source, dtype=torch.float64))

    def some_edges_into(self, sources: Tensor, targets: Tensor, slots: int, lots: Tensor) -> Edges:
        """Exactly `slots` of those edges, without reading anything back from the device.

        Spare slots have weight 0. If slots are short, they hold a uniform subset, weighted up.
        There must be at least as many `lots` as slots, and as the sources have edges.
        """
        pointers = counts_to_pointers(self.degree(sources))
        entry = torch.arange(len(lots), device=lots.device)
        owner = torch.searchsorted(pointers[1:-1], entry, right=True)
        exists = entry < pointers[-1]
        found = self.neighbor_or_self(sources[owner], entry - pointers[owner], exists)
        target, present = find_sorted(targets, found)
        present &= exists
        chosen = (lots + LOT_LIMIT * present).topk(slots, sorted=False).indices
        stands_for = (present.sum().double() / slots).clamp(min=1)
        return Edges(owner[chosen], target[chosen], present[chosen] * stands_for)
