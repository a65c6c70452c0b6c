"""Joins sampled indices with their features."""

from collections.abc import Iterator

import torch
from torch import Tensor

from signa_scale.batch import Batch, Features, SparseRows, as_tensor, map_tensors
from signa_scale.config import Config
from signa_scale.files import Array, row_chunks
from signa_scale.graph import Structure
from signa_scale.permutation import derive_seed
from signa_scale.runtime import Runtime
from signa_scale.sampling.anchors import AnchorStream, Span
from signa_scale.sampling.pairs import PairSampler
from signa_scale.sampling.topology import Topology
from signa_scale.transfer import send, send_rows

# Up to this width a GPU multiplies dense rows sooner than it can assemble sparse ones.
MAX_DENSIFIED_WIDTH = 1 << 14


class BatchLoader:
    """A batch is a pure function of the seed and its span, whoever loads it and in what order.

    `store_rows` maps the nodes of `structure` to rows of `features`, when it is a subgraph.
    """

    def __init__(
        self,
        structure: Structure,
        features: Features,
        config: Config,
        runtime: Runtime,
        store_rows: Array | None = None,
    ) -> None:
        self.stream = AnchorStream(structure.graph_ptr, config.train.batch_size, config.train.seed)
        self._seed, self._device = config.train.seed, runtime.device
        self._indptr, self._stored = structure.indptr, features
        is_compiled = config.model.encoder == "gconv" and config.sampler.backend == "pyg"
        self.sampling_device = runtime.home_for(sum(array.nbytes for array in structure))
        if is_compiled:
            self.sampling_device = torch.device("cpu")
        self.pads = self.sampling_device.type == "cuda"
        topology = Topology.of(structure, self.sampling_device)
        self._store_rows = None
        if store_rows is not None:
            self._store_rows = as_tensor(store_rows).to(self.sampling_device)
        self.features = _housed(features, runtime)
        self._pairs = PairSampler(topology, config.sampler)
        self._neighborhoods = None
        if config.model.encoder == "gconv":
            # PyG takes a second to import, and the MLP has no use for it.
            from signa_scale.sampling.neighborhoods import NeighborhoodSampler

            self._neighborhoods = NeighborhoodSampler(topology, config.sampler)

    def load(self, span: Span) -> Batch:
        generator = torch.Generator(self.sampling_device)
        generator.manual_seed(derive_seed(self._seed, "pairs", span.position))
        anchors, total_degree = self.stream.anchors(span), None
        if self.pads:
            total_degree = int((self._indptr[anchors + 1] - self._indptr[anchors]).sum())
        graph = range(span.first_node, span.first_node + span.num_nodes)
        n_id, pairs = self._pairs.sample(
            send(torch.from_numpy(anchors), self.sampling_device), graph, generator, total_degree
        )
        blocks: tuple[SparseRows, ...] = ()
        if self._neighborhoods is not None:
            seed = derive_seed(self._seed, "neighbors", span.position)
            n_id, blocks = self._neighborhoods.sample(n_id, seed)
        return send(Batch(n_id, self._fetch(self.features, n_id), blocks, pairs), self._device)

    def _fetch(self, features: Features, nodes: Tensor) -> Features:
        if self._store_rows is not None:
            nodes = self._store_rows[nodes.to(self._store_rows.device)].long()
        return send_rows(features, nodes, self._device)

    def training_features(self, values_per_row: int) -> Iterator[Features]:
        """The features of every node that is trained on, as stored, a chunk at a time."""
        for rows in row_chunks(self.stream.epoch_size, values_per_row):
            yield self._fetch(self._stored, torch.arange(rows.start, rows.stop))


def _housed(features: Features, runtime: Runtime) -> Features:
    """The features on the GPU if they fit, and dense there if that fits too."""
    if isinstance(features, Tensor):
        return features.to(runtime.home_for(features.nbytes))
    home = runtime.home_for(
        features.indptr.nbytes + features.indices.nbytes + features.values.nbytes
    )
    dense_bytes = features.num_rows * features.num_columns * features.values.itemsize
    densifies = features.num_columns <= MAX_DENSIFIED_WIDTH and home.type == "cuda"
    densifies = densifies and runtime.home_for(2 * dense_bytes) == home
    moved = map_tensors(features, lambda tensor: tensor.to(home))
    return moved.to_dense() if densifies else moved
