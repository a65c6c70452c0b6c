"""What every measurement on a card needs: graphs, settings, scores and a fair race."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import signa_scale as signa
from benchmarks.common import side_by_side, training_step
from signa_scale.config import load_config
from signa_scale.evaluation.probe import Probe
from signa_scale.runtime.process import Runtime

# Nodes, edges and features. PPI's are those of one of its graphs.
STAND_INS = {
    "photo": (7_650, 119_000, 745),
    "flickr": (89_250, 450_000, 500),
    "ppi": (2_245, 31_000, 50),
    "large": (10_000_000, 50_000_000, 128),
}
TINY_GRAPH = (300, 1500, 12)
TINY_SETTINGS = {
    "model.dim": 16,
    "model.projector_hidden": 8,
    "train.batch_size": 64,
    "train.steps": 4,
    "sampler.negatives": 128,
}


@dataclass(frozen=True)
class Bench:
    runtime: Runtime
    folder: Path
    is_tiny: bool

    def graph(self, name: str) -> signa.Graph:
        raw = os.environ.get("SIGNA_RAW")
        if raw and Path(raw, name).is_dir() and not self.is_tiny:
            return signa.import_graph(dataset=name)
        nodes, edges, features = TINY_GRAPH if self.is_tiny else STAND_INS[name]
        return signa.generate(self.folder / name, nodes=nodes, edges=edges, features=features)

    def config(self, preset: str, changes: dict[str, Any] | None = None) -> signa.Config:
        on_card = {"train.device": str(self.runtime.device), "train.accelerate": "cuda_graphs"}
        config = load_config(preset).updated(on_card | (changes or {}))
        return config.updated(TINY_SETTINGS) if self.is_tiny else config

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def train(self, graph: signa.Graph, config: signa.Config) -> signa.Run:
        return signa.train(graph, self.new_folder(), config)

    def micro_f1(self, graph: signa.Graph, embeddings: Any, splits: int = 20) -> float | None:
        """The probe's test score. A generated stand-in gets none, as it would mean nothing."""
        probe = Probe(np.asarray(embeddings), graph, self.runtime, self.new_folder())
        score = probe.scores(splits if graph.manifest.dataset else 1)["micro_f1"]
        return score if graph.manifest.dataset else None

    def our_step(
        self, graph: signa.Graph, config: signa.Config, runtime: Runtime | None = None
    ) -> Callable[[], Any]:
        return training_step(graph, config, self.new_folder(), runtime or self.runtime)

    def race(self, steps: dict[str, Callable[[], Any]], burst: int) -> dict[str, dict[str, float]]:
        """The seconds of each contender's first burst of steps, and its median step after that."""
        burst = 2 if self.is_tiny else burst
        warm_up = side_by_side(steps, rounds=1, warm_up=0, burst=burst)
        seconds = side_by_side(steps, rounds=3, warm_up=0, burst=burst)
        return {name: {"warm_up": warm_up[name] * burst, "step": seconds[name]} for name in steps}
