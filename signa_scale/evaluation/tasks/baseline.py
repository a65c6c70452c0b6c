"""What a score must beat: embeddings that need no training, and always the commonest class."""

import statistics

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.evaluation.splits import Split
from signa_scale.evaluation.tasks import LabelledTask, Sections
from signa_scale.evaluation.tasks.probes import probe_scores, splits_to_score
from signa_scale.store.graph import Role


class Baseline(LabelledTask):
    def prepare(self) -> None:
        self._baseline = self.results.baseline_embeddings()

    def score(self, embeddings: Array) -> Sections:
        scores = [_majority_micro_f1(split) for split in splits_to_score(self.results)]
        return {
            "baseline": probe_scores(self.results, self._baseline, "the baseline"),
            "majority": {
                "micro_f1": statistics.fmean(scores),
                "micro_f1_std": statistics.pstdev(scores),
            },
        }


def _majority_micro_f1(split: Split) -> float:
    """With several labels a node, it predicts each label that most training nodes have."""
    (in_training, num_training), (in_test, num_test) = (
        class_counts(split, role) for role in (Role.TRAIN, Role.TEST)
    )
    is_predicted = in_training > num_training / 2
    if not split.graph.manifest.multilabel:
        is_predicted = np.arange(len(in_training)) == in_training.argmax()
    claims = num_test * is_predicted.sum() + in_test.sum()
    return float(2 * in_test[is_predicted].sum() / max(claims, 1))


def class_counts(split: Split, role: Role) -> tuple[Array, int]:
    """How many nodes of a part have each class, and how many nodes it has."""
    graph = split.graph
    assert graph.labels is not None
    counts, num_nodes = np.zeros(graph.manifest.num_classes, np.int64), 0
    for nodes, _ in split.members(role):
        for rows in row_chunks(len(nodes), len(counts) if graph.manifest.multilabel else 1):
            labels = graph.labels[nodes[rows]]
            counts += (
                labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=len(counts))
            )
        num_nodes += len(nodes)
    return counts, num_nodes
