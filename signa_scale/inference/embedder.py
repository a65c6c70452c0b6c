"""Embedding every node, a chunk at a time, so that memory does not grow with the graph."""

from pathlib import Path

from torch import Tensor

from signa_scale.config import Config
from signa_scale.disk.npy import FLOAT_TYPES
from signa_scale.inference.streaming import NodeStream
from signa_scale.nn.encoder import Encoder, encoder_class
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import send_rows
from signa_scale.store.graph import Graph
from signa_scale.tensors.propagation import Stage
from signa_scale.tensors.rows import Features, feature_tensors


def _message_widths(graph: Graph, config: Config) -> list[int]:
    is_sparse = graph.manifest.feature_layout == "sparse"
    return encoder_class(config.model).message_widths(config.model, graph.num_features, is_sparse)


def disk_needed(graph: Graph, config: Config, num_rows: int) -> int:
    """Peak bytes on disk while `num_rows` embeddings are written: two stages' files at a time."""
    sizes = [4 * graph.num_nodes * width for width in _message_widths(graph, config)]
    sizes.append(num_rows * config.model.dim * FLOAT_TYPES[config.embed.dtype].itemsize)
    return max(map(sum, zip([0, *sizes], sizes, strict=False)))


class Embedder:
    def __init__(self, encoder: Encoder, graph: Graph, config: Config, runtime: Runtime) -> None:
        self._encoder = encoder.to(runtime.device)
        self._graph, self._config = graph, config
        self._runtime, self._device = runtime, runtime.device
        self._features = feature_tensors(graph.features, graph.num_features)

    def write(self, out: Path, labelled_only: bool = False, is_scratch: bool = False) -> None:
        graph, config = self._graph, self._config
        stream = NodeStream(graph, config.embed.batch_size, self._runtime, out, is_scratch)

        def layers() -> Stage:
            widths = _message_widths(graph, config)
            return self._encoder.streamed(self._feature_rows, stream.propagate, widths)

        num_rows = graph.manifest.num_labelled if labelled_only else graph.num_nodes
        needed = disk_needed(graph, config, num_rows)
        stream.write(
            "Embedding", layers, config.model.dim, config.embed.dtype, needed, labelled_only
        )

    def _feature_rows(self, _: slice, nodes: Tensor) -> Features:
        return send_rows(self._features, nodes, self._device)
