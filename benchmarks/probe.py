"""The probe against scikit-learn's liblinear, and k-means against its `KMeans`, on one run."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import homogeneity_score, normalized_mutual_info_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

import signa_scale as signa
from benchmarks.common import heading
from signa_scale.evaluation.probe import COSTS, Probe
from signa_scale.evaluation.splits import Split
from signa_scale.evaluation.tasks.clustering import clustering_scores
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Role


def liblinear_score(x: np.ndarray, split: Split) -> float:
    """The authors' protocol, on two jobs."""
    roles = (Role.TRAIN, Role.VALIDATION, Role.TEST)
    train, validation, test = (np.concatenate([n for n, _ in split.members(r)]) for r in roles)
    labels = split.graph.labels
    targets = np.eye(labels.max() + 1, dtype=bool)[labels]
    models = [
        OneVsRestClassifier(LogisticRegression(C=cost, solver="liblinear"), n_jobs=2).fit(
            x[train], targets[train]
        )
        for cost in COSTS
    ]
    best = max(models, key=lambda model: model.score(x[validation], targets[validation]))
    return float((best.predict_proba(x[test]).argmax(1) == labels[test]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a trained run with one label a node")
    parser.add_argument("--splits", type=int, default=20)
    arguments = parser.parse_args()
    embeddings, graph = signa.embed(arguments.run).array, signa.Run.open(arguments.run).graph()
    runtime, unit = Runtime.start("cpu"), normalize(embeddings)
    heading(f"Probe and clustering, {arguments.splits} splits")
    with tempfile.TemporaryDirectory() as scratch:
        contenders = {
            "our probe": lambda: [
                Probe(embeddings, graph, runtime, Path(scratch)).scores(arguments.splits)[
                    "micro_f1"
                ]
            ],
            "liblinear": lambda: [
                np.mean([liblinear_score(unit, Split(graph, n)) for n in range(arguments.splits)])
            ],
            "our k-means": lambda: list(
                clustering_scores(embeddings, graph, runtime.device).values()
            )[:2],
            "KMeans": lambda: _scored(
                KMeans(graph.manifest.num_classes, n_init=10, random_state=0).fit_predict(unit),
                graph.labels,
            ),
        }
        for name, call in contenders.items():
            started = time.perf_counter()
            scores = " ".join(f"{score:.4f}" for score in call())
            print(f"  {name:12} {time.perf_counter() - started:6.1f} s  {scores}")


def _scored(clusters: np.ndarray, labels: np.ndarray) -> list[float]:
    return [
        metric(labels, clusters) for metric in (normalized_mutual_info_score, homogeneity_score)
    ]


if __name__ == "__main__":
    main()
