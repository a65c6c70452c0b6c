"""From what the user asked for to a running job: the graph, the settings and the run's folder."""

import os
from collections.abc import Mapping
from typing import Any

from signa_scale.config import Config, Recipe, Settings, load_recipe
from signa_scale.disk.space import format_bytes
from signa_scale.importing.accepted import check_graph, check_path, is_path, wrong_type
from signa_scale.importing.named import cached_in_memory
from signa_scale.importing.opening import open_graph
from signa_scale.inference.pipeline import embedding_disk_needed
from signa_scale.progress import say
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.store.replacing import choose_destination, training_into
from signa_scale.store.run import Run
from signa_scale.training import job
from signa_scale.training.refresh import check_refresh, refreshing_config
from signa_scale.training.settings import check_resumable, choose_config


def check_arguments(graph: Any, out: Any, recipe: Any, settings: Any) -> None:
    if not isinstance(graph, Graph):
        check_graph(graph)
    check_path("out", out)
    layers = recipe if isinstance(recipe, list | tuple) else [] if recipe is None else [recipe]
    if not all(isinstance(layer, Config) or is_path(layer) for layer in layers):
        raise wrong_type("config", "a Config, a preset, a YAML file or a list of them", recipe)
    if settings is not None and not isinstance(settings, Mapping):
        raise wrong_type("settings", 'a dict such as {"model.dim": 256}', settings)


def train_run(
    graph: Any,
    run: Run,
    recipe: Recipe,
    settings: Settings,
    *,
    resume: bool,
    keep_settings: bool = True,
    overwrite: bool = False,
    earlier: Run | None = None,
) -> None:
    # A mistyped setting or an occupied folder should not wait for a download.
    load_recipe(recipe, Config()).updated(settings, "--set")
    target, resuming = choose_destination(run, resume, overwrite)
    saved = target.config if resuming and keep_settings else None
    if earlier and saved is None:
        saved = refreshing_config(earlier)
    is_named = isinstance(graph, Graph | str | os.PathLike)
    store = open_graph(graph) if is_named else cached_in_memory(graph)
    config = choose_config(store, recipe, settings, saved)
    if earlier and not resuming:
        check_refresh(earlier, store, config)
    runtime = Runtime.start(config.train.device, config.train.precision)
    # The destination is chosen again under the lock: another job may have got there first.
    with runtime.leading(training_into(run, resume, overwrite)) as (target, resuming):
        runtime.together(run.check_shared)
        if resuming:
            check_resumable(target, store, config)
        needed = format_bytes(embedding_disk_needed(store, config))
        say(f"Embedding this run will need {needed} of disk.")
        job.train(store, target, config, runtime, resuming, earlier)
