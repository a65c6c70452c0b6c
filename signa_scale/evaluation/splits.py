"""The labelled rows of an embedding file, part by part of a stored or a random split."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.store.graph import Graph, Role
from signa_scale.tensors.permutation import derive_seed, permute

RANDOM_SHARE = 0.1  # for training, and again for validation
VALIDATION_FOLDS = 5


class Rows(Protocol):
    """A matrix that hands out rows by number: one for every node, or for every labelled node."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Array: ...


@dataclass(frozen=True)
class Split:
    """Stored split `number`; or a random 10/10/80 one, if there is none or `is_random` says so.

    `has_test=False` puts every labelled node in training or validation.
    """

    graph: Graph
    number: int
    is_random: bool = False
    has_test: bool = True

    @cached_property
    def _stores_validation(self) -> bool:
        roles = self.graph.splits
        chunks = row_chunks(self.graph.num_nodes)
        return roles is not None and any(
            Role.VALIDATION in roles[rows, self.number] for rows in chunks
        )

    def _roles(self, nodes: Array, ranks: Array) -> Array:
        """`ranks` numbers the labelled nodes from 0; a random split shuffles those numbers."""
        total = self.graph.manifest.num_labelled
        shuffled = permute(ranks, total, derive_seed("split", self.number))
        if not self.has_test:
            roles = np.full(len(nodes), Role.TRAIN)
        elif self.graph.splits is None or self.is_random:
            share = max(1, round(RANDOM_SHARE * total))
            return np.digitize(shuffled, [0, share, 2 * share])
        else:
            roles = np.asarray(self.graph.splits[nodes, self.number])
            if self._stores_validation:
                return roles
        is_set_aside = (roles == Role.TRAIN) & (shuffled % VALIDATION_FOLDS == 0)
        return np.where(is_set_aside, Role.VALIDATION, roles)

    def members(self, *roles: Role) -> Iterator[tuple[Array, Array]]:
        """Chunks of the labelled nodes in `roles`, and of their ranks among all labelled nodes."""
        seen = 0
        for rows in row_chunks(self.graph.num_nodes, 8):
            nodes = rows.start + np.flatnonzero(self.graph.is_labelled(rows))
            ranks = np.arange(seen, seen + len(nodes))
            seen += len(nodes)
            chosen = np.isin(self._roles(nodes, ranks), roles)
            yield nodes[chosen], ranks[chosen]

    def rows(
        self, roles: Collection[Role], matrix: Rows, row_cost: int
    ) -> Iterator[tuple[Array, Array]]:
        """Chunks of rows and labels, for work that takes `row_cost` values a row."""
        labels = self.graph.labels
        assert labels is not None
        has_every_node = matrix.shape[0] == self.graph.num_nodes
        for nodes, ranks in self.members(*roles):
            places = nodes if has_every_node else ranks
            for piece in row_chunks(len(nodes), row_cost):
                yield matrix[places[piece]], labels[nodes[piece]]
