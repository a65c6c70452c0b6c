"""The settings of one training: chosen, completed from the graph, and checked against its past."""

import fnmatch
import math
from collections.abc import Mapping
from typing import Any

from signa_scale.config import (
    Config,
    ModelConfig,
    Recipe,
    as_layers,
    is_whole_recipe,
    load_config,
    load_recipe,
    presets,
)
from signa_scale.errors import SignaError
from signa_scale.nn.encoder import encoder_class
from signa_scale.progress import say
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run

# Without a stated length: 40 epochs, but within these many steps, and never less than one epoch.
DEFAULT_EPOCHS, MIN_DEFAULT_STEPS, MAX_DEFAULT_STEPS = 40, 200, 1000
# The settings that may change when a run is resumed. Those of the second group need steps left.
ALWAYS_FREE = (
    *("train.steps", "train.epochs", "train.device", "train.precision", "train.accelerate"),
    *("train.checkpoint_every", "train.tensorboard", "embed.*", "probe.*"),
)
FREE_WHILE_TRAINING = ("train.batch_size", "train.lr")


def choose_config(
    graph: Graph,
    recipe: Recipe,
    overrides: Mapping[str, Any],
    saved: Config | None,
) -> Config:
    """`saved` is the configuration of the run being resumed, which stands in for the preset."""

    def applied_to(base: Config) -> Config:
        return load_recipe(recipe, base).updated(overrides, "--set")

    if saved is not None:
        base = saved
    elif any(map(is_whole_recipe, as_layers(recipe))):
        base = Config()
    elif graph.manifest.dataset in presets():
        base = load_config(presets()[graph.manifest.dataset])
    else:
        # GConv gains from edges at inference too, so it is the usual choice where there are any.
        usual = Config().updated({"model.encoder": "gconv" if graph.num_edges else "mlp"})
        base = suited_to(graph, applied_to(usual).model.encoder)
    config = _complete(applied_to(base), graph)
    if config.train.validate_every and graph.labels is None:
        raise SignaError(f"train.validate_every needs labels, and {graph.path} has none.")
    return config


def suited_to(graph: Graph, encoder: str) -> Config:
    """The settings for a graph without a preset."""
    # Sparse rows have many weak features, so they tolerate far more dropout than dense ones.
    uses_edges = encoder_class(ModelConfig(encoder=encoder)).uses_edges
    is_bag = not uses_edges and graph.manifest.feature_layout == "sparse"
    chosen: dict[str, Any] = {"model.encoder": encoder, "model.dropout": 0.4 if is_bag else 0.1}
    chosen |= {"model.dim": 256, "sampler.fanout": (5, 5)}
    return Config().updated(chosen | {"train.batch_size": min(512, graph.num_nodes)})


def _complete(config: Config, graph: Graph) -> Config:
    """Decide what was left to the graph, so that a run records only definite settings."""
    train, chosen = config.train, dict[str, Any]()
    if train.inductive is None:
        chosen["train.inductive"] = graph.manifest.inductive
    if train.steps is None and train.epochs is None:
        per_epoch = math.ceil(graph.num_nodes / train.batch_size)
        steps = min(max(DEFAULT_EPOCHS * per_epoch, MIN_DEFAULT_STEPS), MAX_DEFAULT_STEPS)
        chosen |= {"train.epochs": 1} if per_epoch >= steps else {"train.steps": steps}
    return config.updated(chosen)


def check_resumable(run: Run, graph: Graph, config: Config, has_steps_left: bool = True) -> None:
    if not run.trained_on(graph):
        raise SignaError(
            f"{run.path} was trained on another graph ({run.manifest()['graph']}, as it was then), "
            f"not on {graph.path}. Choose another run folder, or pass --overwrite."
        )
    free = [*ALWAYS_FREE, *(FREE_WHILE_TRAINING if has_steps_left else ())]
    changes = {
        key: f"{key} was {before} and is now {after}"
        for key, (before, after) in run.config.differences(config).items()
    }
    refused = [
        change
        for key, change in changes.items()
        if not any(fnmatch.fnmatch(key, pattern) for pattern in free)
    ]
    if refused:
        raise SignaError(
            f"Cannot resume {run.path} with other settings: {'; '.join(refused)}. "
            "Repeat the earlier settings, choose another run folder, or pass --overwrite."
        )
    if changes and has_steps_left:
        say(f"Settings that differ from the run's: {'; '.join(changes.values())}.")
