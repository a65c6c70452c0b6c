"""Neighbour look-ups in tensor operations, on whichever device holds the edges."""

from typing import NamedTuple

import torch
from torch import Tensor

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

    def edges_into(self, sources: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Every edge from `sources` to the sorted `targets`, as places in each."""
        pointers = counts_to_pointers(self.degree(sources))
        found = [sources.new_empty(2, 0)]
        # In chunks, so that memory does not depend on the degrees.
        for chunk in chunks(int(pointers[-1]), SCAN_CHUNK):
            owner = torch.repeat_interleave(pointers.clamp(chunk.start, chunk.stop).diff())
            place = torch.arange(chunk.start, chunk.stop, device=owner.device) - pointers[owner]
            target, present = find_sorted(targets, self.neighbor(sources[owner], place))
            found.append(torch.stack([owner, target])[:, present])
        source, target = torch.cat(found, dim=1)
        return source, target
