"""One function for each verb. Under torchrun, every rank makes the same calls.

Torch is imported inside the verbs that need it: it takes a second, which `import` and `info` skip.
"""

import fnmatch
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from signa_scale.config import Config, flatten, load_config
from signa_scale.embeddings import Embeddings
from signa_scale.errors import SignaError, suggestion
from signa_scale.files import FLOAT_TYPES, PathLike, format_bytes, hidden_sibling, locked
from signa_scale.graph import MANIFEST, Graph
from signa_scale.importing.builder import StoreOptions, import_store
from signa_scale.importing.catalog import DATASETS
from signa_scale.importing.named import cached_dataset, import_dataset
from signa_scale.importing.synthetic import PlantedGraph
from signa_scale.progress import say
from signa_scale.run import Run

__all__ = ["Config", "Embeddings", "Graph", "Run", "SignaError"]

Settings = Mapping[str, Any]
AFTER_TRAINING = ("embed.*", "probe.*", "train.device")


def import_graph(
    *,
    dataset: str,
    out: PathLike | None = None,
    feature_dtype: str = "fp32",
    overwrite: bool = False,
) -> Graph:
    """Import a named data set into the graph store `out`, or into the cache."""
    if out is not None:
        return import_dataset(dataset, Path(out), feature_dtype, overwrite)
    if feature_dtype != "fp32" or overwrite:
        raise SignaError("Name a folder for the store with -o: the cache keeps fp32 copies only.")
    return cached_dataset(dataset)


def generate(
    out: PathLike,
    *,
    nodes: int,
    edges: int,
    features: int = PlantedGraph.features,
    classes: int = PlantedGraph.classes,
    labelled: int = PlantedGraph.labelled,
    seed: int = 0,
    feature_dtype: str = "fp32",
    overwrite: bool = False,
) -> Graph:
    """Write a power-law graph with planted classes. Repeated edges merge, leaving a few fewer."""
    planted = PlantedGraph(nodes, edges, features, classes, labelled, seed)
    options = StoreOptions(feature_dtype)
    return import_store(lambda: nullcontext(planted.source()), Path(out), options, overwrite)


def info(graph_or_run: Graph | PathLike) -> dict[str, Any]:
    """What a graph store, a named data set or a run holds."""
    if not isinstance(graph_or_run, Graph) and Run(graph_or_run).manifest_file.exists():
        return Run.open(graph_or_run).describe()
    return _open_graph(graph_or_run).describe()


def train(
    graph: Graph | PathLike,
    out: PathLike,
    config: Config | PathLike | None = None,
    settings: Settings | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Train on a graph, a store's path or a data set's name, into the run folder `out`.

    `config` is a preset's name, a YAML file or a `Config`; by default, the data set's own preset.
    `settings`, such as `{"model.dim": 256}`, apply on top.
    """
    from signa_scale.inference import disk_needed
    from signa_scale.runtime import Runtime
    from signa_scale.training import job
    from signa_scale.training.settings import check_resumable, choose_config

    run, settings = Run(out), settings or {}
    # A mistyped setting or an occupied folder should not wait for a download.
    (Config() if isinstance(config, Config | None) else load_config(config)).updated(
        settings, "--set"
    )
    saved = run.config if run.will_resume(resume, overwrite) else None
    store = _open_graph(graph)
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
        job.train(store, run, chosen, runtime, resuming)
    return run


def embed(
    run: PathLike,
    graph: Graph | PathLike | None = None,
    out: PathLike | None = None,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Embeddings:
    """Embed the run's graph, or another with the same features, into `out` (a `.npy` file).

    By default they go to `embeddings.npy` in the run, which is reused while it is up to date.
    """
    from signa_scale.inference import Embedder, load_encoder
    from signa_scale.runtime import Runtime

    run, store, config = _open_trained(run, graph, settings)
    target = run.embeddings_file if out is None else Path(out)
    is_default = target.resolve() == run.embeddings_file.resolve()
    if is_default and not run.trained_on(store):
        raise SignaError(f"{target} is for the run's own graph. Name another file with -o.")
    if target.suffix != ".npy" or target.is_dir():
        raise SignaError(f"Cannot write {target}: name a .npy file.")
    runtime = Runtime.start(config.train.device)
    busy = f"Another job is writing {target}."
    target_lock = nullcontext() if is_default else locked(hidden_sibling(target, "lock"), busy)
    with runtime.leading(run.lock()), runtime.leading(target_lock):
        if overwrite or not runtime.lead(target.exists):
            Embedder(load_encoder(run), store, config, runtime).write(target)
        elif not is_default or _asks_for_other_dtype(target, settings):
            raise SignaError(f"{target} already exists. Pass --overwrite to replace it.")
    return Embeddings(target)


def evaluate(
    run: PathLike, graph: Graph | PathLike | None = None, settings: Settings | None = None
) -> dict[str, Any]:
    """Probe the run's embeddings and the untrained encoder's, and save the scores in the run."""
    from signa_scale.scoring import score_run

    run, store, config = _open_trained(run, graph, settings)
    if not run.trained_on(store):
        raise SignaError(f"{store.path} is not the graph that {run.path} was trained on.")
    return score_run(run, store, config)


def _asks_for_other_dtype(file: Path, settings: Settings | None) -> bool:
    asked = flatten(settings or {}).get("embed.dtype")
    return asked is not None and FLOAT_TYPES[asked] != Embeddings(file).array.dtype


def _open_graph(graph: Graph | PathLike) -> Graph:
    if isinstance(graph, Graph):
        return graph
    if str(graph) in DATASETS and not (Path(graph) / MANIFEST).exists():
        return cached_dataset(str(graph))
    if not Path(graph).exists():
        hint = suggestion(str(graph), DATASETS)
        raise SignaError(f"{graph} is neither a folder nor a named data set. {hint}")
    return Graph.open(graph)


def _open_trained(
    path: PathLike, graph: Graph | PathLike | None, settings: Settings | None
) -> tuple[Run, Graph, Config]:
    run = Run.open(path)
    state, saved = run.state(), run.config
    config = saved.updated(settings or {}, "--set")
    for key in saved.differences(config):
        if not any(fnmatch.fnmatch(key, pattern) for pattern in AFTER_TRAINING):
            raise SignaError(
                f"{key} is fixed by training. Only {', '.join(AFTER_TRAINING)} can be set."
            )
    store = run.graph() if graph is None else _open_graph(graph)
    if store.num_features != (trained_width := run.manifest()["num_features"]):
        raise SignaError(
            f"{store.path} has {store.num_features:,} features, but {run.path} was trained on "
            f"{trained_width:,}."
        )
    if not state.finished:
        say(f"{run.path} has not finished training: using its checkpoint of step {state.step:,}.")
    return run, store, config
