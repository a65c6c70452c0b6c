"""One-vs-rest L2 logistic regression on rows that are read a chunk at a time.

Each class minimises liblinear's objective, `|w|² / 2C + Σ log(1 + exp(-y w·x))`, by L-BFGS. Library
solvers take one class and one C at a time, with the data in memory. Here all classes share each
pass over the data, the rows' covariance is the preconditioner, and both the solution and the
curvature history carry over from one C to the next.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn import functional

from signa_scale.tensors.products import affine

# Each call starts a pass over the data: chunks of rows [n, d] and of 0/1 targets [n, classes].
Passes = Callable[[], Iterable[tuple[Tensor, Tensor]]]

MAX_PASSES_PER_COST = 100
HISTORY = 8
LEADING_AXES = 256
MAX_DECOMPOSED_WIDTH = 8193
# A class is solved when its objective is estimated to be within this share of the minimum.
TOLERANCE = 1e-4


class _Point(NamedTuple):
    """Weights and the data term there, a row for each class."""

    weights: Tensor
    loss: Tensor
    gradient: Tensor
    curvature: Tensor  # the mean of p(1 - p)

    def objective(self, cost: float) -> Tensor:
        return self.loss + _dot(self.weights, self.weights) / (2 * cost)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    product: Tensor = vecdot(left, right)
    return product[:, None]


def _summed(data: Passes, term: Callable[[Tensor], Tensor]) -> Tensor:
    return functools.reduce(torch.add, (term(x) for x, _ in data()))


def _principal_axes(data: Passes, num_rows: int, first: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance's eigenvalues and eigenvectors: all of them, or the leading ones.

    All cost width³, which pays only where the rows are many. The decomposition is in fp64: in
    fp32, LAPACK can fail on the equal eigenvalues that sparse rows give.
    """
    width = first.shape[1]
    if width <= 2 * LEADING_AXES or (width <= MAX_DECOMPOSED_WIDTH and num_rows >= 8 * width):
        spectrum, axes = torch.linalg.eigh(_summed(data, lambda x: affine(x.T, x)).double())
        return spectrum.float(), axes.float().contiguous()
    # A randomised range finder (Halko et al., 2011), which needs two passes.
    start = torch.randn(width, LEADING_AXES, generator=torch.Generator().manual_seed(0)).to(first)
    span = torch.linalg.qr(_summed(data, lambda x: affine(x.T, affine(x, start)))).Q
    gram = _summed(data, lambda x: affine((within := affine(x, span)).T, within))
    spectrum, mixes = torch.linalg.eigh(gram.double())
    return spectrum.float(), affine(span, mixes.float())


def regularisation_path(data: Passes, num_rows: int, costs: Sequence[float]) -> Iterator[Tensor]:
    """The weights [classes, d] for each C in the ascending `costs`."""
    solver = _Solver(data, num_rows)
    return (solver.minimise(cost) for cost in costs)


class _Solver:
    def __init__(self, data: Passes, num_rows: int) -> None:
        self._data, self._num_rows = data, num_rows
        x, targets = next(iter(data()))
        spectrum, self._axes = _principal_axes(data, num_rows, x)
        # Eigenvalues below this floor are rounding noise.
        self._spectrum = spectrum.clamp(min=1e-8 * spectrum.max())
        self._point = self._evaluate(spectrum.new_zeros(targets.shape[1], x.shape[1]))
        # Pairs of a step and the change it made in the data term's gradient, which no C affects.
        self._history: deque[tuple[Tensor, Tensor]] = deque(maxlen=HISTORY)

    def _evaluate(self, weights: Tensor) -> _Point:
        gradient = torch.zeros_like(weights)
        loss, curvature = weights.new_zeros(2, len(weights), dtype=torch.float64)
        for x, targets in self._data():
            logits = affine(x, weights.T)
            chance = logits.sigmoid()
            loss += functional.softplus(logits.addcmul(logits, targets, value=-2)).sum(0)
            curvature += chance.addcmul(chance, chance, value=-1).sum(0)
            gradient += affine(chance.sub_(targets).T, x)
        mean_curvature = (curvature[:, None] / self._num_rows).float()
        return _Point(weights, loss[:, None], gradient, mean_curvature)

    def minimise(self, cost: float) -> Tensor:
        length = torch.ones_like(self._point.curvature)
        for _ in range(MAX_PASSES_PER_COST):
            point = self._point
            gradient = point.gradient + point.weights / cost
            direction = self._newton_direction(gradient, cost)
            decrease, objective = _dot(gradient, direction), point.objective(cost)
            if (length * decrease <= 2 * TOLERANCE * objective).all():
                break
            trial = self._evaluate(point.weights - length * direction)
            self._history.append((trial.weights - point.weights, trial.gradient - point.gradient))
            # A class that overshot stays put and tries a shorter step in the next shared pass.
            improved = trial.objective(cost) <= objective - 1e-4 * length * decrease
            self._point = _Point(*map(torch.where, [improved] * 4, trial, point))
            length = torch.where(improved, 1.0, length / 3)
        return self._point.weights

    def _precondition(self, rows: Tensor, cost: float) -> Tensor:
        """Divide by the estimated Hessian. What lies off the known axes counts as the flattest."""
        inverse = (self._point.curvature * self._spectrum + 1 / cost).reciprocal_()
        along = affine(rows, self._axes)
        if along.shape == rows.shape:
            return affine(along * inverse, self._axes.T)
        flattest = inverse[:, :1]
        return affine(along * (inverse - flattest), self._axes.T).addcmul_(rows, flattest)

    def _newton_direction(self, gradient: Tensor, cost: float) -> Tensor:
        """The L-BFGS two-loop recursion, started from the covariance's estimate of the Hessian."""
        direction: Tensor = gradient
        corrections = []
        for step, data_change in reversed(self._history):
            change = data_change.add(step, alpha=1 / cost)
            bend = _dot(step, change)
            inverse_bend = torch.where(bend > 1e-20, 1 / bend, 0.0)
            amount = inverse_bend * _dot(step, direction)
            direction = direction.addcmul(amount, change, value=-1)
            corrections.append((step, change, inverse_bend, amount))
        direction = self._precondition(direction, cost)
        for step, change, inverse_bend, amount in reversed(corrections):
            direction = direction.addcmul(amount - inverse_bend * _dot(change, direction), step)
        return direction
