"""Scoring a run: its embeddings beside the untrained encoder's and beside the raw features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from signa_scale.config import Config
from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.disk.records import write_json
from signa_scale.disk.scratch import scratch
from signa_scale.errors import SignaError
from signa_scale.evaluation.clustering import clustering_scores
from signa_scale.evaluation.probe import Probe
from signa_scale.evaluation.samples import geometry
from signa_scale.evaluation.splits import Rows, Split
from signa_scale.inference.embedder import Embedder, load_encoder
from signa_scale.inference.run_embeddings import RunEmbeddings
from signa_scale.nn.encoder import Encoder
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.progress import say
from signa_scale.runtime.process import Runtime, memory_advice
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run
from signa_scale.tensors.rows import feature_tensors, select_rows

# Beyond this many labelled feature values, the raw-feature baseline runs only when asked for.
MAX_DEFAULT_RAW_VALUES = 120_000_000
MAX_DEFAULT_CLUSTERS = 500


class RawFeatures:
    """The features as the encoder's first layer sees them, as dense rows."""

    def __init__(self, graph: Graph, scaler: FeatureScaler) -> None:
        self._features, self._scaler = feature_tensors(graph.features, graph.num_features), scaler
        self.shape = graph.num_nodes, graph.num_features

    def __getitem__(self, nodes: Array, /) -> Array:
        rows: Array = (
            self._scaler(select_rows(self._features, torch.from_numpy(nodes))).to_dense().numpy()
        )
        return rows


def validation_score(
    graph: Graph, config: Config, runtime: Runtime, folder: Path, encoder: Encoder
) -> float:
    """The probe's micro-F1 on the first split's validation nodes, in the middle of training."""
    with runtime.leading(scratch(folder / "validation.npy")) as file:
        Embedder(encoder.eval(), graph, config, runtime).write(file, labelled_only=True)
        encoder.train()
        split = Split(graph, 0, config.probe.split == "random")
        return runtime.lead(
            lambda: Probe(map_array(file), graph, runtime, folder).validation_score(split)
        )


def saved_scores(run: Run, graph: Graph, config: Config) -> dict[str, Any]:
    """The run's scores, if they were measured with these labels and settings."""
    scores = run.scores()
    is_current = scores.get("settings") == _settings(config)
    return scores if is_current and graph.is_version(scores["fingerprint"]) else {}


def _settings(config: Config) -> dict[str, Any]:
    """The settings that a score depends on. The embeddings' type is named only if it is narrow."""
    dtype = config.embed.dtype
    return config.scoring_settings() | ({} if dtype == "fp32" else {"embed.dtype": dtype})


class Scorer:
    """It writes in the run only if the caller holds the run's lock, and otherwise in `scratch`."""

    def __init__(
        self,
        run: Run,
        graph: Graph,
        config: Config,
        runtime: Runtime,
        scratch: Path,
        is_locked: bool,
    ) -> None:
        self.run, self.graph, self._config, self._runtime = run, graph, config, runtime
        self._scratch, self._is_locked = scratch, is_locked
        self._embeddings = RunEmbeddings(run, graph, config, runtime, scratch)

    def embeddings(self, blended: bool) -> Array:
        return map_array(self._embeddings.file(blended, may_keep=self._is_locked))

    def query_embeddings(self) -> Array:
        """Blended if `embed.blend` says so."""
        return map_array(self._embeddings.file_for_query())

    def raw_features(self) -> RawFeatures:
        return RawFeatures(self.graph, load_encoder(self.run).scaler)

    def probe(self, matrix: Rows) -> Probe:
        return Probe(matrix, self.graph, self._runtime, self._scratch)

    def require_labels(self, purpose: str) -> None:
        if self.graph.labels is None:
            raise SignaError(
                f"{self.graph.path} has no labels to {purpose}. Import it with --label."
            )

    def _default_tasks(self) -> list[str]:
        manifest = self.graph.manifest
        applies = {
            "probe": True,
            "blended": self._config.embed.blend,
            "raw": manifest.num_labelled * manifest.num_features <= MAX_DEFAULT_RAW_VALUES,
            "clustering": not manifest.multilabel and manifest.num_classes <= MAX_DEFAULT_CLUSTERS,
        }
        return [task for task, fits in applies.items() if fits and manifest.num_labelled >= 3]

    def score(self, tasks: Sequence[str] = (), reuse: bool = False) -> dict[str, Any]:
        """The scores of `tasks`, beside any saved ones of the same checkpoint and settings."""
        if tasks:
            self.require_labels("score against")
        if "clustering" in tasks and self.graph.manifest.multilabel:
            raise SignaError(
                "Clustering is scored against one label a node, and this graph has several."
            )
        saved = self._runtime.lead(lambda: saved_scores(self.run, self.graph, self._config))
        weights = self.run.weights_file
        step = self.run.state(weights).step
        tasks = [task for task in tasks or self._default_tasks() if not (reuse and task in saved)]
        embeddings, untrained = self.embeddings(blended=False), self._scratch / "untrained.npy"
        blended = self.embeddings(blended=True) if "blended" in tasks else None
        if "probe" in tasks:
            encoder = load_encoder(self.run, trained=False)
            Embedder(encoder, self.graph, self._config, self._runtime).write(
                untrained, labelled_only=True
            )

        def measure() -> dict[str, Any]:
            results = {"geometry": geometry(embeddings, self.graph)}
            if "probe" in tasks:
                results["probe"] = self._probe_scores(embeddings, "embeddings")
                results["untrained"] = self._probe_scores(map_array(untrained), "untrained")
            if blended is not None:
                results["blended"] = self._probe_scores(blended, "blended embeddings")
            if "raw" in tasks:
                results["raw"] = self._probe_scores(self.raw_features(), "raw features")
            if "clustering" in tasks:
                results["clustering"] = clustering_scores(
                    embeddings, self.graph, self._runtime.device
                )
            origin = {"checkpoint": {"file": weights.name, "step": step}}
            scores = saved | {
                "step": step,
                "inductive": self._config.train.inductive,
                "settings": _settings(self._config),
                "fingerprint": self.graph.manifest.fingerprint,
            }
            scores |= {name: result | origin for name, result in results.items()}
            if self._is_locked:
                write_json(self.run.scores_file, scores)
            else:
                say(f"The scores are not saved, because {self.run.path} cannot be written.")
            return scores

        with memory_advice("The probe's memory grows with the square of model.dim: lower it."):
            return self._runtime.lead(measure)

    def _probe_scores(self, matrix: Rows, title: str) -> dict[str, Any]:
        probe, train = self._config.probe, self._config.train
        is_random = probe.split == "random"
        stored = 0 if is_random else self.graph.manifest.num_splits
        # Where training saw a part of the first split, other splits would test on those nodes.
        count = (
            1
            if train.inductive or train.validate_every
            else min(probe.splits, stored or probe.splits)
        )
        return self.probe(matrix).scores(count, f"Probing {title}", is_random)
