"""A truncated SVD of the features: what they say by themselves, in a few dense columns."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from signa_scale.config import FeaturesConfig
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.tensors.products import affine, sparse_product
from signa_scale.tensors.rows import Features, SparseRows

MAX_RANK = 256
SPARE_DIRECTIONS = 16
POWER_ITERATIONS = 2
# A kind of feature counts by how many of its values a row has, up to this many.
FULL_GROUP = 16


def basis_rank(num_features: int) -> int:
    return min(num_features, MAX_RANK)


def _times(x: Features, dense: Tensor) -> Tensor:
    return sparse_product(x, dense) if isinstance(x, SparseRows) else affine(x, dense)


class FeatureBasis(nn.Module):
    """Maps stored features to rows of nearly unit length. Narrow features are only scaled."""

    column_weight: Tensor
    directions: Tensor
    mean_square: Tensor

    def __init__(self, num_features: int, rank: int | None = None) -> None:
        super().__init__()
        self.scaler = FeatureScaler(num_features, FeaturesConfig(scaling="robust"))
        self.register_buffer("column_weight", torch.ones(num_features))
        self.register_buffer(
            "directions", torch.eye(num_features, rank or basis_rank(num_features))
        )
        self.register_buffer("mean_square", torch.ones(()))

    def _fit_weights(self, sample: Features, groups: Tensor) -> None:
        """Scale the columns, and weigh sparse ones by their rarity, as TF-IDF does."""
        self.scaler.fit(lambda: [sample])
        if isinstance(sample, SparseRows):
            counts = sample.without_zeros().indices.bincount(minlength=sample.num_columns)
            self.column_weight.copy_(((sample.num_rows + 1) / (counts + 1)).log())
        if len(groups.unique()) > 1:
            self._balance(sample, groups)

    def _balance(self, sample: Features, groups: Tensor) -> None:
        """Let no kind of feature drown the others, as a text's hundreds of columns would."""
        self.column_weight[groups > 0] = 1
        x = self._weighted(sample)
        if isinstance(x, SparseRows):
            owners, squares, used = groups[x.indices], x.values.square(), (x.values != 0).float()
        else:
            owners, squares, used = groups, x.square().sum(0), (x != 0).float().sum(0)
        num_rows = x.num_rows if isinstance(x, SparseRows) else len(x)
        size = int(groups.max()) + 1
        wanted = (owners.bincount(used, size) / num_rows).clamp(max=FULL_GROUP)
        present = owners.bincount(squares, size) / num_rows
        self.column_weight *= (wanted / present.clamp(min=1e-12)).sqrt()[groups]

    def _weighted(self, x: Features) -> Features:
        """The rows that are decomposed."""
        x = self.scaler(x)
        if isinstance(x, SparseRows):
            return x._replace(values=x.values * self.column_weight[x.indices])
        weighted: Tensor = x * self.column_weight
        return weighted

    def fit(self, sample: Features, groups: Sequence[int] = ()) -> None:
        """`groups` numbers each column's kind of feature. Kind 0 marks categories."""
        self._fit_weights(sample, torch.tensor(groups, dtype=torch.long))
        x = self._weighted(sample)
        if len(self.directions) > MAX_RANK:
            self.directions.copy_(_leading_directions(x, len(self.directions)))
        self.mean_square.copy_(_times(x, self.directions).square().mean())

    def forward(self, x: Features) -> Tensor:
        rows = _times(self._weighted(x), self.directions)
        # Exactly unit rows would leave only the sign of a single column.
        squares = rows.square().sum(1, keepdim=True) + self.mean_square
        return rows.mul_(squares.clamp_(min=1e-30).rsqrt_())


def _leading_directions(x: Features, num_features: int) -> Tensor:
    """The right singular vectors of the unit rows, by a randomised SVD (Halko et al., 2011)."""
    x = x.with_unit_rows() if isinstance(x, SparseRows) else functional.normalize(x)
    transposed = x.transposed() if isinstance(x, SparseRows) else x.T
    size = num_features, min(MAX_RANK + SPARE_DIRECTIONS, num_features)
    span = torch.randn(size, generator=torch.Generator().manual_seed(0))
    for _ in range(POWER_ITERATIONS + 1):
        span = torch.linalg.qr(_times(transposed, _times(x, span))).Q.contiguous()
    within = _times(x, span)
    axes = torch.linalg.eigh(affine(within.T, within).double()).eigenvectors
    return affine(span, axes.flip(1)[:, :MAX_RANK].float().contiguous())
