"""Embedding every node, a chunk at a time, straight to disk.

GConv goes layer by layer with every neighbour. What a layer sums over neighbours, its "messages",
is written to a scratch file first, at the narrower of that layer's two widths.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from signa_scale import ops
from signa_scale.batch import Features, as_tensor, feature_tensors, map_tensors, select_rows
from signa_scale.config import Config
from signa_scale.embeddings import RowFile
from signa_scale.files import (
    FLOAT_TYPES,
    Array,
    atomic,
    chunks,
    hidden_sibling,
    map_array,
    narrow,
    require_space,
    scratch_folder,
)
from signa_scale.graph import Graph
from signa_scale.nn.model import Encoder, Linear, Signa
from signa_scale.progress import track_rows
from signa_scale.run import Run
from signa_scale.runtime import Runtime, memory_advice

# Computes something for a chunk of consecutive nodes, or only for the given nodes within it.
Stage = Callable[[slice, Tensor], Features]


def load_encoder(run: Run, trained: bool = True) -> Encoder:
    """The run's encoder in evaluation mode; or its initial weights, with the same scaling."""
    encoder = Signa(run.manifest()["num_features"], run.config).encoder
    if trained:
        encoder.load_state_dict(run.tensors("model.encoder.", run.weights_file))
    else:
        encoder.scaler.load_state_dict(run.tensors("model.encoder.scaler."))
    return encoder.eval()


def ensure_embeddings(run: Run, graph: Graph, config: Config, runtime: Runtime) -> None:
    """Write the run's own embeddings unless they are there. The caller holds its lock."""
    if not runtime.lead(run.embeddings_file.exists):
        Embedder(load_encoder(run), graph, config, runtime).write(run.embeddings_file)


def _message_widths(graph: Graph, config: Config) -> list[int]:
    if config.model.encoder == "mlp":
        return []
    hidden, is_sparse = config.model.hidden, graph.manifest.feature_layout == "sparse"
    return [hidden if is_sparse else min(graph.num_features, hidden), min(hidden, config.model.dim)]


def disk_needed(graph: Graph, config: Config, num_rows: int) -> int:
    """Peak bytes on disk while `num_rows` embeddings are written: two stages' files at a time."""
    sizes = [4 * graph.num_nodes * width for width in _message_widths(graph, config)]
    sizes.append(num_rows * config.model.dim * FLOAT_TYPES[config.embed.dtype].itemsize)
    return max(map(sum, zip([0, *sizes], sizes, strict=False)))


class Embedder:
    """Ranks take turns at the same chunks as one process would, so they write the same file."""

    def __init__(self, encoder: Encoder, graph: Graph, config: Config, runtime: Runtime) -> None:
        self._encoder = encoder.to(runtime.device)
        self._graph, self._config, self._runtime = graph, config, runtime
        self._features = feature_tensors(graph.features, graph.num_features)
        self._indptr = as_tensor(graph.structure.indptr)
        self._indices = as_tensor(graph.structure.indices)

    def write(self, out: Path, labelled_only: bool = False) -> None:
        graph, runtime = self._graph, self._runtime
        num_rows = graph.manifest.num_labelled if labelled_only else graph.num_nodes
        needed = disk_needed(graph, self._config, num_rows)
        with (
            runtime.leading(atomic(out)) as partial,
            runtime.leading(scratch_folder(hidden_sibling(out, "layers"))) as folder,
            memory_advice("Lower embed.batch_size."),
            torch.no_grad(),
        ):
            runtime.lead(lambda: require_space(out, needed, "Embedding"))
            stage: Stage = self._mlp
            if self._config.model.encoder == "gconv":
                stage = self._scaled_features
                for layer, width in enumerate(_message_widths(graph, self._config)):
                    stage = self._convolve(layer, stage, width, folder)
            shape, dtype = (num_rows, self._config.model.dim), self._config.embed.dtype
            self._fill("Embedding", partial, shape, dtype, stage, labelled_only)

    def _load(self, nodes: Tensor) -> Features:
        return map_tensors(select_rows(self._features, nodes), lambda t: t.to(self._runtime.device))

    def _mlp(self, _: slice, nodes: Tensor) -> Features:
        embeddings: Tensor = self._encoder(self._load(nodes))
        return embeddings

    def _scaled_features(self, _: slice, nodes: Tensor) -> Features:
        scaled: Features = self._encoder.scaler(self._load(nodes))
        return scaled

    def _norm(self, nodes: Tensor) -> Tensor:
        degree = self._indptr[nodes + 1] - self._indptr[nodes]
        return (degree + 1).float().rsqrt()[:, None].to(self._runtime.device)

    def _convolve(self, layer: int, inputs: Stage, width: int, folder: Path) -> Stage:
        """Write every node's message for `layer`, and return the stage that sums them."""
        linear = self._encoder.linears[layer]
        assert isinstance(linear, Linear)
        maps_first = width == linear.weight.shape[1]

        def messages(rows: slice, nodes: Tensor) -> Tensor:
            h = inputs(rows, nodes)
            h = linear.multiply(h) if maps_first else h
            return (h if isinstance(h, Tensor) else h.to_dense()) * self._norm(nodes)

        path = folder / f"messages-{layer}.npy"
        self._fill(f"Layer {layer + 1}", path, (self._graph.num_nodes, width), "fp32", messages)
        if layer:
            self._runtime.lead(lambda: (folder / f"messages-{layer - 1}.npy").write_bytes(b""))
        table = as_tensor(map_array(path))

        def outputs(rows: slice, nodes: Tensor) -> Tensor:
            # The sum reads the mapped files in place, so a hub needs no memory of its own.
            pointers = self._indptr[rows.start : rows.stop + 1]
            neighbors = self._indices[pointers[0] : pointers[-1]]
            total = ops.sum_rows(table, (pointers - pointers[0]).int(), neighbors, None)
            total += table[rows]
            total = total if len(nodes) == len(total) else total[nodes - rows.start]
            h = total.to(self._runtime.device).mul_(self._norm(nodes))
            return self._encoder.activate(layer, h.add_(linear.bias) if maps_first else linear(h))

        return outputs

    def _fill(
        self,
        title: str,
        path: Path,
        shape: tuple[int, int],
        dtype: str,
        stage: Stage,
        labelled_only: bool = False,
    ) -> None:
        file = self._runtime.lead(lambda: RowFile.create(path, shape, FLOAT_TYPES[dtype]))

        def write_share() -> None:
            for first_row, rows, nodes in self._share(title, labelled_only):
                values = stage(rows, torch.from_numpy(nodes))
                assert isinstance(values, Tensor)
                file.write(first_row, narrow(values.cpu().numpy(), file.dtype, "embedding", nodes))

        self._runtime.together(write_share)

    def _share(self, title: str, labelled_only: bool) -> Iterator[tuple[int, slice, Array]]:
        """This rank's chunks: the first row in the file, the nodes covered, and those wanted."""
        num_nodes, first_row = self._graph.num_nodes, 0
        every_chunk = track_rows(title, chunks(num_nodes, self._config.embed.batch_size), num_nodes)
        for turn, rows in enumerate(every_chunk):
            nodes = np.arange(rows.start, rows.stop)
            nodes = nodes[self._graph.is_labelled(rows)] if labelled_only else nodes
            if len(nodes) and turn % self._runtime.world_size == self._runtime.rank:
                yield first_row, rows, nodes
            first_row += len(nodes)
