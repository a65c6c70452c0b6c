"""The encoder with graph convolutions (equation 5) in place of its linear maps."""

from collections.abc import Sequence

from torch import Tensor

from signa_scale.config import ModelConfig
from signa_scale.errors import SignaError
from signa_scale.nn.encoder import Encoder
from signa_scale.tensors.products import sparse_product
from signa_scale.tensors.propagation import Propagate, Stage, whole_gcn_matrix
from signa_scale.tensors.rows import Features, SparseRows


class GConvEncoder(Encoder):
    uses_edges = True

    def whole_graph_blocks(self, edge_index: Tensor | None, num_nodes: int) -> list[SparseRows]:
        if edge_index is None:
            raise SignaError("A GConv encoder needs edges: call it as encoder(x, edge_index).")
        return [whole_gcn_matrix(edge_index, num_nodes)] * len(self.linears)

    def transform(self, layer: int, x: Features, blocks: Sequence[SparseRows]) -> Tensor:
        linear, block = self.linear(layer), blocks[layer]
        if isinstance(x, SparseRows):
            return sparse_product(block, linear.multiply(x)) + linear.bias
        # A block has far fewer rows than columns, so summing first shrinks the matrix product.
        h: Tensor = linear(sparse_product(block, x))
        return h

    @classmethod
    def message_widths(cls, config: ModelConfig, num_features: int, is_sparse: bool) -> list[int]:
        """Â commutes with a layer's linear map, so it is applied on the narrower side."""
        first = config.hidden if is_sparse else min(num_features, config.hidden)
        return [first, min(config.hidden, config.dim)]

    def streamed(self, features: Stage, propagate: Propagate, widths: Sequence[int]) -> Stage:
        """One layer after another, each with every neighbour."""

        def scaled(rows: slice, nodes: Tensor) -> Features:
            x: Features = self.scaler(features(rows, nodes))
            return x

        stage: Stage = scaled
        for layer, width in enumerate(widths):
            stage = self._streamed_layer(layer, stage, propagate, width)
        return stage

    def _streamed_layer(self, layer: int, inputs: Stage, propagate: Propagate, width: int) -> Stage:
        linear = self.linear(layer)
        maps_first = width == linear.weight.shape[1]

        def mapped(rows: slice, nodes: Tensor) -> Tensor:
            return linear.multiply(inputs(rows, nodes))

        sums = propagate(f"Layer {layer + 1}", width, mapped if maps_first else inputs)

        def outputs(rows: slice, nodes: Tensor) -> Tensor:
            h = sums(rows, nodes)
            return self.activate(layer, h.add_(linear.bias) if maps_first else linear(h))

        return outputs
