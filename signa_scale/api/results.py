"""The verbs that use a run's embeddings. Each embeds first if it has to.

Their `graph` says where the run's own graph is, should it have moved.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signa_scale.api.runs import Settings, open_trained, own_graph
from signa_scale.disk.paths import PathLike, hidden_sibling
from signa_scale.disk.scratch import scratch_folder, temporary_folder
from signa_scale.errors import SignaError, suggestion
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import check_report_folder, new_output
from signa_scale.store.run import Run

if TYPE_CHECKING:
    from signa_scale.evaluation.scoring import Scorer

TASKS = ("probe", "blended", "raw", "clustering")


# Yields a scratch folder, and whether the run's lock is held.
Workspace = Callable[[Run], AbstractContextManager[tuple[Path, bool]]]


@contextmanager
def _in_run(run: Run) -> Iterator[tuple[Path, bool]]:
    with run.lock(), scratch_folder(run.scratch) as folder:
        yield folder, True


@contextmanager
def _in_run_if_writable(run: Run) -> Iterator[tuple[Path, bool]]:
    with (
        run.lock_if_possible(refuse_if_busy=True) as is_locked,
        scratch_folder(run.scratch) if is_locked else temporary_folder() as folder,
    ):
        yield folder, is_locked


@contextmanager
def _outside_run(_: Run) -> Iterator[tuple[Path, bool]]:
    with temporary_folder() as folder:
        yield folder, False


@contextmanager
def _scorer(
    run: PathLike, graph: Graph | PathLike | None, settings: Settings | None, workspace: Workspace
) -> Iterator["Scorer"]:
    from signa_scale.evaluation.scoring import Scorer
    from signa_scale.runtime.process import Runtime

    run, config = open_trained(run, settings)
    store, runtime = own_graph(run, graph), Runtime.start(config.train.device)
    with runtime.leading(workspace(run)) as (folder, is_locked):
        yield Scorer(run, store, config, runtime, folder, is_locked)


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
    with _scorer(run, graph, settings, _in_run_if_writable) as scorer:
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
    from signa_scale.queries.predict import predictions
    from signa_scale.store.exporting import TABLE_SUFFIXES, write_table

    path = Path(out)

    @contextmanager
    def beside_output(_: Run) -> Iterator[tuple[Path, bool]]:
        work = hidden_sibling(path, "work")
        with new_output(path, TABLE_SUFFIXES, overwrite), scratch_folder(work):
            yield work, False

    def write(scorer: "Scorer") -> None:
        scorer.require_labels("learn from")
        embeddings = scorer.query_embeddings()
        weights = scorer.probe(embeddings).classifier()
        write_table(path, predictions(embeddings, scorer.graph, weights))

    with _scorer(run, graph, settings, beside_output) as scorer:
        write(scorer)
    return path


def similar(
    run: PathLike,
    ids: Any,
    k: int = 10,
    graph: Graph | PathLike | None = None,
    settings: Settings | None = None,
) -> list[dict[str, Any]]:
    """The `k` nodes nearest to each of `ids`, as records of `query`, `rank`, `id` and `cosine`."""
    import pyarrow as pa

    from signa_scale.queries.similar import nearest
    from signa_scale.store.ids import NodeIds

    wanted = list(ids) if hasattr(ids, "__iter__") and not isinstance(ids, str) else [ids]
    if k < 1 or not wanted:
        raise SignaError("Give at least one id, and a -k of 1 or more.")
    with _scorer(run, graph, settings, _outside_run) as scorer:
        node_ids = NodeIds(scorer.graph)
        nodes = node_ids.find(wanted)
        found, cosines = nearest(scorer.query_embeddings(), nodes, k)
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

    with _scorer(run, graph, settings, _in_run) as scorer:
        check_report_folder(scorer.run.report_folder)
        scores = scorer.score(reuse=not settings)
        return write_report(
            scorer.run,
            scorer.graph,
            scorer.embeddings(blended=False),
            scorer.raw_features(),
            scores,
        )
