"""The verbs that score a run's embeddings. Each embeds first if it has to.

Their `graph` says where the run's own graph is, should it have moved.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signa_scale.config import Settings
from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError, suggestion
from signa_scale.registry import TASKS
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import check_report_folder


def evaluate(
    run: PathLike,
    graph: Graph | PathLike | None = None,
    settings: Settings | None = None,
    *,
    tasks: Sequence[str] = (),
    clusters: PathLike | None = None,
    num_clusters: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score the embeddings, and save the scores in the run. By default, every task that applies.

    `clusters` is a `.csv` or `.parquet` file for each node's k-means cluster. There are as many
    clusters as classes, or `num_clusters`.
    """
    from signa_scale.evaluation.scoring import score
    from signa_scale.inference.results import open_results
    from signa_scale.inference.trained import in_run_if_writable
    from signa_scale.queries.clusters import write_clusters

    tasks = [tasks] if isinstance(tasks, str) else tasks
    if unknown := set(tasks) - set(TASKS):
        raise SignaError(
            f"There is no task named {min(unknown)}. {suggestion(min(unknown), TASKS)}"
        )
    if num_clusters is not None and clusters is None:
        raise SignaError("--num-clusters is for the file that --clusters names.")
    with open_results(run, graph, settings, in_run_if_writable) as results:
        if clusters is not None:
            write_clusters(results, Path(clusters), num_clusters, overwrite)
        return score(results, tasks)


def report(
    run: PathLike, graph: Graph | PathLike | None = None, settings: Settings | None = None
) -> Path:
    """Write `report/index.html` in the run, with its figures beside it."""
    from signa_scale.evaluation.scoring import score
    from signa_scale.inference.results import open_results
    from signa_scale.inference.trained import in_run
    from signa_scale.reporting.page import write_report

    with open_results(run, graph, settings, in_run) as results:
        check_report_folder(results.run.report_folder)
        return write_report(results, score(results, reuse=not settings))
