"""The verbs that make and describe graph stores."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError, suggestion
from signa_scale.importing.accepted import check_path, wrong_type
from signa_scale.importing.builder import StoreOptions, import_store
from signa_scale.importing.importer import import_inputs
from signa_scale.importing.inputs import Inputs
from signa_scale.importing.named import cached_dataset, import_dataset
from signa_scale.importing.opening import open_graph
from signa_scale.importing.options import TableOptions
from signa_scale.importing.synthetic import PlantedGraph
from signa_scale.progress import say
from signa_scale.store.graph import Graph
from signa_scale.store.homophily import homophily
from signa_scale.store.run import Run


def import_graph(
    graph: Any = None,
    out: PathLike | None = None,
    *,
    dataset: str | None = None,
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    labels: Any = None,
    holdout: Any = None,
    like: PathLike | None = None,
    feature_dtype: str = "fp32",
    overwrite: bool = False,
    **options: Any,
) -> Graph:
    """Make the graph store `out` from a whole `graph`, a named `dataset`, or parts.

    `graph` is a file, a folder, a networkx graph, a PyG `Data` or a list of them, or the edges
    alone. Each part is a file, a data frame or an array; `edges` and `features` may also be SciPy
    matrices. `holdout` is a share of the edges to keep out of training, or a table of such edges.
    `like` is a run whose columns and categories to use. `options` are the fields of
    `TableOptions`, such as `label="category"`.
    """
    for name, path in (("out", out), ("like", like)):
        if path is not None:
            check_path(name, path)
    for name, text in (
        ("dataset", "" if dataset is None else dataset),
        ("feature_dtype", feature_dtype),
    ):
        if not isinstance(text, str):
            raise wrong_type(name, "text", text)
    inputs = Inputs(graph, edges, nodes, features, labels, holdout)
    if unknown := set(options) - set(TableOptions.__dataclass_fields__):
        hint = suggestion(min(unknown), TableOptions.__dataclass_fields__)
        raise SignaError(f"import_graph has no option {min(unknown)}. {hint}")
    table_options = TableOptions(**options)
    if dataset is not None:
        has_files = graph is not None or like or inputs.parts() or inputs.held_out_parts()
        if has_files or table_options != TableOptions():
            raise SignaError("--dataset takes no files and no options for tables.")
        if out is not None:
            return import_dataset(
                dataset, Path(out), feature_dtype, overwrite, inputs.held_out_share
            )
        if feature_dtype == "fp32" and not overwrite and holdout is None:
            return cached_dataset(dataset)
    if out is None:
        raise SignaError("Name a folder for the graph store with -o.")
    schema = Run.open(like).schema if like else None
    return import_inputs(inputs, Path(out), table_options, schema, feature_dtype, overwrite)


def generate(
    out: PathLike,
    *,
    nodes: int,
    edges: int,
    features: int = PlantedGraph.features,
    classes: int = PlantedGraph.classes,
    labelled: int = PlantedGraph.labelled,
    seed: int = 0,
    feature_dtype: str = "fp32",
    overwrite: bool = False,
) -> Graph:
    """Write a power-law graph with planted classes. Repeated edges merge, leaving a few fewer."""
    planted = PlantedGraph(nodes, edges, features, classes, labelled, seed)
    options = StoreOptions(feature_dtype)
    return import_store(lambda: nullcontext(planted.source()), Path(out), options, overwrite)


def info(graph_or_run: Graph | PathLike) -> dict[str, Any]:
    """What a graph store, a named data set or a run holds."""
    if not isinstance(graph_or_run, Graph) and Run(graph_or_run).manifest_file.exists():
        return _describe_run(Run.open(graph_or_run))
    graph = open_graph(graph_or_run)
    return graph.describe() | {"homophily": homophily(graph)}


def _describe_run(run: Run) -> dict[str, Any]:
    description = run.describe()
    # A run can be described without its graph.
    with suppress(SignaError):
        scores = description["scores"]
        if scores and not run.graph().is_version(scores["fingerprint"]):
            say("The graph's labels have changed since these scores were measured.")
    return description
