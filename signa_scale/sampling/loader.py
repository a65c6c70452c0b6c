"""Joins sampled indices with their features."""

from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import Tensor

from signa_scale.batch import Batch, Features, SparseRows, map_tensors, select_rows
from signa_scale.config import Config
from signa_scale.files import row_chunks
from signa_scale.permutation import derive_seed
from signa_scale.sampling.anchors import AnchorStream, Span
from signa_scale.sampling.pairs import PairSampler
from signa_scale.sampling.topology import Topology

T = TypeVar("T")


class BatchLoader:
    """A batch is a pure function of the seed and its span, whoever loads it and in what order.

    `store_rows` maps the nodes of `topology` to rows of `features`, when it is a subgraph.
    """

    def __init__(
        self,
        stream: AnchorStream,
        topology: Topology,
        features: Features,
        config: Config,
        device: torch.device,
        store_rows: Tensor | None = None,
    ) -> None:
        self.stream, self._features, self._store_rows = stream, features, store_rows
        self._seed, self._device = config.train.seed, device
        self._sampling_device = topology.indptr.device
        self._pairs = PairSampler(topology, config.sampler)
        self._neighborhoods = None
        if config.model.encoder == "gconv":
            # PyG takes a second to import, and the MLP has no use for it.
            from signa_scale.sampling.neighborhoods import NeighborhoodSampler

            self._neighborhoods = NeighborhoodSampler(topology, config.sampler)

    def load(self, span: Span) -> Batch:
        generator = torch.Generator(self._sampling_device)
        generator.manual_seed(derive_seed(self._seed, "pairs", span.position))
        anchors = torch.from_numpy(self.stream.anchors(span)).to(self._sampling_device)
        graph = range(span.first_node, span.first_node + span.num_nodes)
        n_id, pairs = self._pairs.sample(anchors, graph, generator)
        blocks: tuple[SparseRows, ...] = ()
        if self._neighborhoods is not None:
            seed = derive_seed(self._seed, "neighbors", span.position)
            n_id, blocks = self._neighborhoods.sample(n_id, seed)
        return self._on_device(Batch(n_id, self._fetch(n_id), blocks, pairs))

    def _on_device(self, tensors: T) -> T:
        return map_tensors(tensors, lambda tensor: tensor.to(self._device))

    def _fetch(self, nodes: Tensor) -> Features:
        if self._store_rows is not None:
            nodes = self._store_rows[nodes.to(self._store_rows.device)].long()
        return select_rows(self._features, nodes)

    def training_features(self, values_per_row: int) -> Iterator[Features]:
        """The features of every node that is trained on, a chunk at a time."""
        for rows in row_chunks(self.stream.epoch_size, values_per_row):
            yield self._on_device(self._fetch(torch.arange(rows.start, rows.stop)))
