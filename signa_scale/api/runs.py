"""The verbs that train an encoder and open it again."""

import fnmatch
import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from signa_scale.api.graphs import open_graph
from signa_scale.config import Config, Recipe, load_recipe
from signa_scale.disk.paths import PathLike
from signa_scale.disk.space import format_bytes
from signa_scale.errors import SignaError
from signa_scale.importing.named import cached_in_memory
from signa_scale.progress import say
from signa_scale.store.graph import Graph
from signa_scale.store.replacing import choose_destination, training_into
from signa_scale.store.run import Run

if TYPE_CHECKING:
    import torch

Settings = Mapping[str, Any]
AFTER_TRAINING = ("embed.*", "probe.*", "train.device")


def train(
    graph: Any,
    out: PathLike,
    config: Recipe = None,
    settings: Settings | None = None,
    *,
    resume: bool = False,
    keep_settings: bool = True,
    overwrite: bool = False,
) -> Run:
    """Train on a graph, a store's path, a data set's name or a PyG `Data`, into the folder `out`.

    `config` is a `Config`, or one or several presets and YAML files; by default, the data set's own
    preset. `settings`, such as `{"model.dim": 256}`, apply on top. A resumed run starts from its
    saved settings unless `keep_settings` is false.
    """
    from signa_scale.evaluation.scoring import validation_score
    from signa_scale.inference.embedder import disk_needed
    from signa_scale.runtime.process import Runtime
    from signa_scale.training import job
    from signa_scale.training.settings import check_resumable, choose_config

    run, settings = Run(out), settings or {}
    # A mistyped setting or an occupied folder should not wait for a download.
    load_recipe(config, Config()).updated(settings, "--set")
    target, resuming = choose_destination(run, resume, overwrite)
    saved = target.config if resuming and keep_settings else None
    is_named = isinstance(graph, Graph | str | os.PathLike)
    store = open_graph(graph) if is_named else cached_in_memory(graph)
    chosen = choose_config(store, config, settings, saved)
    runtime = Runtime.start(chosen.train.device, chosen.train.precision)
    # The destination is chosen again under the lock: another job may have got there first.
    with runtime.leading(training_into(run, resume, overwrite)) as (target, resuming):
        runtime.together(run.check_shared)
        if resuming:
            check_resumable(target, store, chosen)
        needed = format_bytes(disk_needed(store, chosen, store.num_nodes))
        say(f"Embedding this run will need {needed} of disk.")
        validate = partial(validation_score, store, chosen, runtime, target.scratch)
        job.train(store, target, chosen, runtime, resuming, validate)
    return run


def load_encoder(run: PathLike) -> "torch.nn.Module":
    """The trained encoder, feature scaling included, on the CPU and in evaluation mode."""
    from signa_scale.inference import embedder as inference
    from signa_scale.nn.offsets import SubtractOffsets

    opened = Run.open(run)
    encoder = inference.load_encoder(opened)
    if offsets := opened.schema.offsets:
        encoder.register_forward_pre_hook(SubtractOffsets(offsets), with_kwargs=True)
    return encoder


def open_trained(path: PathLike, settings: Settings | None) -> tuple[Run, Config]:
    run = Run.open(path)
    state, saved = run.state(), run.config
    config = saved.updated(settings or {}, "--set")
    for key in saved.differences(config):
        if not any(fnmatch.fnmatch(key, pattern) for pattern in AFTER_TRAINING):
            raise SignaError(
                f"{key} is fixed by training. Only {', '.join(AFTER_TRAINING)} can be set."
            )
    if not state.finished:
        say(f"{run.path} has not finished training: it stopped after step {state.step:,}.")
    return run, config


def own_graph(run: Run, moved_to: Graph | PathLike | None) -> Graph:
    graph = run.graph() if moved_to is None else open_graph(moved_to)
    if not run.trained_on(graph):
        raise SignaError(f"{graph.path} is not the graph that {run.path} was trained on.")
    return graph
