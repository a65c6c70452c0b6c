"""Feature scaling, fitted on the training nodes and saved with the encoder."""

import itertools
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from signa_scale.config import FeaturesConfig
from signa_scale.disk.chunks import chunks
from signa_scale.tensors.elementwise import CACHE_BLOCK
from signa_scale.tensors.products import is_eager_cpu, is_traced
from signa_scale.tensors.rows import Features, SparseRows

MEDIAN_ROWS = 1024


class FeatureScaler(nn.Module):
    """Sparse rows stay sparse, except under `standard`, which subtracts a mean from the zeros."""

    shift: Tensor
    scale: Tensor

    def __init__(self, num_features: int, config: FeaturesConfig) -> None:
        super().__init__()
        self.binary, self.scaling = config.binary, config.scaling
        self.register_buffer("shift", torch.zeros(num_features))
        self.register_buffer("scale", torch.ones(num_features))

    def fit(self, passes: Callable[[], Iterable[Features]]) -> None:
        """Measure the columns, if the scaling needs it. A constant column is not scaled."""
        if self.scaling == "robust":
            self._fit_robust(passes)
        elif self.scaling in ("rms", "standard"):
            self._fit_moments(passes())

    def _fit_robust(self, passes: Callable[[], Iterable[Features]]) -> None:
        """Centre on the median; scale by the geometric mean of the non-zero distances from it.

        A 0/1 column keeps its scale however rare its ones, and no outlier sets a column's.
        """
        dense = itertools.takewhile(lambda x: isinstance(x, Tensor), map(self._prepare, passes()))
        samples = (x[:: -(-len(x) // MEDIAN_ROWS)] for x in dense if isinstance(x, Tensor))
        if medians := [x.median(0).values for x in samples]:
            self.shift.copy_(torch.stack(medians).median(0).values)
        count, logs = torch.zeros(2, len(self.shift), dtype=torch.float64, device=self.shift.device)
        for x in map(self._prepare, passes()):
            if isinstance(x, SparseRows):
                x = x.without_zeros()
                count += x.indices.bincount(minlength=len(count))
                logs.index_add_(0, x.indices, x.values.abs().log().double())
            else:
                distance = (x - self.shift).abs_()
                count += distance.sign().sum(0)
                logs += distance.log_().nan_to_num_(neginf=0).sum(0)
        self.scale.copy_((-logs / count.clamp(min=1)).exp().clamp(max=1e30))

    def _fit_moments(self, batches: Iterable[Features]) -> None:
        count, origin = 0, torch.zeros_like(self.shift, dtype=torch.float64)
        total, squares = torch.zeros_like(origin), torch.zeros_like(origin)
        for batch in batches:
            x = self._prepare(batch)
            if isinstance(x, SparseRows):
                count += x.num_rows
                squares.index_add_(0, x.indices, x.values.double().square())
                continue
            if self.scaling == "standard" and count == 0:
                # Subtracting one row first keeps a small variance from being lost in a large mean.
                origin = x[0].double()
            centred = x - origin
            count += len(x)
            total += centred.sum(0)
            squares += centred.square_().sum(0)
        mean = total / count if self.scaling == "standard" else torch.zeros_like(total)
        spread = (squares / count - mean.square()).clamp(min=0).sqrt()
        self.shift.copy_(origin + mean)
        self.scale.copy_(torch.where(spread > 1e-30, 1 / spread, 1.0))

    def _prepare(self, x: Features) -> Features:
        if isinstance(x, SparseRows):
            x = x._replace(values=self._as_numbers(x.values))
            return x.to_dense() if self.scaling == "standard" else x
        return self._as_numbers(x)

    def _as_numbers(self, values: Tensor) -> Tensor:
        return (values > 0 if self.binary else values).to(self.scale.dtype)

    def _robust(self, x: Tensor) -> Tensor:
        # A trace of the loop below would hold for the example's number of rows only.
        if x.requires_grad or not is_eager_cpu(x):
            return _soften((x - self.shift) * self.scale)
        # Several passes over a block that stays in the cache cost less than over all of `x`.
        result = torch.empty_like(x)
        for rows in chunks(len(x), max(1, CACHE_BLOCK // x.shape[1])):
            block = torch.sub(x[rows], self.shift, out=result[rows]).mul_(self.scale)
            _soften(block, out=block)
        return result

    def forward(self, x: Features) -> Features:
        x = self._prepare(x)
        if self.scaling == "none":
            return x
        if self.scaling == "robust":
            if isinstance(x, SparseRows):
                return x._replace(values=_soften(x.values * self.scale[x.indices]))
            return self._robust(x)
        power = {"l1": 1, "l2": 2}.get(self.scaling)
        if isinstance(x, SparseRows):
            if power is not None:
                return x.with_unit_rows(power)
            return x._replace(values=x.values * self.scale[x.indices])
        if power is not None:
            return nn.functional.normalize(x, p=power, dim=1)
        return (x - self.shift).mul_(self.scale) if self.scaling == "standard" else x * self.scale


def _soften(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Linear near 0 and logarithmic in the tails, so a heavy-tailed column cannot swamp others."""
    size = x.abs().add_(1).clamp_(max=1e30).log2_()
    # ONNX has no copysign, which does the same in one pass.
    return size * x.sign() if is_traced() else torch.copysign(size, x, out=out)
