"""Joins sampled indices with their features."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from signa_scale.config import Config
from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.replay import Replayer
from signa_scale.runtime.transfer import send, send_rows
from signa_scale.sampling.anchors import AnchorStream, Span
from signa_scale.sampling.pairs import PairSampler, with_common_sizes
from signa_scale.sampling.topology import Topology
from signa_scale.store.adjacency import Structure
from signa_scale.tensors.batch import Batch, Pairs
from signa_scale.tensors.nested import map_tensors
from signa_scale.tensors.rows import Features, SparseRows, as_tensor

# Up to this width a GPU multiplies dense rows sooner than it can assemble sparse ones.
MAX_DENSIFIED_WIDTH = 1 << 14
# With more graphs than this in a store, their whole neighbourhoods are not kept between epochs.
MAX_REMEMBERED_GRAPHS = 256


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
        samples_neighbors: bool,
        store_rows: Array | None = None,
    ) -> None:
        self.stream = AnchorStream(structure.graph_ptr, config.train.batch_size, config.train.seed)
        self._seed, self._device = config.train.seed, runtime.device
        self.structure, self._stored = structure, features
        is_compiled = samples_neighbors and config.sampler.backend == "pyg"
        self.sampling_device = runtime.home_for(structure.nbytes)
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
        if samples_neighbors:
            # PyG takes a second to import, and the MLP has no use for it.
            from signa_scale.sampling.neighborhoods import NeighborhoodSampler

            self._neighborhoods = NeighborhoodSampler(
                topology, config.sampler.fanout, config.sampler.backend
            )
        replays = config.train.accelerate != "none"
        self._pair_replayer = Replayer(self.sampling_device, replays)
        self._neighborhood_replayer = Replayer(self.sampling_device, replays)
        # A batch of a whole graph's nodes with all their neighbours has the same blocks each time.
        self._remembers_graphs = (
            config.sampler.fanout == (-1, -1)
            and config.sampler.positives == 0
            and len(structure.graph_ptr) - 1 <= MAX_REMEMBERED_GRAPHS
        )
        self._whole_graphs: dict[int, tuple[Tensor, tuple[SparseRows, ...]]] = {}

    @property
    def never_waits(self) -> bool:
        """Whether a batch is only a few launches for the host, so that no thread need load it."""
        is_resident = isinstance(self.features, Tensor) and self.features.is_cuda
        return self.pads and is_resident and self._neighborhoods is None

    def load(self, span: Span) -> Batch:
        return self.begin(span)()

    def begin(self, span: Span) -> Callable[[], Batch]:
        """Launch what the GPU can sample unattended, and return a function that does the rest.

        Only that function waits for the GPU or the disk, and it may run on another thread.
        """
        if not self.pads:
            return partial(self._load_compact, span)
        anchors, generator = self.stream.anchors(span), self._generator(span)
        degrees = self.structure.degree(anchors)
        sent = send((as_tensor(anchors), as_tensor(degrees).double()), self.sampling_device)
        seeds, pairs = self._pairs.sample_padded(
            *sent, int(degrees.sum()), span.nodes, generator, self._pair_replayer
        )
        if self._neighborhoods is None:
            return partial(self._batch, seeds, (), pairs, has_common_shapes=True)
        if self._neighborhoods.can_pad:
            cut = self._neighborhoods.begin_padded(seeds, generator, self._neighborhood_replayer)
            return lambda: self._batch(*cut(), pairs, has_common_shapes=True)
        if self._remembers_graphs and span.size == span.num_nodes:
            if span.first_node not in self._whole_graphs:
                self._whole_graphs[span.first_node] = self._compact_neighborhood(seeds, span)
            whole = self._whole_graphs[span.first_node]
            return partial(self._batch, *whole, pairs, has_common_shapes=True)
        return lambda: self._batch(*self._compact_neighborhood(seeds, span), pairs)

    def _generator(self, span: Span) -> torch.Generator:
        seed = span.seed_for("pairs", self._seed)
        return torch.Generator(self.sampling_device).manual_seed(seed)

    def _load_compact(self, span: Span) -> Batch:
        anchors = as_tensor(self.stream.anchors(span))
        seeds, pairs = self._pairs.sample(anchors, span.nodes, self._generator(span))
        n_id, blocks = self._compact_neighborhood(seeds, span)
        # oneDNN compiles and keeps a kernel for each shape, so memory would creep up with new ones.
        rows, pairs = with_common_sizes(seeds, pairs)
        if not blocks:
            return self._batch(rows, (), pairs)
        return self._batch(n_id, (*blocks[:-1], blocks[-1].with_num_rows(len(rows))), pairs)

    def _compact_neighborhood(
        self, seeds: Tensor, span: Span
    ) -> tuple[Tensor, tuple[SparseRows, ...]]:
        if self._neighborhoods is None:
            return seeds, ()
        return self._neighborhoods.sample(seeds, span.seed_for("neighbors", self._seed))

    def _batch(
        self,
        n_id: Tensor,
        blocks: tuple[SparseRows, ...],
        pairs: Pairs,
        has_common_shapes: bool = False,
    ) -> Batch:
        x = self._fetch(self.features, n_id)
        # The number of sparse values differs from batch to batch.
        batch = Batch(n_id, x, blocks, pairs, has_common_shapes and isinstance(x, Tensor))
        return send(batch, self._device)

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
