"""Training and scoring one set of settings with several seeds."""

import hashlib
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signa_scale.config import Config
from signa_scale.errors import SignaError
from signa_scale.evaluation.scoring import saved_scores, score
from signa_scale.inference.results import open_results
from signa_scale.inference.trained import in_run_if_writable
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import is_run
from signa_scale.store.run import Run
from signa_scale.training.start import train_run

# These leave the weights as they are, but for rounding.
NEUTRAL_SETTINGS = (
    *("embed.", "probe.", "train.device", "train.accelerate"),
    *("train.checkpoint_every", "train.tensorboard"),
)


def _training_settings(config: Config) -> dict[str, Any]:
    return {key: v for key, v in config.flat().items() if not key.startswith(NEUTRAL_SETTINGS)}


def _run_for(folder: Path, config: Config) -> Run:
    """`seed-N`; or, if that has other settings, a folder beside it that is named after these.

    Extending a run would stretch its schedule, and give other scores than training it afresh.
    """
    run, settings = Run(folder / f"seed-{config.train.seed}"), _training_settings(config)
    has_settings = is_run(run.path) and run.config_file.exists()
    if not has_settings or _training_settings(run.config) == settings:
        return run
    return Run(f"{run.path}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:8]}")


def _trained_and_scored(
    graph: Graph, folder: Path, config: Config, tasks: Sequence[str]
) -> dict[str, Any]:
    run = _run_for(folder, config)
    train_run(graph, run, config, {}, resume=True)
    scores = saved_scores(run, graph, config)
    if not set(tasks) <= scores.keys():
        had_embeddings = run.embeddings_file.exists()
        with open_results(run, graph, None, in_run_if_writable) as results:
            scores = score(results, tasks)
        if not had_embeddings:
            # A grid's embeddings would fill the disk, and `embed` can write them again.
            run.embeddings_file.unlink(missing_ok=True)
    return scores | {"seconds": {"training": run.state().seconds}}


def _nmi_over_starts(sections: Sequence[dict[str, Any]]) -> dict[str, float]:
    """Over every k-means start of every seed. Scores saved by 0.1.0 have only the tightest."""
    if not all("nmi_mean" in section for section in sections):
        return {}
    means = [section["nmi_mean"] for section in sections]
    within = statistics.fmean(section["nmi_std"] ** 2 for section in sections)
    spread = (within + statistics.pvariance(means)) ** 0.5
    return {"nmi_mean": statistics.fmean(means), "nmi_std": spread}


def scores_over_seeds(
    graph: Graph, folder: Path, config: Config, seeds: Sequence[int], tasks: Sequence[str]
) -> dict[str, Any]:
    """Mean scores. The spread is over every split of every seed."""
    if not seeds:
        raise SignaError("Give at least one seed.")
    configs = [config.updated({"train.seed": seed}, "--seeds") for seed in seeds]
    results = [_trained_and_scored(graph, folder, seeded, tasks) for seeded in configs]

    def mean(section: str, name: str) -> float:
        return statistics.fmean(result[section][name] for result in results)

    splits = [split["micro_f1"] for result in results for split in result["probe"]["per_split"]]
    clustering = {}
    if "clustering" in tasks:
        clustering = {name: mean("clustering", name) for name in ("nmi", "homogeneity")}
        clustering |= _nmi_over_starts([result["clustering"] for result in results])
    return {
        "validation_micro_f1": mean("probe", "validation_micro_f1"),
        "micro_f1": mean("probe", "micro_f1"),
        "micro_f1_std": statistics.pstdev(splits),
        "untrained_micro_f1": mean("untrained", "micro_f1"),
        **clustering,
        "seconds": mean("seconds", "training"),
        "seeds": len(seeds),
    }
