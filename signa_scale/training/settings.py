"""The settings of one training: chosen, completed from the graph, and checked against its past."""

import fnmatch
from collections.abc import Callable, Mapping
from typing import Any

from signa_scale.config import (
    Config,
    Recipe,
    as_layers,
    is_whole_recipe,
    load_config,
    load_recipe,
    presets,
)
from signa_scale.errors import SignaError
from signa_scale.progress import say
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run
from signa_scale.training.recipe import (
    SPECTRUM_AS_INPUT,
    encoder_alone,
    training_length,
    with_channels,
)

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
    """`saved` is that of the run being resumed or started from, and stands in for the preset."""

    def applied_to(base: Config) -> Config:
        return load_recipe(recipe, base).updated(overrides, "--set")

    if saved is not None:
        base = saved
    elif any(map(is_whole_recipe, as_layers(recipe))):
        base = Config()
    elif graph.manifest.dataset in presets():
        base = load_config(presets()[graph.manifest.dataset])
    else:
        base = _own_recipe(graph, applied_to)
    config = applied_to(base)
    if saved is None and graph.schema.structural and config.features.input is None:
        config = config.updated({"features": SPECTRUM_AS_INPUT})
    config = _complete(config, graph)
    if config.train.validate_every and graph.labels is None:
        raise SignaError(f"train.validate_every needs labels, and {graph.path} has none.")
    return config


def _own_recipe(graph: Graph, applied_to: Callable[[Config], Config]) -> Config:
    """Channels, unless the user asks for an encoder, or they would gain nothing or see too much."""
    # A key is the user's own choice if it comes out the same from two different starts.
    keys = ("model.encoder", "model.dim", "sampler.fanout", "sampler.backend")
    starts = ("gconv", 1, 1, "builtin"), ("mlp", 2, 2, "pyg")
    asked, other = (applied_to(Config().updated(dict(zip(keys, s, strict=True)))) for s in starts)
    named = set(keys) - asked.differences(other).keys()
    if "model.encoder" in named:
        return encoder_alone(graph, asked.model.encoder)
    if graph.num_edges == 0:
        return encoder_alone(graph, "mlp")
    if named & {"sampler.fanout", "sampler.backend"} or _complete(asked, graph).train.inductive:
        return encoder_alone(graph, "gconv")
    config = with_channels(graph, asked.features.input)
    return config.updated({"embed.width": asked.model.dim} if "model.dim" in named else {})


def _complete(config: Config, graph: Graph) -> Config:
    """Decide what was left to the graph, so that a run records only definite settings."""
    train, chosen = config.train, dict[str, Any]()
    if train.inductive is None:
        chosen["train.inductive"] = graph.manifest.inductive
    if train.steps is None and train.epochs is None:
        chosen |= training_length(graph, train.batch_size, epochs=40, max_steps=1000)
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
