"""SIGNA's batches as PyG `Data`, for a model and a training loop of your own."""

import copy
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import torch.distributed as dist
from pydantic import Field, ValidationError
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch_geometric.data import Data
from torch_geometric.loader.utils import index_select

from signa_scale.config import Count, SamplerConfig, Section
from signa_scale.errors import SignaError
from signa_scale.sampling.anchors import AnchorStream, Span
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.sampling.pairs import PairSampler
from signa_scale.sampling.topology import Topology
from signa_scale.store.adjacency import EdgeChunk, Structure
from signa_scale.store.graph import Graph
from signa_scale.store.structure import write_structure
from signa_scale.tensors.propagation import gcn_rows
from signa_scale.tensors.rows import as_tensor, feature_tensors, select_rows


class ContrastiveLoader(DataLoader[Data]):
    """Batches for `norm_jsd`. One pass is one epoch, in which each node is an anchor once.

        for batch in ContrastiveLoader(data, batch_size=512, fanout=[10, 10]):
            z = model(batch.x, batch.edge_index)[: batch.batch_size]
            loss = norm_jsd(z, batch.pairs)

    Args:
        data: A PyG `Data` or a `Graph`. Edges count as undirected, without repeats or self-loops.
            Only a `Graph` that was imported with `weight` has weights.
        batch_size: The most anchors in a batch. Its seeds are these and the nodes drawn for them.
        fanout: Neighbours to sample at each hop: -1 for all of them, and no hops for an MLP.
        mask_rate: The paper's α, the chance that a neighbour counts as a negative.
        positives: Neighbours drawn for each anchor.
        negatives: The most nodes that each anchor is compared with.
        self_loops: Whether `edge_index` has self-loops, as `GCNConv(normalize=False)` needs.
        seed: Decides every batch. Under torchrun it must be the same on all ranks.
        **options: For torch's `DataLoader`, such as `num_workers` and `pin_memory`.
    """

    def __init__(
        self,
        data: Data | Graph,
        batch_size: int = 512,
        fanout: Sequence[int] = (10, 10),
        mask_rate: float = 0.4,
        *,
        positives: int = 1,
        negatives: int = 1024,
        self_loops: bool = True,
        seed: int = 0,
        **options: Any,
    ) -> None:
        settings = _Settings.checked(
            batch_size=batch_size,
            fanout=fanout,
            mask_rate=mask_rate,
            positives=positives,
            negatives=negatives,
            self_loops=self_loops,
            seed=seed,
        )
        if taken := options.keys() & {"shuffle", "sampler", "batch_sampler", "drop_last"}:
            raise SignaError(
                f"ContrastiveLoader takes no {min(taken)}: each epoch shuffles and uses all nodes."
            )
        structure = _structure_of(data)
        self._epochs = _Epochs(structure, settings)
        self._batches = _Batches(data, structure, settings, self._epochs.stream)
        # With a generator of its own, DataLoader does not draw from the caller's global one.
        options.setdefault("generator", torch.Generator())
        super().__init__(self._batches, batch_size=None, sampler=self._epochs, **options)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch, counted from 0. Only a resumed job needs to call it."""
        self._epochs.next_epoch = epoch

    def whole_graph(self) -> Data:
        """Every node in order, with edges and weights as the batches have them, for inference."""
        return self._batches.whole_graph()


class _Settings(Section):
    batch_size: Count
    fanout: tuple[Annotated[int, Field(ge=-1)], ...]
    mask_rate: float = Field(ge=0, le=1)
    positives: int = Field(ge=0)
    negatives: Count
    self_loops: bool
    seed: int = Field(ge=0)

    @classmethod
    def checked(cls, **settings: Any) -> "_Settings":
        try:
            checked = cls(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise SignaError(f"{name} cannot be {settings[name]!r}: {problem['msg']}.") from None
        if 0 in checked.fanout:
            raise SignaError("Each hop of fanout takes at least 1 neighbour, or -1 for all.")
        return checked


def _structure_of(data: Data | Graph) -> Structure:
    if isinstance(data, Graph):
        return data.structure
    if not isinstance(data, Data) or not isinstance(data.edge_index, Tensor) or not data.num_nodes:
        raise SignaError(
            "ContrastiveLoader takes a PyG Data that has nodes and an edge_index, or a Graph, "
            f"not this {type(data).__name__}. signa.import_graph makes a Graph of other inputs."
        )
    graph_ptr = data.ptr.unique().tolist() if "ptr" in data else [0, data.num_nodes]
    with tempfile.TemporaryDirectory() as folder:
        edges = [EdgeChunk(data.edge_index.cpu().numpy().T)]
        return copy.deepcopy(write_structure(Path(folder), edges, np.array(graph_ptr)))


class _Epochs:
    """This rank's share of each batch of anchors, so that all ranks have as many batches."""

    def __init__(self, structure: Structure, settings: _Settings) -> None:
        if dist.is_available() and dist.is_initialized():
            self._rank, self._num_ranks = dist.get_rank(), dist.get_world_size()
        elif "TORCHELASTIC_RUN_ID" in os.environ:
            self._rank, self._num_ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        else:
            self._rank, self._num_ranks = 0, 1
        global_batch = settings.batch_size * self._num_ranks
        self.stream = AnchorStream(structure.graph_ptr, global_batch, settings.seed)
        self.next_epoch = 0

    def __len__(self) -> int:
        return self.stream.batches_per_epoch

    def __iter__(self) -> Iterator[Span]:
        position = self.next_epoch * self.stream.epoch_size
        self.next_epoch += 1
        for _ in range(len(self)):
            span = self.stream.span_at(position)
            position = span.end
            yield span.share(self._rank, self._num_ranks)


class _Batches(Dataset[Data]):
    """Makes the batch of a span of anchors, with the samplers that `signa.train` uses."""

    def __init__(
        self, data: Data | Graph, structure: Structure, settings: _Settings, stream: AnchorStream
    ) -> None:
        self._data, self._settings, self._stream = data, settings, stream
        self._topology = Topology.of(structure, torch.device("cpu"))
        drawing = SamplerConfig(
            **settings.model_dump(include={"mask_rate", "positives", "negatives"})
        )
        self._pairs = PairSampler(self._topology, drawing)
        self._neighborhoods = NeighborhoodSampler(self._topology, settings.fanout, "builtin")

    def __getitem__(self, span: Span) -> Data:
        seed = self._settings.seed
        generator = torch.Generator().manual_seed(span.seed_for("pairs", seed))
        seeds, pairs = self._pairs.sample(
            as_tensor(self._stream.anchors(span)), span.nodes, generator
        )
        sample = self._neighborhoods.subgraph(seeds, span.seed_for("neighbors", seed))
        # Only the nodes of the last hop have none of their neighbours sampled.
        nodes_by_hop = sample.num_sampled_nodes
        batch = self._with_edges(sample.n_id, sample.edge_index, sum(nodes_by_hop[:-1]))
        batch.batch_size = len(seeds)
        batch.pairs = pairs._replace(scale=self._stream.scale_to_mean(span))
        batch.num_sampled_nodes = nodes_by_hop
        batch.num_sampled_edges = [
            edges + nodes * self._settings.self_loops
            for edges, nodes in zip(sample.num_sampled_edges, nodes_by_hop, strict=False)
        ]
        return batch

    def whole_graph(self) -> Data:
        nodes = torch.arange(self._topology.num_nodes)
        targets, sources = self._topology.sample_neighbors(nodes, -1, torch.Generator())
        return self._with_edges(nodes, torch.stack([sources, targets]), len(nodes))

    def _with_edges(self, n_id: Tensor, edge_index: Tensor, num_targets: int) -> Data:
        """The nodes' attributes, and their edges sorted by target with equation 5's weights."""
        degree, weights = self._topology.degree(n_id), self._topology.gcn_weight(n_id, edge_index)
        rows = gcn_rows(edge_index, degree, weights, num_targets, num_targets)
        edge_index, weight = torch.stack([rows.indices, rows.entry_rows()]), rows.values
        if not self._settings.self_loops:
            is_kept = edge_index[0] != edge_index[1]
            edge_index, weight = edge_index[:, is_kept], weight[is_kept]
        edges = {"edge_index": edge_index, "edge_weight": weight}
        return Data(**self._node_attributes(n_id) | edges | {"n_id": n_id}, num_nodes=len(n_id))

    def _node_attributes(self, n_id: Tensor) -> dict[str, Any]:
        data = self._data
        if not isinstance(data, Graph):
            return {name: index_select(data[name], n_id) for name in data.node_attrs()}
        x = select_rows(feature_tensors(data.features, data.num_features), n_id).to_dense()
        labels = {} if data.labels is None else {"y": as_tensor(data.labels[n_id.numpy()]).long()}
        return {"x": x.float(), **labels}
