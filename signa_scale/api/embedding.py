"""The verb that applies a trained encoder, to its own graph or to a new one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signa_scale.api.graphs import import_graph, is_stored, open_graph
from signa_scale.api.runs import Settings, open_trained, own_graph
from signa_scale.config import Config
from signa_scale.disk.npy import map_array
from signa_scale.disk.paths import PathLike, hidden_sibling
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.inputs import ROLE_WORDS
from signa_scale.store.embeddings import Embeddings
from signa_scale.store.graph import Graph
from signa_scale.store.ownership import new_output
from signa_scale.store.run import Run

if TYPE_CHECKING:
    from signa_scale.runtime.process import Runtime


def embed(
    run: PathLike,
    graph: Any = None,
    out: PathLike | None = None,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Embeddings:
    """Embed the run's graph, or a new `graph`, into a `.npy`, `.parquet` or `.csv` file.

    `graph` is a store, or anything `import_graph` reads whole. By default the result is
    `embeddings.npy` in the run (`embeddings-blended.npy` with `embed.blend`), which is reused while
    it is up to date.
    """
    from signa_scale.runtime.process import Runtime

    run, config = open_trained(run, settings)
    runtime = Runtime.start(config.train.device)
    own_file = run.blended_file if config.embed.blend else run.embeddings_file
    other_file = run.embeddings_file if config.embed.blend else run.blended_file
    if out is not None and Path(out).resolve() == other_file.resolve():
        raise SignaError(
            f"{out} is for embed.blend={str(not config.embed.blend).lower()}. Name another file."
        )
    if out is None or Path(out).resolve() == own_file.resolve():
        if graph is not None and not (is_stored(graph) and run.trained_on(open_graph(graph))):
            raise SignaError(f"{own_file} is for the run's own graph. Name another file with -o.")
        return Embeddings(_embed_in_run(run, own_graph(run, graph), config, runtime, overwrite))

    from signa_scale.store.exporting import TABLE_SUFFIXES, ids_beside

    out, inputs = Path(out), _input_files(graph)

    def write(folder: Path) -> None:
        """The store may be in `folder`, so its maps must not outlive this call."""
        store = Graph.open(runtime.lead(lambda: _graph_to_embed(run, graph, folder).path))
        export = _Export(run, store, config, runtime, folder)
        if out.suffix.lower() == ".npy":
            with runtime.leading(ids_beside(out, store, overwrite, inputs)):
                export.matrix(out)
        else:
            export.table(out)

    with (
        runtime.leading(new_output(out, (".npy", *TABLE_SUFFIXES), overwrite, inputs)),
        runtime.leading(scratch_folder(hidden_sibling(out, "work"))) as folder,
    ):
        write(folder)
    return Embeddings(out)


def _embed_in_run(
    run: Run, graph: Graph, config: Config, runtime: "Runtime", overwrite: bool
) -> Path:
    from signa_scale.inference.run_embeddings import RunEmbeddings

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
    runtime: "Runtime"
    scratch: Path

    def matrix(self, out: Path) -> None:
        from signa_scale.inference.blending import blend
        from signa_scale.inference.embedder import Embedder, load_encoder

        plain = self.scratch / "plain.npy" if self.config.embed.blend else out
        Embedder(load_encoder(self.run), self.graph, self.config, self.runtime).write(plain)
        if self.config.embed.blend:
            blend(plain, out, self.graph, self.config.embed, self.runtime)

    def table(self, out: Path) -> None:
        from signa_scale.inference.run_embeddings import RunEmbeddings
        from signa_scale.store.exporting import export_embeddings

        if self.run.trained_on(self.graph):
            own = RunEmbeddings(self.run, self.graph, self.config, self.runtime, self.scratch)
            file = own.file(self.config.embed.blend)
        else:
            self.matrix(file := self.scratch / "embeddings.npy")
        self.runtime.lead(lambda: export_embeddings(map_array(file), self.graph, out))


def _input_files(graph: Any) -> list[Path]:
    """The files that importing `graph` would read."""
    if not isinstance(graph, str | os.PathLike) or is_stored(graph):
        return []
    if not Path(graph).is_dir():
        return [Path(graph)]
    # An earlier output may lie in the folder too. An input's name says what it is.
    words = {*ROLE_WORDS, "id"}
    files = filter(Path.is_file, Path(graph).iterdir())
    tables = [file for file in files if words & set(re.findall("[a-z]+", file.stem.lower()))]
    ogb_files = [*Path(graph).glob("raw/*"), *Path(graph).glob("split/*/*")]
    return tables + ogb_files


def _graph_to_embed(run: Run, graph: Any, folder: Path) -> Graph:
    """A store whose features are, column for column, those that the run was trained on."""
    from signa_scale.importing.alignment import aligned, needs_aligning

    if graph is None:
        return run.graph()
    store = open_graph(graph) if is_stored(graph) else None
    if store and run.trained_on(store):
        return store
    if run.schema.structural:
        raise SignaError(
            f"{run.path} was trained on structural features, which describe its own graph only. "
            "Train on the new graph instead."
        )
    store = store or import_graph(graph, folder / "imported", like=run)
    if run.config.model.encoder == "gconv" and store.num_edges == 0:
        raise SignaError(
            f"{run.path} is a GConv model, which needs the new graph's edges too. "
            "A model trained with model.encoder=mlp needs none."
        )
    if needs_aligning(store, run.schema, run.manifest()["num_features"]):
        return build(aligned(store, run.schema), folder / "aligned", StoreOptions())
    return store
