"""The verbs that use a run's embeddings. Each embeds first if it has to.

Their `graph` says where the run's own graph is, should it have moved.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signa_scale.api.runs import Settings, new_output, open_trained, own_graph
from signa_scale.errors import SignaError, suggestion
from signa_scale.files import PathLike, scratch_folder
from signa_scale.graph import Graph

if TYPE_CHECKING:
    from signa_scale.scoring import Scorer

TASKS = ("probe", "blended", "raw", "clustering")


@contextmanager
def _scorer(
    run: PathLike, graph: Graph | PathLike | None, settings: Settings | None
) -> Iterator["Scorer"]:
    from signa_scale.runtime import Runtime
    from signa_scale.scoring import Scorer

    run, config = open_trained(run, settings)
    store, runtime = own_graph(run, graph), Runtime.start(config.train.device)
    with runtime.leading(run.lock()), runtime.leading(scratch_folder(run.scratch)):
        yield Scorer(run, store, config, runtime)


def evaluate(
    run: PathLike,
    graph: Graph | PathLike | None = None,
    settings: Settings | None = None,
    *,
    tasks: Sequence[str] = (),
) -> dict[str, Any]:
    """Score the embeddings, and save the scores in the run. By default, every task that applies."""
    tasks = [tasks] if isinstance(tasks, str) else tasks
    if unknown := set(tasks) - set(TASKS):
        raise SignaError(
            f"There is no task named {min(unknown)}. {suggestion(min(unknown), TASKS)}"
        )
    with _scorer(run, graph, settings) as scorer:
        return scorer.score(tasks)


def predict(
    run: PathLike,
    out: PathLike,
    graph: Graph | PathLike | None = None,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write every node's id, predicted label and confidence to a `.csv` or `.parquet` file."""
    from signa_scale.evaluation.downstream import predictions
    from signa_scale.exporting import TABLE_SUFFIXES, write_table

    with _scorer(run, graph, settings) as scorer, new_output(Path(out), TABLE_SUFFIXES, overwrite):
        scorer.require_labels("learn from")
        embeddings = scorer.embeddings()
        weights = scorer.probe(embeddings).classifier()
        write_table(Path(out), predictions(embeddings, scorer.graph, weights))
    return Path(out)


def similar(
    run: PathLike,
    ids: Any,
    k: int = 10,
    graph: Graph | PathLike | None = None,
    settings: Settings | None = None,
) -> list[dict[str, Any]]:
    """The `k` nodes nearest to each of `ids`, as records of `query`, `rank`, `id` and `cosine`."""
    import pyarrow as pa

    from signa_scale.evaluation.downstream import nearest
    from signa_scale.ids import NodeIds

    wanted = list(ids) if hasattr(ids, "__iter__") and not isinstance(ids, str) else [ids]
    if k < 1 or not wanted:
        raise SignaError("Give at least one id, and a -k of 1 or more.")
    with _scorer(run, graph, settings) as scorer:
        node_ids = NodeIds(scorer.graph)
        nodes = node_ids.find(wanted)
        found, cosines = nearest(scorer.embeddings(), nodes, k)
    return [
        {"query": query, "rank": rank, **record}
        for query, neighbors, values in zip(wanted, found, cosines, strict=True)
        for rank, record in enumerate(
            pa.table(node_ids.columns(neighbors) | {"cosine": values}).to_pylist(), 1
        )
    ]


def report(
    run: PathLike, graph: Graph | PathLike | None = None, settings: Settings | None = None
) -> Path:
    """Write `report/index.html` in the run, with its figures beside it."""
    from signa_scale.reporting.page import write_report

    with _scorer(run, graph, settings) as scorer:
        scores = scorer.score(reuse=not settings)
        return write_report(
            scorer.run,
            scorer.graph,
            scorer.embeddings(blended=False),
            scorer.raw_features(),
            scores,
        )
