"""A run: the folder with one training's settings, checkpoint, log, embeddings and scores."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from signa_scale.config import Config, load_config
from signa_scale.errors import SignaError
from signa_scale.files import (
    PathLike,
    atomic,
    locked,
    parse_versioned,
    remove,
    synchronise,
    write_json,
)
from signa_scale.graph import MANIFEST, Graph
from signa_scale.schema import SCHEMA, Schema

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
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
        self.manifest_file = self.path / "run.json"
        self.config_file = self.path / "config.yaml"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.metrics_file = self.path / "metrics.jsonl"
        self.embeddings_file = self.path / "embeddings.npy"
        self.blended_file = self.path / "embeddings-blended.npy"
        self.scores_file = self.path / "scores.json"
        self.best_file = self.path / "best.safetensors"
        self.report_folder = self.path / "report"
        self.tensorboard_folder = self.path / "tensorboard"
        self.scratch = self.path / ".scratch"
        self._results = (
            self.report_folder,
            self.scores_file,
            self.blended_file,
            self.embeddings_file,
        )

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        run = cls(path)
        if not run.manifest_file.is_file():
            raise SignaError(f"{run.path} is not a run. Make one with `signa-scale train`.")
        run.manifest()
        return run

    def __repr__(self) -> str:
        return f"Run({self.path})"

    def __fspath__(self) -> str:
        return str(self.path)

    def lock(self) -> AbstractContextManager[None]:
        busy = f"Another job is using {self.path}. Wait for it to end, or choose another folder."
        return locked(self.path / ".lock", busy)

    def check_shared(self) -> None:
        """Called on every rank while the first holds the lock."""
        if not (self.path / ".lock").exists():
            raise SignaError(f"{self.path} must be on a file system that every machine shares.")

    def will_resume(self, resume: bool, overwrite: bool) -> bool:
        """Whether training continues a checkpoint. Refuses to replace anything unasked."""
        if self.path.exists() and not self.path.is_dir():
            raise SignaError(f"{self.path} is a file. A run is a folder: choose another path.")
        if not self.manifest_file.exists():
            outputs = (
                self.config_file,
                self.checkpoint_file,
                self.metrics_file,
                self.path / SCHEMA,
            )
            for file in (*outputs, *self._results, self.best_file, self.tensorboard_folder):
                if file.exists():
                    raise SignaError(
                        f"{self.path} is not a run, and training would replace its {file.name}. "
                        "Choose another folder."
                    )
            return False
        if not self.checkpoint_file.exists() or overwrite:
            return False
        if not resume:
            raise SignaError(
                f"{self.path} already holds a run. Pass --resume to continue it, or --overwrite "
                "to replace it."
            )
        self.manifest()
        return True

    def manifest(self) -> dict[str, Any]:
        return parse_versioned(self.manifest_file.read_bytes(), self.manifest_file, FORMAT_VERSION)

    @property
    def config(self) -> Config:
        return load_config(self.config_file)

    @property
    def schema(self) -> Schema:
        """The columns and categories that the model was trained on."""
        return Schema.read(self.path)

    def begin(self, graph: Graph, config: Config, state: TrainingState) -> None:
        """Record what is being trained, and drop whatever came after `state`."""
        if state.step == 0:
            self.forget_results()
            for path in (self.checkpoint_file, self.best_file, self.tensorboard_folder):
                remove(path)
        store = graph.path.resolve()
        manifest = {
            "format_version": FORMAT_VERSION,
            "graph": str(store),
            "graph_from_run": os.path.relpath(store, self.path.resolve()),
            "fingerprint": graph.manifest.fingerprint,
            "num_features": graph.num_features,
        }
        write_json(self.manifest_file, manifest)
        graph.schema.write(self.path)
        with atomic(self.config_file) as partial:
            partial.write_text(config.to_yaml())
        with self.metrics_file.open("ab") as log:
            log.truncate(min(state.metrics_bytes, log.tell()))

    def trained_on(self, graph: Graph) -> bool:
        return bool(graph.manifest.fingerprint == self.manifest()["fingerprint"])

    def graph(self) -> Graph:
        """The graph trained on: where it was, or where it is if it moved with the run."""
        manifest = self.manifest()
        for path in (Path(manifest["graph"]), self.path / manifest["graph_from_run"]):
            if (path / MANIFEST).is_file() and self.trained_on(graph := Graph.open(path)):
                return graph
        raise SignaError(
            f"The graph that {self.path} was trained on is gone from {manifest['graph']}, or has "
            "changed. Say where it is now with --graph."
        )

    def forget_results(self) -> None:
        for file in self._results:
            remove(file)

    def log(self, records: Iterable[Mapping[str, float]]) -> None:
        with self.metrics_file.open("a") as log:
            log.writelines(json.dumps(record) + "\n" for record in records)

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
            with atomic(file) as partial:
                partial.write_bytes(content)
                # Before the switch, so that no crash leaves old results beside new weights.
                self.forget_results()

    @property
    def weights_file(self) -> Path:
        """What embeddings come from: the best checkpoint if training validated, else the last."""
        return self.best_file if self.best_file.exists() else self.checkpoint_file

    def scores(self) -> dict[str, Any]:
        return json.loads(self.scores_file.read_bytes()) if self.scores_file.exists() else {}

    @contextmanager
    def _checkpoint(self, file: Path, framework: str) -> Iterator[Any]:
        if not file.exists():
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
