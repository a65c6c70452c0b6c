"""Our neighbour samplers for PyG's `NeighborLoader`, in plain tensor operations.

Each is made for one batch, and is given its seeds directly: the loader would first copy them to
the host, which waits for the GPU.
"""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import BaseSampler, SamplerOutput

from signa_scale.sampling.topology import Topology, evenly_spaced


class _NodeSampler(BaseSampler):  # type: ignore[misc]
    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        raise TypeError("Batches are anchored on nodes, not on edges.")


class CompactSampler(_NodeSampler):
    """Returns exactly the sampled nodes and edges, so on a GPU it must wait for their numbers."""

    def __init__(
        self, topology: Topology, fanout: tuple[int, ...], seeds: Tensor, generator: torch.Generator
    ) -> None:
        self._topology, self._fanout = topology, fanout
        self._seeds, self._generator = seeds, generator

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        nodes, expanded = self._seeds, 0
        sources, targets, num_nodes = [], [], [len(nodes)]
        for fanout in self._fanout:
            frontier = nodes[expanded:]
            owner, found = self._topology.sample_neighbors(frontier, fanout, self._generator)
            targets.append(owner + expanded)
            expanded = len(nodes)
            places, count = _places(nodes, len(nodes), found)
            nodes = _with_found(nodes, found, places, int(count))
            sources.append(places)
            num_nodes.append(len(nodes) - expanded)
        return _output(index, nodes, sources, targets, num_nodes)


class PaddedSampler(_NodeSampler):
    """Returns the most nodes and edges that the fan-out allows, so it never waits for a GPU.

    A missing neighbour is a self-loop, which a store never has. The nodes end in unused copies of
    the first seed, and `num_sampled_nodes` counts the real ones in tensors. `lots` has a random
    integer for each node that may be expanded: see `room_for`.
    """

    def __init__(
        self, topology: Topology, fanout: tuple[int, ...], seeds: Tensor, lots: Tensor
    ) -> None:
        self._topology, self._fanout, self._seeds, self._lots = topology, fanout, seeds, lots

    @staticmethod
    def room_for(topology: Topology, num_seeds: int, fanout: tuple[int, ...]) -> list[int]:
        """The most nodes that a batch can hold after each hop."""
        room, frontier = [num_seeds], num_seeds
        # A multiple of 8, so that a batch which fills its room still suits the matrix units.
        every_node = topology.num_nodes + -topology.num_nodes % 8
        for count in fanout:
            frontier = min(frontier * count, every_node)
            room.append(min(room[-1] + frontier, num_seeds + every_node))
        return room[1:]

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        topology, nodes, expanded = self._topology, self._seeds, 0
        count = nodes.new_full((), len(nodes))
        sources, targets, num_nodes = [], [], [count]
        rooms = self.room_for(topology, len(nodes), self._fanout)
        for fanout, room in zip(self._fanout, rooms, strict=True):
            frontier, lots = nodes[expanded:, None], self._lots[expanded : len(nodes), None]
            owner = torch.arange(expanded, len(nodes), device=nodes.device)[:, None]
            turn, degree = torch.arange(fanout, device=nodes.device), topology.degree(frontier)
            is_real = (turn < degree) & (owner < count)
            length = degree.clamp(min=1)
            place = evenly_spaced(lots % length, turn, length.clamp(max=fanout), length)
            found = topology.neighbor_or_self(frontier, place, is_real).flatten()
            expanded = len(nodes)
            places, new_count = _places(nodes, count, found)
            nodes = _with_found(nodes, found, places, room)
            sources.append(torch.where(is_real, places.view_as(is_real), owner).flatten())
            targets.append(owner.expand_as(is_real).flatten())
            num_nodes.append(new_count - count)
            count = new_count
        return _output(index, nodes, sources, targets, num_nodes)


def _places(nodes: Tensor, count: Tensor | int, found: Tensor) -> tuple[Tensor, Tensor]:
    """The place of each found node once the new ones follow the first `count` of `nodes`.

    Also returns how many nodes there are then.
    """
    # The sort is stable, so a known node's first place heads its run of copies.
    ordered, origin = torch.cat([nodes, found]).sort(stable=True)
    head = torch.searchsorted(ordered, ordered)
    is_new = (origin[head] == origin) & (origin >= len(nodes))
    counts = count + is_new.cumsum(0)
    place = torch.where(is_new, counts - 1, origin)
    return torch.empty_like(place).scatter_(0, origin, place[head])[len(nodes) :], counts[-1]


def _with_found(nodes: Tensor, found: Tensor, places: Tensor, size: int) -> Tensor:
    return torch.cat([nodes, nodes[:1].expand(size - len(nodes))]).scatter_(0, places, found)


def _output(
    index: Any, nodes: Tensor, sources: list[Tensor], targets: list[Tensor], num_nodes: list[Any]
) -> Any:
    return SamplerOutput(
        nodes,
        torch.cat([nodes[:0], *sources]),
        torch.cat([nodes[:0], *targets]),
        edge=None,
        num_sampled_nodes=num_nodes,
        num_sampled_edges=[len(hop) for hop in sources],
        metadata=(index.input_id, index.time),
    )
