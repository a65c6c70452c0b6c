"""The baseline: SIGNA as the paper states it, in stock PyTorch and PyG, on the whole graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.utils import subgraph, trim_to_layer

from signa_scale import Config, Graph
from signa_scale.config import ModelConfig
from signa_scale.nn.encoder import RRELU_SLOPE
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Role
from signa_scale.tensors.rows import feature_tensors, select_rows

# Above this many similarities the loss is taken in chunks of rows, as the authors do on Physics.
MAX_SIMILARITIES = {"cpu": 1 << 26, "cuda": 1 << 28}


class StockSigna(nn.Module):
    def __init__(self, num_features: int, config: ModelConfig) -> None:
        super().__init__()
        layer = GCNConv if config.encoder == "gconv" else nn.Linear
        self.rate = config.dropout
        self.layers = nn.ModuleList(
            [layer(num_features, config.hidden), layer(config.hidden, config.dim)]
        )
        self.norms = nn.ModuleList([nn.LayerNorm(config.hidden), nn.LayerNorm(config.dim)])
        activations = {"prelu": nn.PReLU(), "relu": nn.ReLU(), "rrelu": nn.LeakyReLU(RRELU_SLOPE)}
        self.activation = activations[config.activation]
        self.projector = nn.Sequential(
            nn.Linear(config.dim, config.projector_hidden),
            nn.ELU(),
            nn.Linear(config.projector_hidden, config.projector_out or config.dim),
        )

    def encode(self, x: Tensor, edges: Tensor, hops: tuple[list[int], ...] = ()) -> Tensor:
        """`hops` holds a sample's node and edge counts for `trim_to_layer`."""
        for number, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            if hops:
                x, edges, _ = trim_to_layer(number, *hops, x, edges)
            x = functional.dropout(x, self.rate, self.training)
            x = norm(self.activation(layer(x, edges) if isinstance(layer, GCNConv) else layer(x)))
        return x


class StockLearner:
    """A stock model with Adam, in the runtime's precision, as our own steps are."""

    def __init__(self, num_features: int, config: Config, runtime: Runtime) -> None:
        self.model, self.runtime = StockSigna(num_features, config.model), runtime
        parameters = self.model.to(runtime.device).parameters()
        self.optimizer = torch.optim.Adam(parameters, config.train.lr, fused=True)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")

    def unit_rows(self, *inputs: Any, num_rows: int | None = None) -> Tensor:
        with self.runtime.autocast():
            z = self.model.projector(self.model.encode(*inputs)[:num_rows])
        return functional.normalize(z.float())

    @contextmanager
    def updating(self) -> Iterator[None]:
        self.optimizer.zero_grad()
        with self.runtime.fast_products():
            yield
        self.scaler.step(self.optimizer)
        self.scaler.update()


def equation_12(unit: Tensor, rows: slice, kept_edges: Tensor) -> Tensor:
    """The summed loss of the anchors in `rows`."""
    score = (unit[rows] @ unit.T + 1) / 2
    positive = torch.zeros_like(score)
    source, target = kept_edges[:, (kept_edges[0] >= rows.start) & (kept_edges[0] < rows.stop)]
    positive[source - rows.start, target] = 1
    positive.diagonal(rows.start).fill_(1)
    negative = 1 - positive
    pulls = (positive * (score + 1e-6).log()).sum(1) / positive.sum(1)
    pushes = (negative * (1 - score + 1e-6).clamp(min=1e-6).log()).sum(1) / negative.sum(1)
    return -(pulls + pushes).sum()


def in_memory(graph: Graph, config: Config) -> tuple[Tensor, Tensor]:
    """Dense, scaled features and an `edge_index`."""
    x = select_rows(
        feature_tensors(graph.features, graph.num_features), torch.arange(graph.num_nodes)
    )
    scaler = FeatureScaler(graph.num_features, config.features)
    scaler.fit(lambda: [x])
    sources = np.repeat(np.arange(graph.num_nodes), np.diff(graph.structure.indptr))
    return scaler(x).to_dense(), torch.from_numpy(np.stack([sources, graph.structure.indices]))


def each_graph(graph: Graph, config: Config, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """The features and edges of each graph that is trained on."""
    x, edges = in_memory(graph, config)
    parts = [torch.arange(*ends) for ends in pairwise(graph.structure.graph_ptr.tolist())]
    if config.train.inductive:
        is_training = torch.from_numpy(graph.splits[:, 0] == Role.TRAIN)
        parts = [nodes[is_training[nodes]] for nodes in parts]
    return [
        (x[nodes].to(device), subgraph(nodes, edges, None, True, len(x))[0].to(device))
        for nodes in parts
        if len(nodes)
    ]


class DenseStep:
    """Each call is an update on the next whole graph: with one graph, an epoch of Table 9."""

    def __init__(self, graphs: list[tuple[Tensor, Tensor]], config: Config, runtime: Runtime):
        self.learner = StockLearner(graphs[0][0].shape[1], config, runtime)
        self._turns, self._mask_rate = cycle(graphs), config.sampler.mask_rate

    def __call__(self) -> None:
        x, edges = next(self._turns)
        size = max(1, MAX_SIMILARITIES[x.device.type] // len(x))
        kept = edges[:, torch.rand(edges.shape[1], device=x.device) >= self._mask_rate]
        with self.learner.updating():
            unit = self.learner.unit_rows(x, edges)
            leaf = unit.detach().requires_grad_()
            for start in range(0, len(x), size):
                loss = equation_12(leaf, slice(start, start + size), kept) / len(x)
                self.learner.scaler.scale(loss).backward()
            unit.backward(leaf.grad)

    @torch.no_grad()
    def embeddings(self) -> Tensor:
        """Those of the next graph. This ends the training."""
        return self.learner.model.eval().encode(*next(self._turns)).cpu()
