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
        self.scores_file = self.path / "scores.json"
        self.scratch = self.path / ".scratch"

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
            outputs = (self.config_file, self.checkpoint_file, self.metrics_file)
            for file in (*outputs, self.embeddings_file, self.scores_file):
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

    def begin(self, graph: Graph, config: Config, state: TrainingState) -> None:
        """Record what is being trained, and drop whatever came after `state`."""
        if state.step == 0:
            self.forget_results()
            remove(self.checkpoint_file)
        store = graph.path.resolve()
        manifest = {
            "format_version": FORMAT_VERSION,
            "graph": str(store),
            "graph_from_run": os.path.relpath(store, self.path.resolve()),
            "fingerprint": graph.manifest.fingerprint,
            "num_features": graph.num_features,
        }
        write_json(self.manifest_file, manifest)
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
        for file in (self.scores_file, self.embeddings_file):
            remove(file)

    def log(self, records: Iterable[Mapping[str, float]]) -> None:
        with self.metrics_file.open("a") as log:
            log.writelines(json.dumps(record) + "\n" for record in records)

    def save_checkpoint(self, tensors: dict[str, "Tensor"], state: TrainingState) -> None:
        from safetensors.torch import save

        synchronise(self.metrics_file)
        record = asdict(state) | {"metrics_bytes": self.metrics_file.stat().st_size}
        metadata = {"state": json.dumps({"format_version": CHECKPOINT_VERSION, **record})}
        with atomic(self.checkpoint_file) as partial:
            partial.write_bytes(save(tensors, metadata))
            # Before the switch, so that no crash leaves old results beside new weights.
            self.forget_results()

    @contextmanager
    def _checkpoint(self, framework: str) -> Iterator[Any]:
        if not self.checkpoint_file.exists():
            raise SignaError(f"{self.path} has no checkpoint yet. Continue it with train --resume.")
        try:
            with safe_open(self.checkpoint_file, framework) as checkpoint:
                yield checkpoint
        except SafetensorError as error:
            raise SignaError(
                f"{self.checkpoint_file} is damaged ({error}). Restore a copy, or train again "
                "with --overwrite."
            ) from error

    def state(self) -> TrainingState:
        with self._checkpoint("numpy") as checkpoint:
            text = (checkpoint.metadata() or {}).get("state", "")
        return TrainingState(**parse_versioned(text, self.checkpoint_file, CHECKPOINT_VERSION))

    def tensors(self, prefix: str = "") -> dict[str, "Tensor"]:
        """The checkpoint's tensors whose names start with `prefix`, named without it."""
        self.state()
        with self._checkpoint("pt") as checkpoint:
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
            "scores": json.loads(self.scores_file.read_bytes())
            if self.scores_file.exists()
            else None,
            "config": self.config.model_dump(mode="json"),
        }
