"""Writing a run's embeddings where the user asks: in the run, or as a matrix or a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from signa_scale.config import Config, Settings
from signa_scale.disk.npy import map_array
from signa_scale.disk.paths import PathLike, hidden_sibling
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.inference.new_graphs import graph_to_embed, input_files, is_new_graph
from signa_scale.inference.pipeline import Pipeline
from signa_scale.inference.run_embeddings import RunEmbeddings
from signa_scale.inference.trained import open_trained, own_graph
from signa_scale.runtime.process import Runtime
from signa_scale.store.embeddings import Embeddings
from signa_scale.store.exporting import EMBEDDING_SUFFIXES, export_embeddings, ids_beside
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import new_output
from signa_scale.store.run import Run


def write_embeddings(
    path: PathLike, graph: Any, out: PathLike | None, settings: Settings | None, overwrite: bool
) -> Embeddings:
    run, config = open_trained(path, settings)
    runtime = Runtime.start(config.train.device)
    own_file = run.blended_file if config.embed.blend else run.embeddings_file
    other_file = run.embeddings_file if config.embed.blend else run.blended_file
    if out is not None and Path(out).resolve() == other_file.resolve():
        raise SignaError(
            f"{out} is for embed.blend={str(not config.embed.blend).lower()}. Name another file."
        )
    if out is None or Path(out).resolve() == own_file.resolve():
        if is_new_graph(run, graph):
            raise SignaError(f"{own_file} is for the run's own graph. Name another file with -o.")
        store = own_graph(run, graph)
        return Embeddings(_embed_in_run(run, store, config, runtime, overwrite), store)

    out, inputs = Path(out), input_files(graph)

    def write(folder: Path) -> None:
        """The store may be in `folder`, so its maps must not outlive this call."""
        store = Graph.open(runtime.lead(lambda: graph_to_embed(run, graph, folder).path))
        export = _Export(run, store, config, runtime, folder)
        if out.suffix.lower() == ".npy":
            with runtime.leading(ids_beside(out, store, overwrite, inputs)):
                export.matrix(out)
        else:
            export.table(out)

    with (
        runtime.leading(new_output(out, EMBEDDING_SUFFIXES, overwrite, inputs)),
        runtime.leading(scratch_folder(hidden_sibling(out, "work"))) as folder,
    ):
        write(folder)
    return Embeddings(out)


def _embed_in_run(
    run: Run, graph: Graph, config: Config, runtime: Runtime, overwrite: bool
) -> Path:
    embeddings = RunEmbeddings(run, graph, config, runtime, run.scratch)
    blended = config.embed.blend
    if not overwrite and embeddings.is_kept(blended):
        return embeddings.file(blended)
    with runtime.leading(run.lock()), runtime.leading(scratch_folder(run.scratch)):
        return embeddings.keep(blended, overwrite)


@dataclass(frozen=True)
class _Export:
    """Writes embeddings outside the run, which it only reads."""

    run: Run
    graph: Graph
    config: Config
    runtime: Runtime
    scratch: Path

    def matrix(self, out: Path) -> None:
        pipeline = Pipeline(self.run, self.graph, self.config, self.runtime, self.scratch)
        pipeline.write_as_asked(out)

    def table(self, out: Path) -> None:
        if self.run.trained_on(self.graph):
            own = RunEmbeddings(self.run, self.graph, self.config, self.runtime, self.scratch)
            file = own.file(self.config.embed.blend)
        else:
            self.matrix(file := self.scratch / "embeddings.npy")
        self.runtime.lead(lambda: export_embeddings(map_array(file), self.graph, out))
