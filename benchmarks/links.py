"""From an edge table to everyone's recommendations through the CLI, and their scores.

The arguments are those of `signa-scale import`, with a `--holdout`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

import signa_scale as signa
from benchmarks.common import heading, timed
from benchmarks.watch import watch
from signa_scale.evaluation.tasks.links import nodes_to_score, rank_scores
from signa_scale.ranking.walks import Walks
from signa_scale.reporting.tables import score_tables
from signa_scale.runtime.process import Runtime

SVD_RANKS = (8, 16, 32, 64, 128)


def best_svd(graph: signa.Graph) -> tuple[float, int]:
    """PureSVD's recall@20 and rank. The rank is picked on the test edges, which favours it."""
    structure, (sources, targets) = graph.structure, graph.sides
    walks = Walks(structure, sources, targets, Runtime.start("cpu"))
    entries = np.ones(len(structure.indices), np.float32), structure.indices, structure.indptr
    matrix = sparse.csr_array(entries, (graph.num_nodes,) * 2)[: sources.stop, targets.start :]
    left, values, right = map(torch.tensor, randomized_svd(matrix, max(SVD_RANKS), random_state=0))
    nodes, recalls = nodes_to_score(graph.held_out, walks)[0], []
    for rank in SVD_RANKS:
        scores = rank_scores(
            lambda some, r=rank: right[:r].T @ (left[some, :r] * values[:r]).T,
            walks,
            graph,
            nodes,
            "SVD",
        )
        recalls.append((scores["recall_at_20"], rank))
    return max(recalls)


def main() -> None:
    heading(" ".join(sys.argv[1:]))
    with tempfile.TemporaryDirectory() as name:
        graph, run = Path(name, "graph"), Path(name, "run")
        for command in (
            ["import", *sys.argv[1:], "-o", graph],
            ["train", graph, "-o", run],
            ["recommend", run, "-k", 20, "-o", Path(name, "links.parquet")],
        ):
            print(f"  {command[0]:10}{watch('-m', 'signa_scale', *command)}", flush=True)
        seconds, scores = timed(lambda: signa.evaluate(run, tasks=["links"]))
        print(f"  evaluate  {seconds:8.1f} s\n{score_tables(scores)[0]}")
        print("SVD: recall@20 {:.4f} at rank {}".format(*best_svd(signa.Graph.open(graph))))


if __name__ == "__main__":
    main()
