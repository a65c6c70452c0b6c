"""The ways to score a run. `registry.TASKS` lists them."""

from pathlib import Path
from typing import Any, Protocol

from signa_scale.config import Config
from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.evaluation.splits import Rows
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run

# A task's scores, by the name of their section in scores.json.
Sections = dict[str, dict[str, Any]]


class Results(Protocol):
    """What is scored: matrices with a row for each node. The model behind them stays unknown."""

    run: Run
    graph: Graph
    config: Config
    runtime: Runtime
    scratch: Path
    is_locked: bool

    def embeddings(self, blended: bool = False) -> Array: ...

    def query_embeddings(self) -> Array: ...

    def untrained_embeddings(self) -> Array: ...

    def baseline_embeddings(self) -> Array: ...

    def raw_features(self) -> Rows: ...


class Task:
    def __init__(self, results: Results) -> None:
        self.results, self.graph = results, results.graph

    def is_default(self) -> bool:
        """Whether `evaluate` does this task when none is named."""
        return False

    def check(self) -> None:
        """Refuse a graph that the task does not suit, before any work is done."""

    def prepare(self) -> None:
        """Ask `results` for any other matrix than the embeddings. Every rank helps to make it."""

    def score(self, embeddings: Array) -> Sections:
        """Runs on the first rank only."""
        raise NotImplementedError


class LabelledTask(Task):
    def is_default(self) -> bool:
        # A split needs a node for training, one for validation and one for testing.
        return self.graph.manifest.num_labelled >= 3

    def check(self) -> None:
        require_labels(self.graph, "score against")


def require_labels(graph: Graph, purpose: str) -> None:
    if graph.labels is None:
        raise SignaError(f"{graph.path} has no labels to {purpose}. Import it with --label.")
