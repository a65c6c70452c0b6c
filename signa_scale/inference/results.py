"""The matrices that a trained run offers for scoring and for queries."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from signa_scale.config import Config, FeaturesConfig, Settings
from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.disk.paths import PathLike
from signa_scale.inference.channels import baseline_for, sample_features
from signa_scale.inference.run_embeddings import RunEmbeddings
from signa_scale.inference.trained import (
    Workspace,
    WorkspaceOpener,
    load_encoder,
    open_trained,
    own_graph,
)
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run
from signa_scale.tensors.rows import feature_tensors, select_rows


class RawFeatures:
    """The scaled features, as dense rows."""

    def __init__(self, graph: Graph, scaler: FeatureScaler) -> None:
        self._features, self._scaler = feature_tensors(graph.features, graph.num_features), scaler
        self.shape = graph.num_nodes, graph.num_features

    def __getitem__(self, nodes: Array, /) -> Array:
        rows: Array = (
            self._scaler(select_rows(self._features, torch.from_numpy(nodes))).to_dense().numpy()
        )
        return rows


class RunResults:
    """Each matrix is computed when it is first asked for. Under torchrun every rank must ask."""

    def __init__(
        self, run: Run, graph: Graph, config: Config, runtime: Runtime, workspace: Workspace
    ) -> None:
        self.run, self.graph, self.config, self.runtime = run, graph, config, runtime
        self.scratch, self.is_locked = workspace
        self._embeddings = RunEmbeddings(run, graph, config, runtime, self.scratch)

    def embeddings(self, blended: bool = False) -> Array:
        return map_array(self._embeddings.file(blended, may_keep=self.is_locked))

    def query_embeddings(self) -> Array:
        """Blended if `embed.blend` says so."""
        return map_array(self._embeddings.file_for_query())

    def untrained_embeddings(self) -> Array:
        """What the initial weights give, for the labelled nodes only."""
        file = self.scratch / "untrained.npy"
        self._embeddings.pipeline.write(file, trained=False, labelled_only=True)
        return map_array(file)

    def baseline_embeddings(self) -> Array:
        """What can be had without training, for the labelled nodes only."""
        file = self.scratch / "baseline.npy"
        self._embeddings.pipeline.mix(baseline_for(self.graph), file, labelled_only=True)
        return map_array(file)

    def raw_features(self) -> RawFeatures:
        if self.config.features.input != "spectrum":
            return RawFeatures(self.graph, load_encoder(self.run).scaler)
        scaler = FeatureScaler(self.graph.num_features, FeaturesConfig())
        scaler.fit(lambda: [sample_features(self.graph)])
        return RawFeatures(self.graph, scaler)


@contextmanager
def open_results(
    path: PathLike,
    moved_graph: Graph | PathLike | None,
    settings: Settings | None,
    open_workspace: WorkspaceOpener,
) -> Iterator[RunResults]:
    """No matrix may outlive this context: NFS cannot remove a scratch file that is still mapped."""
    run, config = open_trained(path, settings)
    graph, runtime = own_graph(run, moved_graph), Runtime.start(config.train.device)
    with runtime.leading(open_workspace(run)) as workspace:
        yield RunResults(run, graph, config, runtime, workspace)
