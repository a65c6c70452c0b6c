"""Neighbour look-ups in tensor operations, on whichever device holds the edges."""

from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.disk.chunks import chunks
from signa_scale.store.graph import Structure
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


class Topology(NamedTuple):
    """A `Structure` as tensors."""

    indptr: Tensor
    indices: Tensor
    reach: Tensor

    @classmethod
    def of(cls, structure: Structure, device: torch.device) -> "Topology":
        return cls(*(as_tensor(getattr(structure, name)).to(device) for name in cls._fields))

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
        """A uniform neighbour of each node, or the node itself if it has none."""
        degree = self.degree(nodes)
        return self.neighbor_or_self(nodes, lots % degree.clamp(min=1), degree > 0)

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
