"""Opening a graph store that is named by a path or as a data set."""

from pathlib import Path
from typing import Any

from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError, suggestion
from signa_scale.importing.catalog import DATASETS
from signa_scale.importing.named import cached_dataset
from signa_scale.store.graph import MANIFEST, Graph


def is_stored(graph: Any) -> bool:
    """Whether `graph` is a store or a data set's name, rather than something to import."""
    if not isinstance(graph, str | Path):
        return isinstance(graph, Graph)
    return str(graph) in DATASETS or (Path(graph) / MANIFEST).exists() or not Path(graph).exists()


def open_graph(graph: Graph | PathLike) -> Graph:
    if isinstance(graph, Graph):
        graph.verified_digests()
        return graph
    if str(graph) in DATASETS and not (Path(graph) / MANIFEST).exists():
        return cached_dataset(str(graph))
    if not Path(graph).exists():
        hint = suggestion(str(graph), DATASETS)
        raise SignaError(f"{graph} is neither a folder nor a named data set. {hint}")
    return Graph.open(graph)
