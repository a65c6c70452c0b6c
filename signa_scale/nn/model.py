"""The encoder of equations 4 to 7 and the projector of equation 11."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn

from signa_scale import ops
from signa_scale.batch import Features, SparseRows
from signa_scale.config import Config, ModelConfig
from signa_scale.errors import SignaError
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.permutation import derive_seed

# The authors' RReLU is never random: it keeps its evaluation slope, the mean of 1/8 and 1/3.
RRELU_SLOPE = 11 / 48


class Linear(nn.Module):
    """`x @ weight + bias`, with a row of `weight` for each input, so that `x` may be sparse."""

    def __init__(self, in_width: int, out_width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(in_width, out_width))
        self.bias = nn.Parameter(torch.zeros(out_width))
        nn.init.xavier_uniform_(self.weight, generator=generator)

    def multiply(self, x: Features) -> Tensor:
        """The map without its bias, which commutes with aggregation."""
        if isinstance(x, SparseRows):
            return ops.sparse_product(x, self.weight)
        return ops.affine(x, self.weight)

    def forward(self, x: Features, block: SparseRows | None = None) -> Tensor:
        """With a `block`, a graph convolution onto that block's rows."""
        if isinstance(x, SparseRows):
            h = self.multiply(x)
            return (h if block is None else ops.sparse_product(block, h)) + self.bias
        # A block has far fewer rows than columns, so aggregating first shrinks the product.
        return ops.affine(
            x if block is None else ops.sparse_product(block, x), self.weight, self.bias
        )


class LayerNorm(nn.LayerNorm):
    """Keeps half precision on a GPU, where autocast would double the size of every activation.

    The kernel computes its mean and variance in fp32 either way.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda:
            return super().forward(input)
        with torch.autocast("cuda", enabled=False):
            weight, bias = self.weight.to(input.dtype), self.bias.to(input.dtype)
            return nn.functional.layer_norm(input, self.normalized_shape, weight, bias, self.eps)


class Encoder(nn.Module):
    """Feature scaling, then two layers of dropout, Linear or GConv, activation and LayerNorm."""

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

    def forward(self, x: Features, edge_index: Tensor | None = None) -> Tensor:
        """Embeddings of a whole graph's unscaled features. Only GConv needs the [2, E] edges."""
        x = x.to_dense() if isinstance(x, Tensor) and x.layout != torch.strided else x
        if self.config.encoder == "mlp":
            return self.encode(x)
        if edge_index is None:
            raise SignaError("A GConv encoder needs edges: call it as encoder(x, edge_index).")
        num_nodes = len(x) if isinstance(x, Tensor) else x.num_rows
        return self.encode(x, [_whole_graph_block(edge_index, num_nodes)] * len(self.linears))

    def encode(self, x: Features, blocks: Sequence[SparseRows] = ()) -> Tensor:
        """Embeddings of the rows of `x`; with a block for each layer, of the last block's rows."""
        h = self.scaler(x)
        for layer, linear in enumerate(self.linears):
            h = self.activate(
                layer, linear(self._perturb(layer, h), blocks[layer] if blocks else None)
            )
        embeddings: Tensor = h
        return embeddings

    def _perturb(self, layer: int, x: Features) -> Features:
        rate = self.config.dropout_before(layer)
        if not self.training or rate == 0:
            return x
        if self.config.noise == "feature_masking":
            return x if layer else self._mask_columns(x)
        if isinstance(x, SparseRows):
            x = x._replace(values=ops.dropout(x.values, rate, self._noise))
            # Compacting saves a CPU the dropped values' work, but would stall a GPU.
            return x.without_zeros() if x.values.is_cpu else x
        return ops.dropout(x, rate, self._noise)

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
            h = ops.prelu(h, self.slope)
        elif self.config.activation == "rrelu":
            h = nn.functional.leaky_relu_(h, RRELU_SLOPE)
        else:
            h = h.relu_()
        normalised: Tensor = self.norms[layer](h)
        return normalised


def _whole_graph_block(edge_index: Tensor, num_nodes: int) -> SparseRows:
    """Equation 5's normalised adjacency, with the edges made undirected and simple as on import."""
    one, other = edge_index.long()
    own = torch.arange(num_nodes, device=edge_index.device)
    keys = (torch.cat([one, other, own]) * num_nodes + torch.cat([other, one, own])).unique()
    row, column = keys // num_nodes, keys % num_nodes
    norm = row.bincount().float().rsqrt()
    return SparseRows.from_entries(row, column, norm[row] * norm[column], (num_nodes, num_nodes))


def _projector(config: ModelConfig, generator: torch.Generator) -> nn.Module:
    first, *rest = (Linear(*widths, generator) for widths in pairwise(config.projector_widths))
    return nn.Sequential(first, *(layer for linear in rest for layer in (nn.ELU(), linear)))


class Signa(nn.Module):
    """The encoder and the projector, which only the loss looks through.

    The initial weights are a function of `train.seed` alone.
    """

    def __init__(self, num_features: int, config: Config) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(derive_seed(config.train.seed, "weights"))
        self.encoder = Encoder(num_features, config, generator)
        self.projector = _projector(config.model, generator)

    def forward(self, x: Features, blocks: Sequence[SparseRows] = ()) -> Tensor:
        z: Tensor = self.projector(self.encoder.encode(x, blocks))
        return z
