"""Linear discriminant analysis, for so many classes that fitting a probe to each is too slow.

It needs one pass over the rows, where scikit-learn's needs them all in memory.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from signa_scale.disk.chunks import Array
from signa_scale.evaluation.probe import unit_rows
from signa_scale.evaluation.splits import Split
from signa_scale.store.graph import Role
from signa_scale.tensors.products import affine

# This share of the mean variance is added in every direction, as few rows leave some near zero.
SHRINKAGE = 0.05
ABSENT_LOGIT = -1e9


def discriminant_weights(embeddings: Array, split: Split, roles: Sequence[Role]) -> Tensor:
    """[classes, d + 1], which turn the probe's rows into the logits of a softmax."""
    width, num_classes = embeddings.shape[1], split.graph.manifest.num_classes
    counts = torch.zeros(num_classes, 1, dtype=torch.float64)
    sums, gram = counts.new_zeros(num_classes, width), counts.new_zeros(width, width)
    for rows, labels in split.rows(roles, embeddings, width):
        x, classes = unit_rows(rows), torch.from_numpy(labels).long()
        counts[:, 0] += classes.bincount(minlength=num_classes)
        sums.index_add_(0, classes, x.double())
        gram += affine(x.T, x)
    means = sums / counts.clamp(min=1)
    within = (gram - means.T @ sums) / counts.sum()
    within += (SHRINKAGE * within.diag().mean() + 1e-6) * torch.eye(width)
    slopes = torch.linalg.solve(within, means.T).T
    intercepts = counts.log().clamp(min=ABSENT_LOGIT) - (slopes * means).sum(1, keepdim=True) / 2
    return torch.cat([slopes, intercepts], 1).float()
