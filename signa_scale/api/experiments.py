"""The verbs that make many runs. Both resume: a finished, scored run is not touched again."""

import csv
import hashlib
import itertools
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from signa_scale.api.graphs import open_graph
from signa_scale.api.results import evaluate
from signa_scale.api.runs import Settings, train
from signa_scale.config import Config, Recipe, as_layers
from signa_scale.disk.atomic import atomic
from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError, Unavailable, suggestion
from signa_scale.progress import say
from signa_scale.reporting.published import PUBLISHED
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import SWEEP_FIGURE, SWEEP_TABLE, check_sweep_folder, is_run
from signa_scale.store.run import Run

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
    from signa_scale.evaluation.scoring import saved_scores

    run = train(graph, _run_for(folder, config), config, resume=True)
    scores = saved_scores(run, graph, config)
    if not set(tasks) <= scores.keys():
        had_embeddings = run.embeddings_file.exists()
        scores = evaluate(run, graph, tasks=tasks)
        if not had_embeddings:
            # A grid's embeddings would fill the disk, and `embed` can write them again.
            run.embeddings_file.unlink(missing_ok=True)
    return scores | {"seconds": {"training": run.state().seconds}}


def _over_seeds(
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
    clustering = ("nmi", "homogeneity") if "clustering" in tasks else ()
    return {
        "validation_micro_f1": mean("probe", "validation_micro_f1"),
        "micro_f1": mean("probe", "micro_f1"),
        "micro_f1_std": statistics.pstdev(splits),
        "untrained_micro_f1": mean("untrained", "micro_f1"),
        **{name: mean("clustering", name) for name in clustering},
        "seconds": mean("seconds", "training"),
        "seeds": len(seeds),
    }


def sweep(
    graph: Graph | PathLike,
    out: PathLike,
    vary: Mapping[str, Sequence[Any]],
    config: Recipe = None,
    settings: Settings | None = None,
    *,
    seeds: Sequence[int] | None = None,
) -> list[dict[str, Any]]:
    """Train and probe every combination in `vary`, and rank them by validation score.

    The key `config` varies a preset or file. Writes `sweep.csv` and `sweep.png` in `out`.
    """
    from signa_scale.reporting.figures import save, sweep_figure
    from signa_scale.training.settings import choose_config

    grid, store, out = dict(vary), open_graph(graph), Path(out)
    seeds = grid.pop("train.seed", seeds)
    if store.labels is None:
        raise SignaError(f"A sweep ranks by validation score, and {store.path} has no labels.")
    if not all(map(len, grid.values())):
        raise SignaError("Give each --vary at least one value, as in --vary model.dropout=0.2,0.4.")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]

    def configured(point: dict[str, Any]) -> Config:
        layers = [*as_layers(config), *as_layers(point.get("config"))]
        varied = {key: value for key, value in point.items() if key != "config"}
        base = choose_config(store, layers, settings or {}, None)
        return choose_config(store, base.updated(varied, "--vary"), {}, None)

    check_sweep_folder(out)
    rows = []
    # All are validated before the first one trains.
    for number, (point, chosen) in enumerate([(point, configured(point)) for point in points], 1):
        name = ",".join(f"{key}={value}" for key, value in point.items()) or "base"
        say(f"Sweep {number}/{len(points)}: {name}")
        folder = out / quote(name.replace(" ", ""), safe="=,")
        rows.append(
            point | _over_seeds(store, folder, chosen, seeds or [chosen.train.seed], ["probe"])
        )
    check_sweep_folder(out)
    save(sweep_figure(rows, list(grid)), out / SWEEP_FIGURE)
    rows.sort(key=lambda row: -row["validation_micro_f1"])
    with atomic(out / SWEEP_TABLE) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows


def reproduce(
    out: PathLike,
    datasets: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    paper: bool = True,
) -> dict[str, dict[str, Any] | None]:
    """Scores of the Table 9 presets, or of our own, by data set; None where the data is absent."""
    from signa_scale.training.settings import choose_config

    if unknown := set(datasets) - set(PUBLISHED):
        raise SignaError(
            f"The paper has no data set {min(unknown)}. {suggestion(min(unknown), PUBLISHED)}"
        )
    results: dict[str, dict[str, Any] | None] = {}
    for name in datasets or PUBLISHED:
        try:
            graph = open_graph(name)
        except Unavailable as error:
            say(str(error))
            results[name] = None
            continue
        preset = f"paper/{name}" if paper else name
        tasks = ["probe", "clustering"] if PUBLISHED[name].nmi else ["probe"]
        config = choose_config(graph, preset, settings or {}, None)
        results[name] = _over_seeds(graph, Path(out, preset), config, seeds, tasks)
    return results
