"""The settings of one training: chosen, completed from the graph, and checked against its past."""

import fnmatch
import math
from collections.abc import Mapping
from typing import Any

from signa_scale.config import Config, load_config, presets
from signa_scale.errors import SignaError
from signa_scale.files import PathLike
from signa_scale.graph import Graph
from signa_scale.run import Run

MIN_DEFAULT_STEPS = 1000
# What may differ when a run is resumed. The second group shapes only the steps still to come.
ALWAYS_FREE = (
    *("train.steps", "train.epochs", "train.device", "train.precision"),
    *("train.checkpoint_every", "embed.*", "probe.*"),
)
FREE_WHILE_TRAINING = ("train.batch_size", "train.lr")


def choose_config(
    graph: Graph,
    preset_or_file: Config | PathLike | None,
    overrides: Mapping[str, Any],
    saved: Config | None,
) -> Config:
    """`saved` is the configuration of the run being resumed, which stands in for the preset."""
    dataset = graph.manifest.dataset
    if isinstance(preset_or_file, Config):
        config = preset_or_file
    elif preset_or_file is not None:
        config = load_config(preset_or_file, saved)
    elif saved is not None:
        config = saved
    else:
        config = load_config(presets()[dataset]) if dataset in presets() else Config()
    return _complete(config.updated(overrides, "--set"), graph)


def _complete(config: Config, graph: Graph) -> Config:
    """Decide what was left to the graph, so that a run records only definite settings."""
    train, chosen = config.train, dict[str, Any]()
    if train.inductive is None:
        chosen["train.inductive"] = graph.manifest.inductive
    if config.features.scaling == "auto":
        is_sparse = graph.manifest.feature_layout == "sparse"
        chosen["features.scaling"] = "l2" if is_sparse else "standard"
    if train.steps is None and train.epochs is None:
        is_large = math.ceil(graph.num_nodes / train.batch_size) >= MIN_DEFAULT_STEPS
        chosen |= {"train.epochs": 1} if is_large else {"train.steps": MIN_DEFAULT_STEPS}
    return config.updated(chosen)


def check_resumable(run: Run, graph: Graph, config: Config, has_steps_left: bool = True) -> None:
    if not run.trained_on(graph):
        raise SignaError(
            f"{run.path} was trained on another graph ({run.manifest()['graph']}, as it was then), "
            f"not on {graph.path}. Choose another run folder, or pass --overwrite."
        )
    free = [*ALWAYS_FREE, *(FREE_WHILE_TRAINING if has_steps_left else ())]
    changed = [
        f"{key} was {before} and is now {after}"
        for key, (before, after) in run.config.differences(config).items()
        if not any(fnmatch.fnmatch(key, pattern) for pattern in free)
    ]
    if changed:
        raise SignaError(
            f"Cannot resume {run.path} with other settings: {'; '.join(changed)}. "
            "Choose another run folder, or pass --overwrite."
        )
