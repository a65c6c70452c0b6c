"""Making a new graph ready for an encoder that was trained on another."""

import os
import re
from pathlib import Path
from typing import Any

from signa_scale.errors import SignaError
from signa_scale.importing.alignment import aligned, needs_aligning
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.folders import ROLE_WORDS
from signa_scale.importing.importer import import_inputs
from signa_scale.importing.inputs import Inputs
from signa_scale.importing.opening import is_stored, open_graph
from signa_scale.importing.options import TableOptions
from signa_scale.nn.encoder import encoder_class
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run


def is_new_graph(run: Run, graph: Any) -> bool:
    return graph is not None and not (is_stored(graph) and run.trained_on(open_graph(graph)))


def input_files(graph: Any) -> list[Path]:
    """The files that importing `graph` would read."""
    if not isinstance(graph, str | os.PathLike) or is_stored(graph):
        return []
    if not Path(graph).is_dir():
        return [Path(graph)]
    # An earlier output may lie in the folder too. An input's name says what it is.
    words = {*ROLE_WORDS, "id"}
    files = filter(Path.is_file, Path(graph).iterdir())
    tables = [file for file in files if words & set(re.findall("[a-z]+", file.name.lower()))]
    ogb_files = [*Path(graph).glob("raw/*"), *Path(graph).glob("split/*/*")]
    return tables + ogb_files


def check_new_graph(run: Run, graph: Graph) -> None:
    if run.schema.structural and run.config.features.input != "spectrum":
        raise SignaError(
            f"{run.path} was trained on structural features, which describe its own graph "
            "only. Train it again, and it will place new nodes by their edges."
        )
    if encoder_class(run.config.model).uses_edges and graph.num_edges == 0:
        raise SignaError(
            f"{run.path} has an encoder that needs the new graph's edges too. "
            "A model trained with model.encoder=mlp needs none."
        )
    if (column := run.schema.weight_column) and graph.num_edges and not graph.manifest.weighted:
        raise SignaError(
            f"{run.path} was trained with edges weighted by {column}, and {graph.path} has no "
            "weights. Import it with --like RUN."
        )


def graph_to_embed(run: Run, graph: Any, folder: Path) -> Graph:
    """A store whose features are, column for column, those that the run was trained on."""
    if graph is None:
        return run.graph()
    store = open_graph(graph) if is_stored(graph) else None
    if store and run.trained_on(store):
        return store
    store = store or import_inputs(Inputs(graph), folder / "imported", TableOptions(), run.schema)
    check_new_graph(run, store)
    if run.schema.structural:
        return store
    if needs_aligning(store, run.schema, run.manifest()["num_features"]):
        return build(aligned(store, run.schema), folder / "aligned", StoreOptions())
    return store
