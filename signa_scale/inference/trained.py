"""Opening a trained run: its settings, its graph, its encoder, and a place to work in."""

import fnmatch
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from signa_scale.config import Config, Settings
from signa_scale.disk.paths import PathLike, hidden_sibling
from signa_scale.disk.scratch import scratch_folder, temporary_folder
from signa_scale.errors import SignaError
from signa_scale.importing.opening import open_graph
from signa_scale.nn.encoder import Encoder
from signa_scale.nn.model import Signa
from signa_scale.nn.offsets import SubtractOffsets
from signa_scale.progress import say
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import new_output
from signa_scale.store.run import Run

AFTER_TRAINING = ("embed.*", "probe.*", "train.device")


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


def load_encoder(run: Run, trained: bool = True) -> Encoder:
    """The run's encoder in evaluation mode; or its initial weights, with the same scaling."""
    scaling = run.tensors("model.encoder.scaler.")
    encoder = Signa(len(scaling["scale"]), run.config).encoder
    if trained:
        encoder.load_state_dict(run.tensors("model.encoder.", run.weights_file))
    else:
        encoder.scaler.load_state_dict(scaling)
    return encoder.eval()


def encoder_for_users(run: Run) -> Encoder:
    """The encoder, taking the user's own numbers where the store keeps them less an offset."""
    encoder = load_encoder(run)
    if run.config.features.input == "spectrum":
        encoder.register_forward_pre_hook(partial(_require_spectrum, run), with_kwargs=True)
    elif offsets := run.schema.offsets:
        encoder.register_forward_pre_hook(SubtractOffsets(offsets), with_kwargs=True)
    if encoder.uses_edges and run.schema.weight_column is not None:
        encoder.register_forward_pre_hook(_require_weights, with_kwargs=True)
    return encoder


def _require_weights(_: Encoder, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    if len(arguments) < 3 and "edge_weight" not in keywords:
        raise SignaError(
            "This encoder was trained on weighted edges: call it as "
            "encoder(x, edge_index, edge_weight)."
        )


def _require_spectrum(
    run: Run, encoder: Encoder, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> None:
    x = arguments[0] if arguments else keywords["x"]
    if x.shape[1] != len(encoder.scaler.scale):
        raise SignaError(
            f"This encoder reads the graph's spectrum, not its features: pass it rows of "
            f"{run.spectrum.file}. For one that reads features, train with features.input=features."
        )


class Workspace(NamedTuple):
    scratch: Path
    is_locked: bool  # whether the run's lock is held, so that results may be kept in the run


WorkspaceOpener = Callable[[Run], AbstractContextManager[Workspace]]


@contextmanager
def in_run(run: Run) -> Iterator[Workspace]:
    with run.lock(), scratch_folder(run.scratch) as folder:
        yield Workspace(folder, is_locked=True)


@contextmanager
def in_run_if_writable(run: Run) -> Iterator[Workspace]:
    with (
        run.lock_if_possible(refuse_if_busy=True) as is_locked,
        scratch_folder(run.scratch) if is_locked else temporary_folder() as folder,
    ):
        yield Workspace(folder, is_locked)


@contextmanager
def outside_run(_: Run) -> Iterator[Workspace]:
    with temporary_folder() as folder:
        yield Workspace(folder, is_locked=False)


def beside_output(
    path: Path, suffixes: tuple[str, ...], overwrite: bool, inputs: list[Path]
) -> WorkspaceOpener:
    """Claims the output file, and works on its disk."""

    @contextmanager
    def opened(_: Run) -> Iterator[Workspace]:
        work = hidden_sibling(path, "work")
        with new_output(path, suffixes, overwrite, inputs), scratch_folder(work):
            yield Workspace(work, is_locked=False)

    return opened
