"""The verbs that train an encoder and apply it."""

import fnmatch
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signa_scale.api.graphs import import_graph, is_stored, open_graph
from signa_scale.config import Config, Recipe, flatten, load_recipe
from signa_scale.embeddings import Embeddings
from signa_scale.errors import SignaError
from signa_scale.files import (
    FLOAT_TYPES,
    PathLike,
    format_bytes,
    hidden_sibling,
    locked,
    map_array,
    scratch_folder,
)
from signa_scale.graph import Graph
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.named import cached_in_memory
from signa_scale.progress import say
from signa_scale.run import Run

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
    from signa_scale.inference import disk_needed
    from signa_scale.runtime import Runtime
    from signa_scale.scoring import validation_score
    from signa_scale.training import job
    from signa_scale.training.settings import check_resumable, choose_config

    run, settings = Run(out), settings or {}
    # A mistyped setting or an occupied folder should not wait for a download.
    load_recipe(config, Config()).updated(settings, "--set")
    saved = run.config if run.will_resume(resume, overwrite) and keep_settings else None
    is_named = isinstance(graph, Graph | str | os.PathLike)
    store = open_graph(graph) if is_named else cached_in_memory(graph)
    chosen = choose_config(store, config, settings, saved)
    runtime = Runtime.start(chosen.train.device, chosen.train.precision)
    with runtime.leading(run.lock()):
        # Asked again under the lock: another job may have got there first.
        resuming = runtime.lead(lambda: run.will_resume(resume, overwrite))
        runtime.together(run.check_shared)
        if resuming:
            check_resumable(run, store, chosen)
        needed = format_bytes(disk_needed(store, chosen, store.num_nodes))
        say(f"Embedding this run will need {needed} of disk.")
        validate = partial(validation_score, store, chosen, runtime, run.scratch)
        job.train(store, run, chosen, runtime, resuming, validate)
    return run


def load_encoder(run: PathLike) -> "torch.nn.Module":
    """The trained encoder, feature scaling included, on the CPU and in evaluation mode."""
    from signa_scale import inference
    from signa_scale.nn.offsets import SubtractOffsets

    opened = Run.open(run)
    encoder = inference.load_encoder(opened)
    if offsets := opened.schema.offsets:
        encoder.register_forward_pre_hook(SubtractOffsets(offsets), with_kwargs=True)
    return encoder


def embed(
    run: PathLike,
    graph: Any = None,
    out: PathLike | None = None,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Embeddings:
    """Embed the run's graph, or a new `graph`, into a `.npy`, `.parquet` or `.csv` file.

    `graph` is a store, or anything `import_graph` reads whole. By default the result is
    `embeddings.npy` in the run (`embeddings-blended.npy` with `embed.blend`), which is reused while
    it is up to date.
    """
    from signa_scale import inference
    from signa_scale.runtime import Runtime

    run, config = open_trained(run, settings)
    runtime = Runtime.start(config.train.device)
    own_file = run.blended_file if config.embed.blend else run.embeddings_file
    other_file = run.embeddings_file if config.embed.blend else run.blended_file
    if out is not None and Path(out).resolve() == other_file.resolve():
        raise SignaError(
            f"{out} is for embed.blend={str(not config.embed.blend).lower()}. Name another file."
        )
    if out is None or Path(out).resolve() == own_file.resolve():
        if graph is not None and not (is_stored(graph) and run.trained_on(open_graph(graph))):
            raise SignaError(f"{own_file} is for the run's own graph. Name another file with -o.")
        with runtime.leading(run.lock()):
            if overwrite:
                runtime.lead(run.forget_results)
            inference.ensure_embeddings(
                run, own_graph(run, graph), config, runtime, config.embed.blend
            )
        asked, found = (flatten(settings or {}).get("embed.dtype"), map_array(own_file).dtype)
        if asked and FLOAT_TYPES[asked] != found:
            raise SignaError(f"{own_file} holds {found}. Pass --overwrite to replace it.")
        return Embeddings(own_file)

    from signa_scale import exporting
    from signa_scale.blending import blend

    out, folder = Path(out), hidden_sibling(Path(out), "work")
    with (
        runtime.leading(run.lock()),
        runtime.leading(new_output(out, (".npy", *exporting.TABLE_SUFFIXES), overwrite)),
        runtime.leading(scratch_folder(folder)),
    ):
        store = Graph.open(runtime.lead(lambda: _graph_to_embed(run, graph, folder).path))
        embedder = inference.Embedder(inference.load_encoder(run), store, config, runtime)

        def write(file: Path) -> None:
            embedder.write(folder / "plain.npy" if config.embed.blend else file)
            if config.embed.blend:
                blend(folder / "plain.npy", file, store, config.embed, runtime)

        if out.suffix.lower() == ".npy":
            with runtime.leading(exporting.ids_beside(out, store, overwrite)):
                write(out)
        else:
            matrix = own_file
            if not (run.trained_on(store) and runtime.lead(matrix.exists)):
                write(matrix := folder / "embeddings.npy")
            runtime.lead(lambda: exporting.export_embeddings(map_array(matrix), store, out))
    return Embeddings(out)


def _graph_to_embed(run: Run, graph: Any, folder: Path) -> Graph:
    """A store whose features are, column for column, those that the run was trained on."""
    from signa_scale.importing.alignment import aligned, needs_aligning

    if graph is None:
        return run.graph()
    store = open_graph(graph) if is_stored(graph) else None
    if store and run.trained_on(store):
        return store
    if run.schema.structural:
        raise SignaError(
            f"{run.path} was trained on structural features, which describe its own graph only. "
            "Train on the new graph instead."
        )
    store = store or import_graph(graph, folder / "imported", like=run)
    if run.config.model.encoder == "gconv" and store.num_edges == 0:
        raise SignaError(
            f"{run.path} is a GConv model, which needs the new graph's edges too. "
            "A model trained with model.encoder=mlp needs none."
        )
    if needs_aligning(store, run.schema, run.manifest()["num_features"]):
        return build(aligned(store, run.schema), folder / "aligned", StoreOptions())
    return store


@contextmanager
def new_output(path: Path, suffixes: tuple[str, ...], overwrite: bool) -> Iterator[None]:
    """Claim a file to write, unless it is someone's already."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise SignaError(f"Cannot write {path}: name a file that ends in {' or '.join(suffixes)}.")
    with locked(hidden_sibling(path, "lock"), busy=f"Another job is writing {path}."):
        if path.exists() and not overwrite:
            raise SignaError(f"{path} already exists. Pass --overwrite to replace it.")
        yield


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
