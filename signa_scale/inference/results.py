"""The matrices that a trained run offers for scoring and for queries."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from signa_scale.config import Config, FeaturesConfig, Settings
from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.disk.paths import PathLike
from signa_scale.inference.channels import baseline_for, sample_features
from signa_scale.inference.new_graphs import graph_to_embed, input_files, is_new_graph
from signa_scale.inference.pipeline import Pipeline
from signa_scale.inference.run_embeddings import RunEmbeddings
from signa_scale.inference.trained import (
    Workspace,
    WorkspaceOpener,
    beside_output,
    load_encoder,
    open_trained,
    outside_run,
    own_graph,
)
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.runtime.process import Runtime
from signa_scale.store.exporting import TABLE_SUFFIXES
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


class NewNodes(NamedTuple):
    graph: Graph
    embeddings: Array
    pipeline: Pipeline


class RunResults:
    """Each matrix is computed when it is first asked for. Under torchrun every rank must ask."""

    def __init__(
        self, run: Run, graph: Graph, config: Config, runtime: Runtime, workspace: Workspace
    ) -> None:
        self.run, self.graph, self.config, self.runtime = run, graph, config, runtime
        self.scratch, self.is_locked = workspace
        self.new_graph: Any = None
        self._embeddings = RunEmbeddings(run, graph, config, runtime, self.scratch)

    def embeddings(self, blended: bool = False) -> Array:
        return map_array(self._embeddings.file(blended, may_keep=self.is_locked))

    def query_embeddings(self) -> Array:
        """Blended if `embed.blend` says so."""
        return map_array(self._embeddings.file_for_query())

    def new_nodes(self) -> NewNodes | None:
        """`new_graph`, if there is one, imported and embedded as `query_embeddings` are."""
        if self.new_graph is None:
            return None
        run, runtime, folder = self.run, self.runtime, self.scratch / "new"
        runtime.lead(folder.mkdir)
        graph = Graph.open(runtime.lead(lambda: graph_to_embed(run, self.new_graph, folder).path))
        pipeline = Pipeline(run, graph, self.config, runtime, folder)
        pipeline.write_as_asked(file := folder / "embeddings.npy")
        return NewNodes(graph, map_array(file), pipeline)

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


@contextmanager
def open_query(
    path: PathLike, graph: Any, settings: Settings | None, out: Path | None, overwrite: bool
) -> Iterator[RunResults]:
    """For a query that may write the table `out`. `graph` is a new graph, or the run's own."""
    is_new = is_new_graph(Run.open(path), graph)
    workspace: WorkspaceOpener = outside_run
    if out is not None:
        workspace = beside_output(out, TABLE_SUFFIXES, overwrite, input_files(graph))
    with open_results(path, None if is_new else graph, settings, workspace) as results:
        results.new_graph = graph if is_new else None
        yield results
