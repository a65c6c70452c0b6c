"""The verbs that make many runs. Both resume: a finished, scored run is not touched again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from signa_scale.config import Recipe, Settings
from signa_scale.disk.paths import PathLike
from signa_scale.importing.opening import open_graph
from signa_scale.store.graph import Graph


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
    from signa_scale.experiments.sweep import run_sweep

    return run_sweep(open_graph(graph), Path(out), vary, config, settings or {}, seeds)


def reproduce(
    out: PathLike,
    datasets: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    paper: bool = True,
) -> dict[str, dict[str, Any] | None]:
    """Scores of the Table 9 presets, or of our own, by data set; None where the data is absent."""
    from signa_scale.experiments.reproduce import run_reproduction

    return run_reproduction(Path(out), datasets, settings or {}, seeds, paper)
