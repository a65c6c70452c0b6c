"""The encoder with graph convolutions (equation 5) in place of its linear maps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from signa_scale.config import ModelConfig
from signa_scale.errors import SignaError
from signa_scale.nn.encoder import Encoder
from signa_scale.tensors.products import is_traced, sparse_product
from signa_scale.tensors.propagation import Block, Entries, Propagate, Stage, whole_gcn_entries
from signa_scale.tensors.rows import Features, SparseRows


def _neighbour_sums(block: Block, h: Tensor) -> Tensor:
    """`block @ h`. A block of entries is a whole graph's, and so is square."""
    if isinstance(block, SparseRows):
        return sparse_product(block, h)
    messages = h.index_select(0, block.column) * block.values[:, None]
    # Not index_add: it becomes ONNX's ScatterND, whose threads may race on a repeated index.
    return torch.zeros_like(h).scatter_add(0, block.row[:, None].expand_as(messages), messages)


class GConvEncoder(Encoder):
    uses_edges = True

    def whole_graph_blocks(
        self, edge_index: Tensor | None, edge_weight: Tensor | None, num_nodes: int
    ) -> list[Block]:
        if edge_index is None:
            raise SignaError("A GConv encoder needs edges: call it as encoder(x, edge_index).")
        entries, shape = (
            whole_gcn_entries(edge_index, edge_weight, num_nodes),
            (num_nodes, num_nodes),
        )
        block = entries if is_traced() else SparseRows.from_entries(*entries, shape)
        return [block] * len(self.linears)

    def transform(self, layer: int, x: Features, blocks: Sequence[Block]) -> Tensor:
        linear, block = self.linear(layer), blocks[layer]
        # Entries make a copy of a row for each edge, so they are given the narrower rows.
        if isinstance(x, SparseRows) or (isinstance(block, Entries) and linear.narrows):
            return _neighbour_sums(block, linear.multiply(x)) + linear.bias
        # A block has far fewer rows than columns, so summing first shrinks the matrix product.
        h: Tensor = linear(_neighbour_sums(block, x))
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
