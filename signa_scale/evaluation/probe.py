"""The linear probe: fit on the training part, choose C on validation, score once on test."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.errors import SignaError
from signa_scale.evaluation.logistic import regularisation_path
from signa_scale.evaluation.splits import Rows, Split
from signa_scale.evaluation.tally import Tally
from signa_scale.progress import Bar
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph, Role
from signa_scale.tensors.rows import as_tensor

COSTS = [2.0**power for power in range(-10, 10)]
# The paper's multi-label probe has no penalty, so this path runs on until there is next to none.
MULTILABEL_COSTS = [2.0**power for power in range(0, 25, 3)]


class SplitScore(NamedTuple):
    micro_f1: float
    macro_f1: float
    roc_auc: float | None
    pr_auc: float | None
    validation_micro_f1: float
    cost: float


def unit_rows(rows: Array) -> Tensor:
    return functional.normalize(as_tensor(rows).float())


def probe_rows(rows: Array) -> Tensor:
    """Unit-length rows with a last column of ones, which carries the (penalised) intercept."""
    x, padded = as_tensor(rows).float(), torch.empty(len(rows), rows.shape[1] + 1)
    functional.normalize(x, out=padded[:, :-1])
    padded[:, -1] = 1
    return padded


class Probe:
    """With `every=n`, it fits only every n-th class."""

    def __init__(
        self, matrix: Rows, graph: Graph, runtime: Runtime, scratch: Path, every: int = 1
    ) -> None:
        self._matrix, self._graph, self._runtime, self._scratch = matrix, graph, runtime, scratch
        self._multilabel = graph.manifest.multilabel
        self.costs = MULTILABEL_COSTS if self._multilabel else COSTS
        self._classes = torch.arange(0, graph.manifest.num_classes, every)

    def scores(
        self, num_splits: int, title: str = "Probing", is_random: bool = False
    ) -> dict[str, Any]:
        results = []
        with Bar(title, num_splits * len(self.costs)) as bar:
            for number in range(num_splits):
                split, path = Split(self._graph, number, is_random), []
                for weights in self.fit(split):
                    path.append(weights)
                    bar.update(number * len(self.costs) + len(path))
                results.append(self._score(split, torch.stack(path)))
        means = {
            name: statistics.fmean(known)
            if (known := [v for v in values if v is not None])
            else None
            for name, values in zip(
                SplitScore._fields[:-1], zip(*results, strict=True), strict=False
            )
        }
        return {
            **means,
            "micro_f1_std": statistics.pstdev(result.micro_f1 for result in results),
            "split": "random 10/10/80" if is_random or self._graph.splits is None else "stored",
            "num_splits": num_splits,
            "protocol": "one-vs-rest L2 logistic regression on unit rows; C chosen by validation "
            + ("micro-F1" if self._multilabel else "exact matches"),
            "per_split": [result._asdict() for result in results],
        }

    def validation_score(self, split: Split) -> float:
        """Micro-F1 on validation. The test part is not read."""
        return self._choose(split, torch.stack(list(self.fit(split))))[1]

    def fit(
        self, split: Split, roles: Sequence[Role] = (Role.TRAIN,), costs: Sequence[float] = ()
    ) -> Iterator[Tensor]:
        """The weights [classes, d + 1] for each C: the `costs`, or the probe's whole path."""
        # The training rows are read many times, so they are gathered once, in order, on disk.
        x_file, width = self._scratch / "probe-x.npy", self._matrix.shape[1] + 1
        with ArrayWriter(x_file, np.float32, (width,)) as writer:
            for rows, _ in self._part(split, roles):
                writer.append(rows.numpy())
        x = as_tensor(map_array(x_file))
        x = x.to(self._runtime.home_for(x.nbytes))
        nodes, labels = np.concatenate([n for n, _ in split.members(*roles)]), self._graph.labels
        assert labels is not None
        pieces = list(row_chunks(len(x), width + self._graph.manifest.num_classes))
        return regularisation_path(
            lambda: (self._ready(x[i], torch.from_numpy(labels[nodes[i]])) for i in pieces),
            len(x),
            costs or self.costs,
        )

    def _part(self, split: Split, roles: Sequence[Role]) -> Iterator[tuple[Tensor, Tensor]]:
        is_empty = True
        row_cost = self._matrix.shape[1] + len(self.costs) * len(self._classes)
        row_cost += self._graph.manifest.num_classes * self._multilabel
        for rows, labels in split.rows(roles, self._matrix, row_cost):
            is_empty = False
            yield probe_rows(rows), torch.from_numpy(labels)
        if is_empty:
            raise SignaError(
                f"Cannot probe {self._graph.path}: the {roles[0].name.lower()} part of its split "
                "has no labelled nodes."
            )

    def _ready(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        device, labels = self._runtime.device, labels.to(self._runtime.device)
        classes = self._classes.to(device)
        targets = labels[:, classes] if self._multilabel else labels[:, None] == classes
        return x.to(device), targets.float()

    def _tally(self, split: Split, role: Role, weights: Tensor) -> Tally:
        tally = Tally(weights, self._multilabel)
        for x, labels in self._part(split, [role]):
            tally.add(*self._ready(x, labels))
        return tally

    def _choose(self, split: Split, path: Tensor) -> tuple[int, float]:
        """The place of the best C on the path, and its micro-F1 on validation."""
        validation = self._tally(split, Role.VALIDATION, path)
        # The paper's protocol picks C by how often all one-vs-rest answers are right together.
        best = int(
            (validation.micro_f1() if self._multilabel else validation.exact_matches).argmax()
        )
        return best, float(validation.micro_f1()[best])

    def _score(self, split: Split, path: Tensor) -> SplitScore:
        best, validation_f1 = self._choose(split, path)
        test = self._tally(split, Role.TEST, path[best : best + 1])
        f1 = float(test.micro_f1()), float(test.macro_f1())
        return SplitScore(*f1, test.roc_auc(), test.pr_auc(), validation_f1, self.costs[best])
