"""F1 and ROC-AUC of linear classifiers, accumulated a chunk at a time."""

import torch
from torch import Tensor

from signa_scale.tensors.products import affine

AUC_BINS = 1 << 16


class Tally:
    """`weights` is [classifiers, classes, d + 1], for unit rows followed by a 1."""

    def __init__(self, weights: Tensor, multilabel: bool) -> None:
        self._weights, self._multilabel = weights, multilabel
        self._hits = weights.new_zeros(weights.shape[:2], dtype=torch.int64)
        self._claims = torch.zeros_like(self._hits)
        self.exact_matches = torch.zeros_like(self._hits[:, 0])
        self._is_binary = weights.shape[1] == 2 and not multilabel
        self._histogram = self._hits.new_zeros(2 * AUC_BINS)

    def add(self, x: Tensor, targets: Tensor) -> None:
        logits = affine(x, self._weights.flatten(0, 1).T).view(len(x), *self._hits.shape)
        truth = targets.bool()[:, None]
        self.exact_matches += ((logits > 0) == truth).all(2).sum(0)
        predicted = decide(logits, self._multilabel)
        self._hits += (predicted & truth).sum(0)
        self._claims += predicted.sum(0) + truth.sum(0)
        if self._is_binary:
            # The cosine with the weights orders rows as the logit does, and lies in [-1, 1].
            direction = torch.nn.functional.normalize(self._weights[0, 1, :-1], dim=0)
            bins = ((x[:, :-1] @ direction + 1) * (AUC_BINS / 2)).long().clamp(0, AUC_BINS - 1)
            self._histogram += (bins + AUC_BINS * truth[:, 0, 1]).bincount(minlength=2 * AUC_BINS)

    def micro_f1(self) -> Tensor:
        return 2 * self._hits.sum(1).double() / self._claims.sum(1).clamp(min=1)

    def macro_f1(self) -> Tensor:
        """Over the classes that occur or are predicted."""
        per_class = 2 * self._hits.double() / self._claims.clamp(min=1)
        return per_class.sum(1) / (self._claims > 0).sum(1).clamp(min=1)

    def roc_auc(self) -> float | None:
        """Of the first classifier, if there are two classes and both occur."""
        negatives, positives = self._histogram.view(2, -1).double()
        pairs = float(negatives.sum() * positives.sum())
        wins = float((positives * (negatives.cumsum(0) - negatives / 2)).sum())
        return wins / pairs if pairs else None

    def pr_auc(self) -> float | None:
        """The first classifier's average precision for the rarer of two classes."""
        counts = self._histogram.view(2, -1).double()
        # The bins are put in the order of decreasing confidence in the rarer class.
        others, rare = counts.flip(1) if counts[1].sum() <= counts[0].sum() else counts.flip(0)
        precision = rare.cumsum(0) / (rare + others).cumsum(0).clamp(min=1)
        return float((precision * rare).sum() / rare.sum()) if rare.sum() else None


def decide(logits: Tensor, multilabel: bool) -> Tensor:
    """Which classes are predicted, along the last dimension."""
    if multilabel:
        return logits > 0
    nothing = torch.zeros_like(logits, dtype=torch.bool)
    return nothing.scatter_(-1, logits.argmax(-1, keepdim=True), True)
