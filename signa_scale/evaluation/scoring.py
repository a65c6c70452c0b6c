"""Running the evaluation tasks on a run, and keeping their scores in it."""

from collections.abc import Sequence
from typing import Any

from signa_scale import registry
from signa_scale.config import Config
from signa_scale.disk.records import write_json
from signa_scale.evaluation.samples import geometry
from signa_scale.evaluation.tasks import Results, Sections, Task
from signa_scale.progress import say
from signa_scale.runtime.process import memory_advice
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run


def score(results: Results, names: Sequence[str] = (), reuse: bool = False) -> dict[str, Any]:
    """The scores of the named tasks, beside any saved ones of the same checkpoint and settings.

    Without names, it does each task that suits the graph. `reuse` skips those that are saved.
    """
    run, graph, config, runtime = results.run, results.graph, results.config, results.runtime
    saved = runtime.lead(lambda: saved_scores(run, graph, config))
    # Read before the embeddings are, in case a job that is still training saves a checkpoint.
    weights = run.weights_file
    step = run.state(weights).step
    tasks = [
        task for name, task in _chosen(results, names).items() if not (reuse and name in saved)
    ]
    embeddings = results.embeddings()
    for task in tasks:
        task.prepare()

    def measure() -> dict[str, Any]:
        sections: Sections = {"geometry": geometry(embeddings, graph)}
        for task in tasks:
            sections |= task.score(embeddings)
        scores = saved | {
            "step": step,
            "inductive": config.train.inductive,
            "settings": _settings(config),
            "fingerprint": graph.manifest.fingerprint,
        }
        origin = {"checkpoint": {"file": weights.name, "step": step}}
        scores |= {name: section | origin for name, section in sections.items()}
        if results.is_locked:
            write_json(run.scores_file, scores)
        else:
            say(f"The scores are not saved, because {run.path} cannot be written.")
        return scores

    with memory_advice("The probe's memory grows with the square of model.dim: lower it."):
        return runtime.lead(measure)


def _chosen(results: Results, names: Sequence[str]) -> dict[str, Task]:
    tasks: dict[str, Task] = {
        name: registry.load(registry.TASKS, name)(results) for name in names or registry.TASKS
    }
    if not names:
        return {name: task for name, task in tasks.items() if task.is_default()}
    for task in tasks.values():
        task.check()
    return tasks


def saved_scores(run: Run, graph: Graph, config: Config) -> dict[str, Any]:
    """The run's scores, if they were measured with these labels and settings."""
    scores = run.scores()
    is_current = scores.get("settings") == _settings(config)
    return scores if is_current and graph.is_version(scores["fingerprint"]) else {}


def _settings(config: Config) -> dict[str, Any]:
    """The settings that a score depends on. The embeddings' type is named only if it is narrow."""
    dtype = config.embed.dtype
    narrow = {} if dtype == "fp32" else {"embed.dtype": dtype}
    return config.scoring_settings() | config.embed.mixing_settings() | narrow
