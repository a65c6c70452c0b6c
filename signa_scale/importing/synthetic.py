"""A seeded power-law graph with planted classes, generated a chunk at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from signa_scale.disk.chunks import Array, chunks
from signa_scale.errors import SignaError
from signa_scale.importing.source import GraphSource
from signa_scale.store.graph import MAX_NODES, UNLABELLED, Role
from signa_scale.tensors.permutation import derive_seed

# These fix the order of the random draws: changing them changes every generated graph.
EDGES_AT_A_TIME = 1 << 19
VALUES_AT_A_TIME = 1 << 21
HOMOPHILY = 0.7
# Each class is several clusters in feature space, which a linear map alone cannot separate.
CLUSTERS_PER_CLASS = 8
CLUSTER_RADIUS = 4.0
SPLIT_SHARES = {Role.TRAIN: 0.1, Role.VALIDATION: 0.1, Role.TEST: 0.8}


@dataclass(frozen=True)
class PlantedGraph:
    """Nodes are ranked by popularity, and a node's class is its rank modulo the class count."""

    nodes: int
    edges: int
    features: int = 128
    classes: int = 8
    labelled: int = 200_000
    seed: int = 0

    def source(self) -> GraphSource:
        if not 2 <= self.classes <= self.nodes <= MAX_NODES or self.features < 1:
            raise SignaError(
                f"A generated graph needs a feature, 2 or more classes, a node for each class and "
                f"at most {MAX_NODES:,} nodes."
            )
        if min(self.edges, self.labelled) < 0:
            raise SignaError("The numbers of edges and of labelled nodes cannot be negative.")
        rng = self._rng("labels")
        known = rng.choice(self.nodes, min(self.labelled, self.nodes), replace=False)
        labels = np.full(self.nodes, UNLABELLED, np.int32)
        labels[known] = self._class_of(known)
        roles = np.zeros((self.nodes, 1), np.int8)
        roles[known, 0] = rng.choice(list(SPLIT_SHARES), len(known), p=list(SPLIT_SHARES.values()))
        return GraphSource(
            self.nodes,
            self._edges(),
            self._features(),
            labels,
            roles if len(known) else None,
            edge_count=self.edges,
            value_count=self.nodes * self.features,
        )

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, purpose))

    @property
    def _stride(self) -> int:
        """Multiplying ranks by it scatters the hubs over the store, as in real graphs."""
        start = int(0.618 * self.nodes)
        return next(n for n in range(start, self.nodes) if math.gcd(n, self.nodes) == 1)

    def _class_of(self, nodes: Array) -> Array:
        ranks: Array = nodes * pow(self._stride, -1, self.nodes) % self.nodes
        return ranks % self.classes

    def _edges(self) -> Iterator[Array]:
        rng = self._rng("edges")
        for rows in chunks(self.edges, EDGES_AT_A_TIME):
            count = rows.stop - rows.start
            # Popularity falls as 1/sqrt(rank), which gives degrees a tail of exponent 3.
            ranks = (self.nodes * rng.random((2, count)) ** 2).astype(np.int64)
            alike = ranks[1] - ranks[1] % self.classes + ranks[0] % self.classes
            stays = (rng.random(count) < HOMOPHILY) & (alike < self.nodes)
            ranks[1] = np.where(stays, alike, ranks[1])
            yield (ranks * self._stride % self.nodes).T

    def _features(self) -> Iterator[Array]:
        rng = self._rng("features")
        centres = rng.standard_normal((self.classes, CLUSTERS_PER_CLASS, self.features), np.float32)
        centres *= CLUSTER_RADIUS / math.sqrt(self.features)
        for rows in chunks(self.nodes, max(1, VALUES_AT_A_TIME // self.features)):
            classes = self._class_of(np.arange(rows.start, rows.stop))
            clusters = rng.integers(CLUSTERS_PER_CLASS, size=len(classes))
            noise = rng.standard_normal((len(classes), self.features), np.float32)
            yield noise + centres[classes, clusters]
