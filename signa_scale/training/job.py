"""Builds the parts of a training job from a graph and settings, and runs it."""

import os
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from signa_scale.config import Config
from signa_scale.disk.npy import map_array
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.inference.pipeline import with_features
from signa_scale.inference.spectrum import write_inductive_spectrum, write_spectrum
from signa_scale.nn.encoder import encoder_class
from signa_scale.nn.model import Signa
from signa_scale.progress import say
from signa_scale.runtime.memory import page_cache_room, read_at_random
from signa_scale.runtime.process import Runtime, memory_advice
from signa_scale.runtime.transfer import loaded_ahead
from signa_scale.sampling.anchors import AnchorStream
from signa_scale.sampling.loader import BatchLoader
from signa_scale.store.adjacency import Structure
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run, TrainingState
from signa_scale.store.structure import write_training_subgraph
from signa_scale.tensors.batch import Batch
from signa_scale.tensors.nested import tensors_of
from signa_scale.tensors.rows import feature_tensors
from signa_scale.training.board import Records, require_tensorboard, tensorboard_log
from signa_scale.training.learner import Learner
from signa_scale.training.plan import Plan, Step
from signa_scale.training.refresh import inherit_space, inherited_model
from signa_scale.training.settings import check_resumable
from signa_scale.training.trainer import Trainer
from signa_scale.training.validation import validation_score

# A disk answers many requests at once, and each thread waits for one at a time.
MAX_DISK_READERS = 8
# The share of the free memory that their batches may take.
READERS_SHARE = 0.25


def build_loader(graph: Graph, config: Config, runtime: Runtime, scratch: Path) -> BatchLoader:
    """A loader over the whole graph, or over its training nodes when inductive."""
    structure, store_rows = graph.structure, None
    if config.train.inductive:
        runtime.lead(lambda: write_training_subgraph(graph, scratch))
        structure = Structure.open(scratch, graph.manifest.weighted)
        store_rows = map_array(scratch / "nodes.npy")
    features = feature_tensors(graph.features, graph.num_features)
    uses_edges = encoder_class(config.model).uses_edges
    return BatchLoader(structure, features, config, runtime, uses_edges, store_rows)


def batches_of(
    plan: Plan, loader: BatchLoader, graph: Graph, runtime: Runtime
) -> Generator[tuple[Step, Batch], None, None]:
    """The plan's batches. A thread loads them ahead, unless training keeps every core busy."""
    depth = 2 if runtime.device.type == "cuda" or _has_spare_core() else 0
    with read_at_random(*graph.feature_arrays, *loader.structure.arrays) as waits_for_disk:
        threads = _disk_readers(loader) if waits_for_disk else 1
        depth = threads if waits_for_disk else depth
        yield from loaded_ahead(
            plan,
            lambda step: loader.begin(step.span),
            0 if loader.never_waits else depth,
            runtime.device,
            threads,
        )


def _disk_readers(loader: BatchLoader) -> int:
    batch = loader.load(loader.stream.span_at(0))
    batch_bytes = sum(tensor.nbytes for tensor in tensors_of(batch))
    return max(1, min(int(READERS_SHARE * page_cache_room() / batch_bytes), MAX_DISK_READERS))


def build_model(graph: Graph, config: Config, loader: BatchLoader, runtime: Runtime) -> Signa:
    """An untrained model whose feature scaling is fitted on the training nodes."""
    model = Signa(graph.num_features, config).to(runtime.device)
    scaler, width = model.encoder.scaler, graph.num_features
    if config.features.scaling != "standard":
        # Sparse rows stay sparse, so many more fit in a chunk.
        width = min(width, graph.feature_bytes // graph.num_nodes)

    def fit() -> dict[str, Tensor]:
        scaler.fit(lambda: loader.training_features(width))
        return {name: value.cpu() for name, value in scaler.state_dict().items()}

    scaler.load_state_dict(runtime.lead(fit))
    return model


def train(
    graph: Graph,
    run: Run,
    config: Config,
    runtime: Runtime,
    resuming: bool,
    earlier: Run | None = None,
) -> None:
    """Train to the configured length. The caller holds the run's lock."""
    if config.train.tensorboard:
        require_tensorboard()
    fanout = " or sampler.fanout" if encoder_class(config.model).uses_edges else ""
    with (
        runtime.leading(scratch_folder(run.scratch)),
        memory_advice(f"Lower train.batch_size{fanout}, or model.dim."),
    ):
        _train_with_scratch(graph, run, config, runtime, resuming, earlier)


def _train_with_scratch(
    graph: Graph, run: Run, config: Config, runtime: Runtime, resuming: bool, earlier: Run | None
) -> None:
    """The loader maps files in the scratch folder, which NFS can remove only once this returns."""
    state = run.state() if resuming else TrainingState()
    if not resuming:
        # From here on the folder is a run, so a retry may replace what it holds.
        runtime.lead(lambda: run.begin(graph, config, state, earlier))
        runtime.lead(run.forget_prepared)
        if earlier:
            inherit_space(earlier, graph, run, config, runtime)
    inputs = _encoder_inputs(graph, run, config, runtime)
    loader = build_loader(inputs, config, runtime, run.scratch)
    plan = Plan(loader.stream, config.train, state, runtime.rank, runtime.world_size)
    if plan.last_step == state.step:
        runtime.together(lambda: _check_finished(run, graph, config, state, loader.stream))
        runtime.lead(lambda: run.begin(graph, config, state))
        say(f"{run.path} has finished its {state.step:,} updates.")
        return
    _announce(inputs, config, runtime, loader.stream, plan, state)
    if resuming:
        learner = Learner(Signa(inputs.num_features, config), config, runtime)
        learner.restore(run.tensors(), state.loss_scaler)
        runtime.lead(lambda: run.begin(graph, config, state))
    elif earlier:
        learner = Learner(inherited_model(earlier, graph, inputs, config), config, runtime)
    else:
        learner = Learner(build_model(inputs, config, loader, runtime), config, runtime)
    with ExitStack() as stack:
        batches = stack.enter_context(closing(batches_of(plan, loader, inputs, runtime)))
        logs: list[Callable[[Records], None]] = [run.log] if runtime.is_leader else []
        if logs and config.train.tensorboard:
            logs.append(stack.enter_context(tensorboard_log(run.tensorboard_folder, state.step)))
        encoder = learner.model.encoder
        validate = partial(validation_score, inputs, config, runtime, run.scratch, encoder)
        trainer = Trainer(learner, run, state, runtime, config.train, validate, logs)
        trainer.train(batches, plan.last_step)
    say(f"Trained {state.step:,} updates in {state.seconds:,.1f} s; last loss {state.loss:.4f}.")


def _encoder_inputs(graph: Graph, run: Run, config: Config, runtime: Runtime) -> Graph:
    """The graph as the encoder sees it. Writes the run's spectrum, if anything will need it."""
    spectrum, is_input = run.spectrum, config.features.input == "spectrum"
    if config.uses_spectrum and not runtime.lead(spectrum.exists):
        if run.manifest().get("started_from"):
            raise SignaError(f"{spectrum.file} is missing. Restore it, or train again.")
        if config.train.inductive:
            with runtime.leading(scratch_folder(run.scratch / "subgraph")) as folder:
                write_inductive_spectrum(graph, runtime, spectrum, folder)
        else:
            write_spectrum(graph, runtime, spectrum)
    return with_features(graph, spectrum.file) if is_input else graph


def _has_spare_core() -> bool:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    busy_cores = torch.get_num_threads() * int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return (cores or 1) > busy_cores


def _check_finished(
    run: Run, graph: Graph, config: Config, state: TrainingState, stream: AnchorStream
) -> None:
    """Refuse to report a run as finished under other settings than it was trained with."""
    check_resumable(run, graph, config, has_steps_left=False)
    steps, epochs = config.train.steps, config.train.epochs
    if state.step > steps if steps else state.position > (epochs or 1) * stream.epoch_size:
        raise SignaError(
            f"{run.path} already has {state.step:,} updates, more than are asked for. "
            "Choose another run folder, or pass --overwrite."
        )


def _announce(
    graph: Graph,
    config: Config,
    runtime: Runtime,
    stream: AnchorStream,
    plan: Plan,
    state: TrainingState,
) -> None:
    model, ranks = config.model, runtime.world_size
    scope = f"{stream.epoch_size:,} training nodes" if config.train.inductive else "all nodes"
    if not config.embed.is_encoder_alone:
        width = f"at most {config.embed.width} columns" if config.embed.width else "all columns"
        say(
            f"The encoder reads the {config.features.input or 'features'}. The embeddings mix "
            f"{', '.join(config.embed.channels)} into {width}."
        )
    say(
        f"Training {model.encoder} {graph.num_features:,} > {model.hidden:,} > {model.dim:,} on "
        f"{scope} of {graph.manifest.dataset or graph.path} ({graph.num_nodes:,} nodes, "
        f"{graph.num_edges:,} edges), {graph.manifest.feature_layout} input, "
        f"{config.features.scaling} scaling, dropout {model.dropout:g}, "
        f"{runtime.device.type} {runtime.precision}."
    )
    per_rank = min(config.train.batch_size, stream.epoch_size)
    resumed = f", resuming after {state.step:,}" if state.step else ""
    say(
        f"Global batch: up to {per_rank * ranks:,} anchors ({ranks} × {per_rank:,}). "
        f"Updates: {plan.last_step:,}{resumed}."
    )
