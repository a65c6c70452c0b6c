"""Neighbour look-ups in tensor operations, on whichever device holds the edges."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from signa_scale.batch import as_tensor, counts_to_pointers, ragged_range
from signa_scale.files import chunks
from signa_scale.graph import Structure

SCAN_CHUNK = 1 << 19


def random_below(limits: Tensor, generator: torch.Generator) -> Tensor:
    """A uniform integer below each limit. Scaling a float would miss most of a hub's neighbours."""
    return torch.randint(2**62, limits.shape, generator=generator, device=limits.device) % limits


def find_sorted(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    """Where each needle is in a sorted, non-empty haystack, and whether it is there at all."""
    places = torch.searchsorted(haystack, needles).clamp_(max=len(haystack) - 1)
    return places, haystack[places] == needles


class Edges(NamedTuple):
    """Edges between two lists of nodes, as places in each."""

    source: Tensor
    target: Tensor
    weight: Tensor  # how many edges each one stands for


class EdgeRoom(NamedTuple):
    """What the host must know to find a batch's edges in tensors of a fixed size."""

    total_degree: int  # of the sources
    slots: int


class Topology(NamedTuple):
    """A `Structure` as tensors."""

    indptr: Tensor
    indices: Tensor
    reach: Tensor

    @classmethod
    def of(cls, structure: Structure, device: torch.device) -> "Topology":
        return cls(*(as_tensor(getattr(structure, name)).to(device) for name in cls._fields))

    def degree(self, nodes: Tensor) -> Tensor:
        return self.indptr[nodes + 1] - self.indptr[nodes]

    def neighbor(self, nodes: Tensor, places: Tensor) -> Tensor:
        return self.indices[self.indptr[nodes] + places].long()

    def random_neighbor(self, nodes: Tensor, generator: torch.Generator) -> Tensor:
        """A uniform neighbour of each node, or the node itself if it has none."""
        if len(self.indices) == 0:
            return nodes
        degree = self.degree(nodes)
        entries = (self.indptr[nodes] + random_below(degree.clamp(min=1), generator)) * (degree > 0)
        return torch.where(degree > 0, self.indices[entries], nodes)

    def sample_neighbors(
        self, nodes: Tensor, fanout: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Up to `fanout` distinct neighbours of each node (all for -1), as (owner's place, id).

        They are evenly spaced round the node's list from a random start, so each has the same
        chance, and a hub costs no more than any other node.
        """
        degree = self.degree(nodes)
        count = degree if fanout < 0 else degree.clamp(max=fanout)
        owner, place = ragged_range(counts_to_pointers(count))
        if fanout >= 0:
            start = random_below(degree.clamp(min=1), generator)
            length = degree[owner]
            place = (start[owner] + place * length // count[owner]) % length
        return owner, self.neighbor(nodes[owner], place)

    def _scan(
        self, sources: Tensor, pointers: Tensor, targets: Tensor, chunk: slice
    ) -> tuple[Tensor, Tensor]:
        """A stretch of the sources' edges, as places [2, n], and which of them end in `targets`."""
        counts = pointers.clamp(chunk.start, chunk.stop).diff()
        owner = torch.repeat_interleave(counts, output_size=chunk.stop - chunk.start)
        place = torch.arange(chunk.start, chunk.stop, device=owner.device) - pointers[owner]
        target, present = find_sorted(targets, self.neighbor(sources[owner], place))
        return torch.stack([owner, target]), present

    def edges_into(self, sources: Tensor, targets: Tensor) -> Edges:
        """Every edge from `sources` to the sorted `targets`."""
        pointers = counts_to_pointers(self.degree(sources))
        found = [sources.new_empty(2, 0)]
        # In chunks, so that memory does not depend on the degrees.
        for chunk in chunks(int(pointers[-1]), SCAN_CHUNK):
            edges, present = self._scan(sources, pointers, targets, chunk)
            found.append(edges[:, present])
        source, target = torch.cat(found, dim=1)
        return Edges(source, target, torch.ones_like(source, dtype=torch.float64))

    def some_edges_into(
        self, sources: Tensor, targets: Tensor, room: EdgeRoom, generator: torch.Generator
    ) -> Edges:
        """Exactly `room.slots` of those edges, without reading anything back from the device.

        Spare slots have weight 0. If slots are short, they hold a uniform subset, weighted up.
        """
        pointers = counts_to_pointers(self.degree(sources))
        edges, present = self._scan(sources, pointers, targets, slice(0, room.total_degree))
        spare = 0, max(room.slots - room.total_degree, 0)
        edges, present = functional.pad(edges, spare), functional.pad(present.double(), spare)
        lots = torch.empty_like(present).uniform_(generator=generator)
        chosen = (present + lots).topk(room.slots, sorted=False).indices
        source, target = edges[:, chosen]
        return Edges(source, target, present[chosen] * (present.sum() / room.slots).clamp(min=1))
