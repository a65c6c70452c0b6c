"""The model that is trained: an encoder, and the projector of equation 11."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from signa_scale.config import Config, ModelConfig
from signa_scale.nn.encoder import encoder_class
from signa_scale.nn.layers import Linear
from signa_scale.tensors.permutation import derive_seed
from signa_scale.tensors.rows import Features, SparseRows


def _projector(config: ModelConfig, generator: torch.Generator) -> nn.Module:
    first, *rest = (Linear(*widths, generator) for widths in pairwise(config.projector_widths))
    return nn.Sequential(first, *(layer for linear in rest for layer in (nn.ELU(), linear)))


class Signa(nn.Module):
    """The encoder and the projector. The loss sees the projector's output, and users do not.

    The initial weights are a function of `train.seed` alone.
    """

    def __init__(self, num_features: int, config: Config) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(derive_seed(config.train.seed, "weights"))
        self.encoder = encoder_class(config.model)(num_features, config, generator)
        self.projector = _projector(config.model, generator)

    def forward(self, x: Features, blocks: Sequence[SparseRows] = ()) -> Tensor:
        z: Tensor = self.projector(self.encoder.encode(x, blocks))
        return z
