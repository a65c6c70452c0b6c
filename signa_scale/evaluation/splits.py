"""The labelled rows of an embedding file, part by part of a stored or a random split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from signa_scale.files import Array, row_chunks
from signa_scale.graph import Graph, Role
from signa_scale.permutation import derive_seed, permute

RANDOM_SHARE = 0.1  # for training, and again for validation


@dataclass(frozen=True)
class Split:
    graph: Graph
    number: int

    def _roles(self, nodes: Array, ranks: Array) -> Array:
        """`ranks` numbers the labelled nodes from 0; a random split shuffles those numbers."""
        if self.graph.splits is not None:
            return np.asarray(self.graph.splits[nodes, self.number])
        total = self.graph.manifest.num_labelled
        share = max(1, round(RANDOM_SHARE * total))
        shuffled = permute(ranks, total, derive_seed("split", self.number))
        return np.digitize(shuffled, [0, share, 2 * share])

    def members(self, role: Role) -> Iterator[tuple[Array, Array]]:
        """Chunks of the labelled nodes in `role`, and of their ranks among all labelled nodes."""
        seen = 0
        for rows in row_chunks(self.graph.num_nodes, 8):
            nodes = rows.start + np.flatnonzero(self.graph.is_labelled(rows))
            ranks = np.arange(seen, seen + len(nodes))
            seen += len(nodes)
            chosen = self._roles(nodes, ranks) == role
            yield nodes[chosen], ranks[chosen]

    def rows(self, role: Role, embeddings: Array, row_cost: int) -> Iterator[tuple[Array, Array]]:
        """Chunks of embeddings and labels, for work that takes `row_cost` values a row."""
        labels = self.graph.labels
        assert labels is not None
        has_every_node = len(embeddings) == self.graph.num_nodes
        for nodes, ranks in self.members(role):
            places = nodes if has_every_node else ranks
            for piece in row_chunks(len(nodes), row_cost):
                yield embeddings[places[piece]], labels[nodes[piece]]
