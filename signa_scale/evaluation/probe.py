"""The linear probe: fit on the training part, choose C on validation, score once on test."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signa_scale import ops
from signa_scale.batch import as_tensor
from signa_scale.errors import SignaError
from signa_scale.evaluation.logistic import regularisation_path
from signa_scale.evaluation.splits import Split
from signa_scale.files import Array, ArrayWriter, map_array, row_chunks
from signa_scale.graph import Graph, Role
from signa_scale.progress import Bar
from signa_scale.runtime import Runtime

COSTS = [2.0**power for power in range(-10, 10)]
# The paper's multi-label probe has no penalty, so this path runs on until there is next to none.
MULTILABEL_COSTS = [2.0**power for power in range(0, 25, 3)]


class SplitScore(NamedTuple):
    micro_f1: float
    macro_f1: float
    validation_micro_f1: float
    cost: float


class _Tally:
    """Counts for several classifiers at once, accumulated a chunk at a time."""

    def __init__(self, weights: Tensor, multilabel: bool) -> None:
        self._weights, self._multilabel = weights, multilabel
        self._hits = weights.new_zeros(weights.shape[:2], dtype=torch.int64)
        self._claims = torch.zeros_like(self._hits)
        self.exact_matches = torch.zeros_like(self._hits[:, 0])

    def add(self, x: Tensor, targets: Tensor) -> None:
        logits = ops.affine(x, self._weights.flatten(0, 1).T).view(len(x), *self._hits.shape)
        truth, predicted = targets.bool()[:, None], logits > 0
        self.exact_matches += (predicted == truth).all(2).sum(0)
        if not self._multilabel:
            predicted = torch.zeros_like(predicted).scatter_(
                2, logits.argmax(2, keepdim=True), True
            )
        self._hits += (predicted & truth).sum(0)
        self._claims += predicted.sum(0) + truth.sum(0)

    def micro_f1(self) -> Tensor:
        return 2 * self._hits.sum(1).double() / self._claims.sum(1).clamp(min=1)

    def macro_f1(self) -> Tensor:
        """Over the classes that occur or are predicted."""
        per_class = 2 * self._hits.double() / self._claims.clamp(min=1)
        return per_class.sum(1) / (self._claims > 0).sum(1).clamp(min=1)


class Probe:
    """`embeddings` has a row for every node, or for every labelled node."""

    def __init__(self, embeddings: Array, graph: Graph, runtime: Runtime, scratch: Path) -> None:
        self._embeddings, self._graph = embeddings, graph
        self._runtime, self._scratch = runtime, scratch
        self._multilabel = graph.manifest.multilabel
        self._costs = MULTILABEL_COSTS if self._multilabel else COSTS

    def scores(self, num_splits: int, title: str = "Probing") -> dict[str, Any]:
        results = []
        with Bar(title, num_splits * len(self._costs)) as bar:
            for number in range(num_splits):
                split, path = Split(self._graph, number), []
                for weights in self.fit(split):
                    path.append(weights)
                    bar.update(number * len(self._costs) + len(path))
                results.append(self._score(split, torch.stack(path)))
        micro_f1 = [result.micro_f1 for result in results]
        return {
            "micro_f1": statistics.fmean(micro_f1),
            "micro_f1_std": statistics.pstdev(micro_f1),
            "macro_f1": statistics.fmean(result.macro_f1 for result in results),
            "validation_micro_f1": statistics.fmean(r.validation_micro_f1 for r in results),
            "split": "random 10/10/80" if self._graph.splits is None else "stored",
            "num_splits": num_splits,
            "per_split": [result._asdict() for result in results],
        }

    def fit(self, split: Split) -> Iterator[Tensor]:
        """The weights [classes, d + 1] for each C."""
        # The training rows are read many times, so they are gathered once, in order, on disk.
        x_file, labels_file = self._scratch / "probe-x.npy", self._scratch / "probe-labels.npy"
        width, row_shape = self._embeddings.shape[1] + 1, self._label_shape
        with (
            ArrayWriter(x_file, np.float32, (width,)) as x_writer,
            ArrayWriter(labels_file, np.int16, row_shape) as labels_writer,
        ):
            for rows, labels in self._part(split, Role.TRAIN):
                x_writer.append(rows.numpy())
                labels_writer.append(labels.numpy())
        x, y = as_tensor(map_array(x_file)), as_tensor(map_array(labels_file))
        x = x.to(self._runtime.home_for(x.nbytes))
        pieces = list(row_chunks(len(x), width + self._graph.manifest.num_classes))
        return regularisation_path(lambda: (self._ready(x[i], y[i]) for i in pieces), self._costs)

    @property
    def _label_shape(self) -> tuple[int, ...]:
        return (self._graph.manifest.num_classes,) if self._multilabel else ()

    def _part(self, split: Split, role: Role) -> Iterator[tuple[Tensor, Tensor]]:
        """Unit-length rows with a last column of ones, which carries the (penalised) intercept."""
        is_empty = True
        row_cost = self._embeddings.shape[1] + len(self._costs) * self._graph.manifest.num_classes
        for rows, labels in split.rows(role, self._embeddings, row_cost):
            is_empty = False
            unit = functional.normalize(torch.from_numpy(rows).float())
            yield functional.pad(unit, (0, 1), value=1.0), torch.from_numpy(labels)
        if is_empty:
            raise SignaError(
                f"Cannot probe {self._graph.path}: the {role.name.lower()} part of its split "
                "has no labelled nodes."
            )

    def _ready(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        device, labels = self._runtime.device, labels.to(self._runtime.device)
        if not self._multilabel:
            labels = labels[:, None] == torch.arange(
                self._graph.manifest.num_classes, device=device
            )
        return x.to(device), labels.float()

    def _tally(self, split: Split, role: Role, weights: Tensor) -> _Tally:
        tally = _Tally(weights, self._multilabel)
        for x, labels in self._part(split, role):
            tally.add(*self._ready(x, labels))
        return tally

    def _score(self, split: Split, path: Tensor) -> SplitScore:
        validation = self._tally(split, Role.VALIDATION, path)
        # The paper's protocol picks C by how often all one-vs-rest answers are right together.
        merit = validation.micro_f1() if self._multilabel else validation.exact_matches
        best = int(merit.argmax())
        test = self._tally(split, Role.TEST, path[best : best + 1])
        validation_f1 = float(validation.micro_f1()[best])
        return SplitScore(
            float(test.micro_f1()), float(test.macro_f1()), validation_f1, self._costs[best]
        )
