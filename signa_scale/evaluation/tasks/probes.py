"""The linear probe on the embeddings, and on what they are compared with."""

from typing import Any

from signa_scale.disk.chunks import Array
from signa_scale.evaluation.probe import Probe
from signa_scale.evaluation.splits import Rows, Split
from signa_scale.evaluation.tasks import LabelledTask, Results, Sections

# Beyond this many labelled feature values, the raw features are probed only when asked for.
MAX_DEFAULT_RAW_VALUES = 120_000_000
PAPER_SPLITS = 20
# With this many labels, one split's score is within about 0.1 points of the mean of many.
ONE_SPLIT_LABELS = 100_000


class EncoderProbe(LabelledTask):
    def prepare(self) -> None:
        self._untrained = self.results.untrained_embeddings()

    def score(self, embeddings: Array) -> Sections:
        return {
            "probe": probe_scores(self.results, embeddings, "embeddings"),
            "untrained": probe_scores(self.results, self._untrained, "untrained"),
        }


class BlendProbe(LabelledTask):
    def is_default(self) -> bool:
        return super().is_default() and self.results.config.embed.blend

    def prepare(self) -> None:
        self._blended = self.results.embeddings(blended=True)

    def score(self, embeddings: Array) -> Sections:
        return {"blended": probe_scores(self.results, self._blended, "blended embeddings")}


class RawFeatureProbe(LabelledTask):
    def is_default(self) -> bool:
        num_values = self.graph.manifest.num_labelled * self.graph.num_features
        return super().is_default() and num_values <= MAX_DEFAULT_RAW_VALUES

    def score(self, embeddings: Array) -> Sections:
        return {"raw": probe_scores(self.results, self.results.raw_features(), "raw features")}


def splits_to_score(results: Results) -> list[Split]:
    settings, train = results.config.probe, results.config.train
    is_random, num_stored = settings.split == "random", results.graph.manifest.num_splits
    is_large = results.graph.manifest.num_labelled >= ONE_SPLIT_LABELS
    num_splits = settings.splits or (1 if is_large else PAPER_SPLITS)
    if train.inductive or train.validate_every:
        # Training saw a part of the first split, and other splits would test on those nodes.
        num_splits = 1
    elif num_stored and not is_random:
        num_splits = min(num_splits, num_stored)
    return [Split(results.graph, number, is_random) for number in range(num_splits)]


def probe_scores(results: Results, matrix: Rows, title: str) -> dict[str, Any]:
    probe, splits = (
        Probe(matrix, results.graph, results.runtime, results.scratch),
        splits_to_score(results),
    )
    return probe.scores(len(splits), f"Probing {title}", splits[0].is_random)
