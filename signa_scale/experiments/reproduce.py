"""Our scores on the paper's data sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signa_scale.config import Settings
from signa_scale.errors import SignaError, Unavailable, suggestion
from signa_scale.experiments.seeds import scores_over_seeds
from signa_scale.importing.opening import open_graph
from signa_scale.progress import say
from signa_scale.reporting.published import PUBLISHED
from signa_scale.training.settings import choose_config


def run_reproduction(
    out: Path, datasets: Sequence[str], settings: Settings, seeds: Sequence[int], paper: bool
) -> dict[str, dict[str, Any] | None]:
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
        config = choose_config(graph, preset, settings, None)
        results[name] = scores_over_seeds(graph, out / preset, config, seeds, tasks)
    return results
