"""A grid of settings, ranked by validation score."""

import csv
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from signa_scale.config import Config, Recipe, Settings, as_layers, flatten
from signa_scale.disk.atomic import atomic
from signa_scale.errors import SignaError
from signa_scale.experiments.seeds import scores_over_seeds
from signa_scale.progress import say
from signa_scale.reporting.figures import save, sweep_figure
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import SWEEP_FIGURE, SWEEP_TABLE, check_sweep_folder
from signa_scale.training.settings import choose_config


def run_sweep(
    store: Graph,
    out: Path,
    vary: Mapping[str, Sequence[Any]],
    config: Recipe,
    settings: Settings,
    seeds: Sequence[int] | None,
) -> list[dict[str, Any]]:
    grid = dict(vary)
    seeds = grid.pop("train.seed", seeds)
    if store.labels is None:
        raise SignaError(f"A sweep ranks by validation score, and {store.path} has no labels.")
    if not all(map(len, grid.values())):
        raise SignaError("Give each --vary at least one value, as in --vary model.dropout=0.2,0.4.")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]

    def configured(point: dict[str, Any]) -> Config:
        layers = [*as_layers(config), *as_layers(point.get("config"))]
        varied = {key: value for key, value in point.items() if key != "config"}
        # The recipe depends on what is varied, as it does on what is set.
        fixed, lengths = flatten(settings), {"train.steps", "train.epochs"}
        if lengths & varied.keys():
            fixed = {key: value for key, value in fixed.items() if key not in lengths}
        Config().updated(varied, "--vary")
        return choose_config(store, layers, fixed | varied, None)

    check_sweep_folder(out)
    rows = []
    # All are validated before the first one trains.
    for number, (point, chosen) in enumerate([(point, configured(point)) for point in points], 1):
        name = ",".join(f"{key}={value}" for key, value in point.items()) or "base"
        say(f"Sweep {number}/{len(points)}: {name}")
        folder = out / quote(name.replace(" ", ""), safe="=,")
        rows.append(
            point
            | scores_over_seeds(store, folder, chosen, seeds or [chosen.train.seed], ["probe"])
        )
    check_sweep_folder(out)
    save(sweep_figure(rows, list(grid)), out / SWEEP_FIGURE)
    rows.sort(key=lambda row: -row["validation_micro_f1"])
    with atomic(out / SWEEP_TABLE) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows
