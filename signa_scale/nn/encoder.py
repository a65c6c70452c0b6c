"""The encoder of equations 4, 6 and 7. As it stands it is the MLP; other encoders subclass it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from signa_scale import registry
from signa_scale.config import Config, ModelConfig
from signa_scale.nn.layers import LayerNorm, Linear
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.tensors.elementwise import dropout, prelu
from signa_scale.tensors.propagation import Block, Propagate, Stage
from signa_scale.tensors.rows import Features, SparseRows

# In the authors' code RReLU is never random. It always has the mean of its slopes, 1/8 and 1/3.
RRELU_SLOPE = 11 / 48


class Encoder(nn.Module):
    """Feature scaling, then two layers of dropout, a linear map, an activation and LayerNorm."""

    # Whether batches need sampled neighbourhoods, and embedding a graph needs its edges.
    uses_edges: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        defined = vars(cls).keys()
        if cls.uses_edges and defined & {"encode", "transform"} and "streamed" not in defined:
            raise TypeError(
                f"{cls.__name__} must define `streamed` too, or it would embed a graph with "
                "other layers than it was trained with."
            )

    def __init__(self, num_features: int, config: Config, generator: torch.Generator) -> None:
        super().__init__()
        self.config = model = config.model
        self.scaler = FeatureScaler(num_features, config.features)
        self.linears = nn.ModuleList(
            [
                Linear(num_features, model.hidden, generator),
                Linear(model.hidden, model.dim, generator),
            ]
        )
        norm = LayerNorm if model.layer_norm else nn.Identity
        self.norms = nn.ModuleList([norm(model.hidden), norm(model.dim)])
        if model.activation == "prelu":
            self.slope = nn.Parameter(torch.full((1,), 0.25))
        self._noise: torch.Generator | None = None

    @contextmanager
    def seeded_dropout(self, seed: int) -> Iterator[None]:
        """Make the noise of the forward passes inside a function of `seed`."""
        device = self.scaler.scale.device
        if device.type != "cuda":
            self._noise = torch.Generator().manual_seed(seed)
            yield
            return
        # A GPU's dropout can only draw from the global generator, so that is put back afterwards.
        generator = torch.cuda.default_generators[device.index]
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)

    def forward(
        self, x: Features, edge_index: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Embeddings of a whole graph's unscaled features. Only GConv needs the [2, E] edges.

        A run on a weighted graph needs their weights too.
        """
        x = x.to_dense() if isinstance(x, Tensor) and x.layout != torch.strided else x
        num_nodes = x.shape[0] if isinstance(x, Tensor) else x.num_rows
        return self.encode(x, self.whole_graph_blocks(edge_index, edge_weight, num_nodes))

    def whole_graph_blocks(
        self, edge_index: Tensor | None, edge_weight: Tensor | None, num_nodes: int
    ) -> list[Block]:
        return []

    def encode(self, x: Features, blocks: Sequence[Block] = ()) -> Tensor:
        """Embeddings of a batch's seeds. If the encoder uses edges, each layer has a block of Â."""
        h = self.scaler(x)
        for layer in range(len(self.linears)):
            h = self.activate(layer, self.transform(layer, self._perturb(layer, h), blocks))
        embeddings: Tensor = h
        return embeddings

    def linear(self, layer: int) -> Linear:
        return cast(Linear, self.linears[layer])

    def transform(self, layer: int, x: Features, blocks: Sequence[Block]) -> Tensor:
        """What a layer does between its dropout and its activation."""
        h: Tensor = self.linear(layer)(x)
        return h

    @classmethod
    def message_widths(cls, config: ModelConfig, num_features: int, is_sparse: bool) -> list[int]:
        """The width of each table that `streamed` multiplies by Â, for which room is needed."""
        return []

    def streamed(self, features: Stage, propagate: Propagate, widths: Sequence[int]) -> Stage:
        """The function that embeds a chunk of nodes. `widths` are the `message_widths`."""
        return lambda rows, nodes: self.encode(features(rows, nodes))

    def _perturb(self, layer: int, x: Features) -> Features:
        rate = self.config.dropout_before(layer)
        if not self.training or rate == 0:
            return x
        if self.config.noise == "feature_masking":
            return x if layer else self._mask_columns(x)
        if isinstance(x, SparseRows):
            x = x._replace(values=dropout(x.values, rate, self._noise))
            # A CPU saves work by leaving out the dropped values. A GPU would have to be waited for.
            return x.without_zeros() if x.values.is_cpu else x
        return dropout(x, rate, self._noise)

    def _mask_columns(self, x: Features) -> Features:
        """Node feature masking: one mask for all rows, without rescaling."""
        columns = self.scaler.scale
        keep = (
            torch.rand(columns.shape, generator=self._noise, device=columns.device)
            >= self.config.dropout
        )
        return (
            x._replace(values=x.values * keep[x.indices]) if isinstance(x, SparseRows) else x * keep
        )

    def activate(self, layer: int, h: Tensor) -> Tensor:
        """Equations 6 and 7. May overwrite `h`."""
        if self.config.activation == "prelu":
            h = prelu(h, self.slope)
        elif self.config.activation == "rrelu":
            h = nn.functional.leaky_relu_(h, RRELU_SLOPE)
        else:
            h = h.relu_()
        normalised: Tensor = self.norms[layer](h)
        return normalised


def encoder_class(config: ModelConfig) -> type[Encoder]:
    chosen: type[Encoder] = registry.load(registry.ENCODERS, config.encoder)
    return chosen
