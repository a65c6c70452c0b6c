"""Scoring a run: its embeddings beside those of the same encoder before training."""

from typing import Any

from signa_scale.config import Config
from signa_scale.errors import SignaError
from signa_scale.evaluation.probe import Probe
from signa_scale.files import map_array, scratch_folder, write_json
from signa_scale.graph import Graph
from signa_scale.inference import Embedder, load_encoder
from signa_scale.run import Run
from signa_scale.runtime import Runtime, memory_advice


def score_run(run: Run, graph: Graph, config: Config) -> dict[str, Any]:
    if graph.labels is None:
        raise SignaError(f"{graph.path} has no labels, so there is nothing to probe.")
    runtime = Runtime.start(config.train.device)
    num_splits = min(config.probe.splits, graph.manifest.num_splits or config.probe.splits)
    if config.train.inductive:
        # Training saw the first split's training nodes, which other splits would test on.
        num_splits = 1
    with runtime.leading(run.lock()), runtime.leading(scratch_folder(run.scratch)) as scratch:
        if not runtime.lead(run.embeddings_file.exists):
            Embedder(load_encoder(run), graph, config, runtime).write(run.embeddings_file)
        untrained = scratch / "untrained.npy"
        encoder = load_encoder(run, trained=False)
        Embedder(encoder, graph, config, runtime).write(untrained, labelled_only=True)

        def probe_both() -> dict[str, Any]:
            scores: dict[str, Any] = {"step": run.state().step, "inductive": config.train.inductive}
            for name, file in (("probe", run.embeddings_file), ("untrained", untrained)):
                probe = Probe(map_array(file), graph, runtime, scratch)
                scores[name] = probe.scores(num_splits, f"Probing {file.stem}")
            write_json(run.scores_file, scores)
            return scores

        with memory_advice("The probe's memory grows with the square of model.dim: lower it."):
            return runtime.lead(probe_both)
