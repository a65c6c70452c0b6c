"""Scoring the encoder in the middle of training."""

from pathlib import Path

from signa_scale.config import Config
from signa_scale.disk.npy import map_array
from signa_scale.disk.scratch import scratch
from signa_scale.evaluation.probe import Probe
from signa_scale.evaluation.splits import Split
from signa_scale.inference.embedder import Embedder
from signa_scale.nn.encoder import Encoder
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph


def validation_score(
    graph: Graph, config: Config, runtime: Runtime, folder: Path, encoder: Encoder
) -> float:
    """The probe's micro-F1 on the first split's validation nodes, in the middle of training."""
    with runtime.leading(scratch(folder / "validation.npy")) as file:
        Embedder(encoder.eval(), graph, config, runtime).write(
            file, labelled_only=True, is_scratch=True
        )
        encoder.train()
        split = Split(graph, 0, config.probe.split == "random")
        return runtime.lead(
            lambda: Probe(map_array(file), graph, runtime, folder).validation_score(split)
        )
