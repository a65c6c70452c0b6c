"""Embedding every node, a chunk at a time, straight to disk.

GConv goes layer by layer with every neighbour. What a layer sums over neighbours, its "messages",
is computed first, at the narrower of that layer's two widths.
"""

from pathlib import Path

from torch import Tensor

from signa_scale.batch import Features, feature_tensors
from signa_scale.config import Config
from signa_scale.files import FLOAT_TYPES
from signa_scale.graph import Graph
from signa_scale.nn.model import Encoder, Linear, Signa
from signa_scale.run import Run
from signa_scale.runtime import Runtime
from signa_scale.streaming import NodeStream, Stage
from signa_scale.transfer import send_rows


def load_encoder(run: Run, trained: bool = True) -> Encoder:
    """The run's encoder in evaluation mode; or its initial weights, with the same scaling."""
    encoder = Signa(run.manifest()["num_features"], run.config).encoder
    if trained:
        encoder.load_state_dict(run.tensors("model.encoder.", run.weights_file))
    else:
        encoder.scaler.load_state_dict(run.tensors("model.encoder.scaler."))
    return encoder.eval()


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
    def __init__(self, encoder: Encoder, graph: Graph, config: Config, runtime: Runtime) -> None:
        self._encoder = encoder.to(runtime.device)
        self._graph, self._config = graph, config
        self._runtime, self._device = runtime, runtime.device
        self._features = feature_tensors(graph.features, graph.num_features)

    def write(self, out: Path, labelled_only: bool = False) -> None:
        graph, config = self._graph, self._config
        stream = NodeStream(graph, config.embed.batch_size, self._runtime, out)

        def layers() -> Stage:
            stage: Stage = self._mlp if config.model.encoder == "mlp" else self._scaled_features
            for layer, width in enumerate(_message_widths(graph, config)):
                stage = self._convolve(stream, layer, stage, width)
            return stage

        num_rows = graph.manifest.num_labelled if labelled_only else graph.num_nodes
        needed = disk_needed(graph, config, num_rows)
        stream.write(
            "Embedding", layers, config.model.dim, config.embed.dtype, needed, labelled_only
        )

    def _mlp(self, _: slice, nodes: Tensor) -> Features:
        embeddings: Tensor = self._encoder(send_rows(self._features, nodes, self._device))
        return embeddings

    def _scaled_features(self, _: slice, nodes: Tensor) -> Features:
        scaled: Features = self._encoder.scaler(send_rows(self._features, nodes, self._device))
        return scaled

    def _convolve(self, stream: NodeStream, layer: int, inputs: Stage, width: int) -> Stage:
        linear = self._encoder.linears[layer]
        assert isinstance(linear, Linear)
        maps_first = width == linear.weight.shape[1]
        sums = stream.propagate(
            f"Layer {layer + 1}",
            width,
            (lambda *chunk: linear.multiply(inputs(*chunk))) if maps_first else inputs,
        )

        def outputs(rows: slice, nodes: Tensor) -> Tensor:
            h = sums(rows, nodes)
            return self._encoder.activate(layer, h.add_(linear.bias) if maps_first else linear(h))

        return outputs
