"""A run: the folder with one training's settings, checkpoint, log, embeddings and scores."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from signa_scale.config import Config, load_config
from signa_scale.disk.atomic import atomic, synchronise
from signa_scale.disk.locks import Busy, NotLocked, locked
from signa_scale.disk.nfs import PATIENCE_SECONDS, is_there
from signa_scale.disk.paths import PathLike
from signa_scale.disk.records import parse_versioned, write_json
from signa_scale.errors import SignaError
from signa_scale.progress import say
from signa_scale.store.checksums import Digests
from signa_scale.store.graph import LABELS, MANIFEST, SPLITS, Graph
from signa_scale.store.held_out import HELD_OUT_FILES
from signa_scale.store.ownership import RUN_MANIFEST, is_run, report_files, tensorboard_files
from signa_scale.store.schema import SCHEMA, Schema
from signa_scale.store.spectrum import Spectrum

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
CHECKPOINT_VERSION = 1


@dataclass
class TrainingState:
    """How far training had got when a checkpoint was written."""

    step: int = 0
    position: int = 0  # anchors consumed, by all ranks
    seconds: float = 0.0
    loss: float | None = None
    finished: bool = False
    validation_micro_f1: float | None = None  # of this very step
    metrics_bytes: int = 0
    loss_scaler: dict[str, Any] = field(default_factory=dict)


class Run:
    """Embeddings and scores found in the folder always belong to the checkpoint beside them."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / RUN_MANIFEST
        self.config_file = self.path / "config.yaml"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.metrics_file = self.path / "metrics.jsonl"
        self.embeddings_file = self.path / "embeddings.npy"
        self.blended_file = self.path / "embeddings-blended.npy"
        self.spectrum = Spectrum.within(self.path)
        self.inherited_file = self.path / "inherited.safetensors"
        self.channels_file = self.path / "channels.safetensors"
        self.scores_file = self.path / "scores.json"
        self.best_file = self.path / "best.safetensors"
        self.report_folder = self.path / "report"
        self.tensorboard_folder = self.path / "tensorboard"
        self.scratch = self.path / ".signa.scratch"
        self._lock_file = self.path / ".lock"

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        run = cls(path)
        if not (is_there(run.manifest_file) and run.manifest_file.is_file()):
            raise SignaError(f"{run.path} is not a run. Make one with `signa-scale train`.")
        run.manifest()
        if not is_run(run.path):
            raise SignaError(f"{run.manifest_file} was not written by signa-scale.")
        if run.replacement.is_finished():
            raise SignaError(
                f"{run.path} is being replaced by a new run. If that job has stopped, complete it "
                "with train --resume."
            )
        return run

    @property
    def replacement(self) -> "Run":
        """Where `train --overwrite` works until it has finished."""
        return Run(self.path / ".signa.next")

    def has_checkpoint(self) -> bool:
        return is_there(self.checkpoint_file)

    def is_finished(self) -> bool:
        return self.has_checkpoint() and self.state().finished

    def __repr__(self) -> str:
        return f"Run({self.path})"

    def __fspath__(self) -> str:
        return str(self.path)

    def lock(self) -> AbstractContextManager[None]:
        busy = f"Another job is using {self.path}. Wait for it to end, or choose another folder."
        return locked(self._lock_file, busy)

    @contextmanager
    def lock_if_possible(self, refuse_if_busy: bool = False) -> Iterator[bool]:
        """Yield whether the lock is held. A job without it may read the run, and not write it."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self.lock())
                is_held = os.access(self.path, os.W_OK)
            except NotLocked as error:
                if refuse_if_busy and isinstance(error, Busy):
                    raise
                is_held = False
            yield is_held

    def check_shared(self) -> None:
        """Called on every rank while the first holds the lock."""
        if not is_there(self._lock_file, PATIENCE_SECONDS):
            raise SignaError(f"{self.path} must be on a file system that every machine shares.")

    def manifest(self) -> dict[str, Any]:
        return parse_versioned(self.manifest_file.read_bytes(), self.manifest_file, FORMAT_VERSION)

    @property
    def config(self) -> Config:
        # Defaults would silently stand in for whatever a cut file lacks. `probe` comes last.
        if b"\nprobe:" not in self.config_file.read_bytes():
            raise SignaError(
                f"{self.config_file} is incomplete. Restore it, or train again with --overwrite."
            )
        return load_config(self.config_file)

    @property
    def schema(self) -> Schema:
        """The columns and categories that the model was trained on."""
        return Schema.read(self.path)

    def begin(
        self, graph: Graph, config: Config, state: TrainingState, earlier: "Run | None" = None
    ) -> None:
        """Record what is trained, and from which `earlier` run. Drop what came after `state`."""
        if state.step == 0:
            self.best_file.unlink(missing_ok=True)
            self.forget_tensorboard()
        elif config.embed.mixing_settings() != self.config.embed.mixing_settings():
            self.forget_results()
        store = graph.path.resolve()
        before = self.manifest() if state.step else {}
        manifest = {
            "format_version": FORMAT_VERSION,
            "graph": str(store),
            "graph_from_run": os.path.relpath(store, self.path.resolve()),
            "fingerprint": before.get("fingerprint", graph.manifest.fingerprint),
            "started_from": before.get("started_from", earlier and str(earlier.path.resolve())),
            "digests": graph.verified_digests(),
            "num_features": graph.num_features,
            "checkpointed": state.step > 0,
        }
        write_json(self.manifest_file, manifest)
        graph.schema.write(self.path)
        with atomic(self.config_file) as partial:
            partial.write_text(config.to_yaml())
        with self.metrics_file.open("a+b") as log:
            log.truncate(size := min(state.metrics_bytes, log.tell()))
            log.seek(max(size - 1, 0))
            # In a log that was cut short, the next record must still start a line.
            if log.read(1) not in (b"", b"\n"):
                log.write(b"\n")

    def amend_manifest(self, **changes: Any) -> None:
        record = {"format_version": FORMAT_VERSION, **self.manifest(), **changes}
        write_json(self.manifest_file, record)

    def trained_on(self, graph: Graph) -> bool:
        """Whether `graph` is the run's own in all that training saw, which is rarely the labels."""
        manifest, train = self.manifest(), self.config.train
        before = manifest.get("digests") or self._digests_of_format_1(graph)
        if before is None or graph.num_features != manifest["num_features"]:
            return False
        ignored = {"reach.npy", SCHEMA, *HELD_OUT_FILES}
        if not train.validate_every:
            ignored |= {LABELS} if train.inductive else {LABELS, SPLITS}
        changed = {name for name, _ in before.items() ^ graph.verified_digests().items()}
        is_same_schema = graph.schema.feature_meanings() == self.schema.feature_meanings()
        return changed <= ignored and is_same_schema

    def _digests_of_format_1(self, graph: Graph) -> Digests | None:
        """Such a run has only a fingerprint, which `graph` or the original store may explain."""
        fingerprint = self.manifest()["fingerprint"]
        digests = graph.digests_behind(fingerprint)
        for path in self._graph_paths():
            with suppress(SignaError, OSError):
                digests = digests or Graph.open(path).digests_behind(fingerprint)
        return digests

    def _graph_paths(self) -> tuple[Path, Path]:
        manifest = self.manifest()
        return Path(manifest["graph"]), self.path / manifest["graph_from_run"]

    def graph(self) -> Graph:
        """The graph trained on: where it was, or where it is if it moved with the run."""
        manifest = self.manifest()
        labels = " (its labels count: training validated)" if self.best_file.exists() else ""
        failure = SignaError(
            f"The graph that {self.path} was trained on is gone from {manifest['graph']}, or has "
            f"changed{labels}. Say where it is now with --graph."
        )
        for path in self._graph_paths():
            try:
                if is_there(path / MANIFEST) and self.trained_on(graph := Graph.open(path)):
                    return graph
            except SignaError as error:
                failure = error
            except PermissionError as error:
                failure = SignaError(f"Cannot read {error.filename}. Name a copy with --graph.")
        raise failure

    def results(self) -> list[Path]:
        """The files that were computed from the checkpoint."""
        files = [self.scores_file, self.blended_file, self.embeddings_file, self.channels_file]
        return [*report_files(self.report_folder), *filter(os.path.lexists, files)]

    def forget_results(self) -> None:
        _delete(self.results(), self.report_folder)

    def prepared_files(self) -> list[Path]:
        """What is written before the first step, and stays as it is."""
        return [*self.spectrum, self.inherited_file]

    def forget_prepared(self) -> None:
        for file in self.prepared_files():
            file.unlink(missing_ok=True)

    def forget_tensorboard(self) -> None:
        _delete(tensorboard_files(self.tensorboard_folder), self.tensorboard_folder)

    def log(self, records: Iterable[Mapping[str, float]]) -> None:
        with self.metrics_file.open("a") as log:
            log.writelines(json.dumps(record) + "\n" for record in records)

    def logged(self) -> Iterator[dict[str, float]]:
        """The log's records, without any line that a crash or a cut copy has torn."""
        with suppress(FileNotFoundError), self.metrics_file.open("rb") as log:
            for line in log:
                if "step" in (record := _json_object(line)):
                    yield record

    def save_checkpoint(self, tensors: dict[str, "Tensor"], state: TrainingState) -> None:
        """Also keeps a copy as the best, if its validation score is the highest so far."""
        from safetensors.torch import save

        synchronise(self.metrics_file)
        record = asdict(state) | {"metrics_bytes": self.metrics_file.stat().st_size}
        metadata = {"state": json.dumps({"format_version": CHECKPOINT_VERSION, **record})}
        content, score = save(tensors, metadata), state.validation_micro_f1
        best = self.state(self.best_file).validation_micro_f1 if self.best_file.exists() else None
        is_best = score is not None and (best is None or score > best)
        # The best goes first: after a crash between the two, the step is simply done again.
        for file in [self.best_file] * is_best + [self.checkpoint_file]:
            # Results go just before the switch, so that no crash leaves them beside new weights.
            with atomic(file, before_switch=self.forget_results) as partial:
                partial.write_bytes(content)
        if not self.manifest().get("checkpointed"):
            self.amend_manifest(checkpointed=True)

    @property
    def weights_file(self) -> Path:
        """What embeddings come from: the best checkpoint if training validated, else the last."""
        return self.best_file if self.best_file.exists() else self.checkpoint_file

    def scores(self) -> dict[str, Any]:
        if not self.scores_file.exists():
            return {}
        scores = _json_object(self.scores_file.read_bytes())
        if not {"step", "settings", "geometry"} <= scores.keys():
            say(f"{self.scores_file} is damaged and is ignored. `evaluate` writes it again.")
            return {}
        # Scores of format 1 do not name their graph, which could only be the one trained on.
        return scores | {"fingerprint": scores.get("fingerprint", self.manifest()["fingerprint"])}

    @contextmanager
    def _checkpoint(self, file: Path, framework: str) -> Iterator[Any]:
        if not is_there(file):
            if self.manifest().get("checkpointed", True):
                raise SignaError(f"{file} is missing. Restore it, or train again with --overwrite.")
            raise SignaError(f"{self.path} has no checkpoint yet. Continue it with train --resume.")
        try:
            with safe_open(file, framework) as checkpoint:
                yield checkpoint
        except SafetensorError as error:
            raise SignaError(
                f"{file} is damaged ({error}). Restore a copy, or train again with --overwrite."
            ) from error

    def state(self, file: Path | None = None) -> TrainingState:
        file = file or self.checkpoint_file
        with self._checkpoint(file, "numpy") as checkpoint:
            text = (checkpoint.metadata() or {}).get("state", "")
        return TrainingState(**parse_versioned(text, file, CHECKPOINT_VERSION))

    def tensors(self, prefix: str = "", file: Path | None = None) -> dict[str, "Tensor"]:
        """The checkpoint's tensors whose names start with `prefix`, named without it."""
        self.state(file := file or self.checkpoint_file)
        with self._checkpoint(file, "pt") as checkpoint:
            names = [name for name in checkpoint.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name.removeprefix(prefix): checkpoint.get_tensor(name) for name in names}

    def describe(self) -> dict[str, Any]:
        state = self.state() if self.checkpoint_file.exists() else TrainingState()
        manifest = self.manifest()
        return {
            "kind": "run",
            "path": str(self.path),
            **{key: manifest[key] for key in ("graph", "fingerprint")},
            **{key: getattr(state, key) for key in ("step", "finished", "seconds", "loss")},
            "embeddings": str(self.embeddings_file) if self.embeddings_file.exists() else None,
            "scores": self.scores() or None,
            "config": self.config.model_dump(mode="json"),
        }


def _json_object(text: bytes) -> dict[str, Any]:
    """Empty if `text` is not a whole JSON object."""
    try:
        content = json.loads(text)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _delete(files: Iterable[Path], folder: Path) -> None:
    """Delete `files`, and `folder` if that leaves it empty."""
    for file in files:
        file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
