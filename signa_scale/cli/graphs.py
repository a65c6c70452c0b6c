"""The commands that make and describe graph stores."""

from pathlib import Path
from typing import Annotated, Any

import typer

import signa_scale as signa
from signa_scale.cli.common import AsJson, Overwrite, output, show, show_result
from signa_scale.errors import printable
from signa_scale.reporting.tables import score_tables

FeatureDtype = Annotated[str, typer.Option(help="Store features as fp32 or fp16.")]


def _input(description: str) -> Any:
    return typer.Option(help=description, rich_help_panel="Input")


def _column(description: str, *flags: str) -> Any:
    return typer.Option(*flags, help=description, rich_help_panel="Columns", show_default=False)


def _reading(description: str, *flags: str) -> Any:
    return typer.Option(*flags, help=description, rich_help_panel="Reading")


def import_(
    graph: Annotated[
        Path | None,
        typer.Argument(help="An edge list, a graph file such as GraphML or .npz, or a folder."),
    ] = None,
    out: Annotated[Path | None, output("The store's folder.")] = None,
    dataset: Annotated[
        str | None, _input("A named data set, such as photo, flickr or ppi.")
    ] = None,
    edges: Annotated[list[Path] | None, _input("A table of edges. Can be repeated.")] = None,
    nodes: Annotated[list[Path] | None, _input("A table of nodes. Can be repeated.")] = None,
    features: Annotated[
        list[Path] | None, _input("A table, node,feature,value rows, a JSON map or an .npy.")
    ] = None,
    labels: Annotated[
        list[Path] | None, _input("Labels of some or all nodes. Can be repeated.")
    ] = None,
    holdout: Annotated[
        str | None, _input("Edges to keep out of training: a share such as 0.1, or a table.")
    ] = None,
    like: Annotated[Path | None, _input("A run, whose columns and categories to use.")] = None,
    source: Annotated[str | None, _column("One end of an edge.")] = None,
    target: Annotated[str | None, _column("The other end.")] = None,
    weight: Annotated[str | None, _column("An edge's weight.")] = None,
    edge_summaries: Annotated[
        bool | None, _column("Summarise the edges' numbers for each node. Default: with --weight.")
    ] = None,
    id: Annotated[str | None, _column("The node id, or row-number if there is none.")] = None,
    label: Annotated[
        list[str] | None, _column("The label; repeat for several 0/1 columns.")
    ] = None,
    split: Annotated[str | None, _column("Says train, val or test.")] = None,
    graph_id: Annotated[str | None, _column("Says which graph a node is in.")] = None,
    columns: Annotated[list[str] | None, _column("Only these are features: a,b,c.")] = None,
    include: Annotated[list[str] | None, _column("These are features too, though dropped.")] = None,
    exclude: Annotated[list[str] | None, _column("These are not features.")] = None,
    categorical: Annotated[list[str] | None, _column("These hold categories.")] = None,
    text: Annotated[list[str] | None, _column("These are embedded by a language model.")] = None,
    text_model: Annotated[
        str | None, _column("A sentence-transformers model, by name or as a folder.")
    ] = None,
    layout: Annotated[
        str | None, _reading("Of the edges: pairs, lists, matrix or transposed.")
    ] = None,
    bipartite: Annotated[
        bool | None, _reading("An edge's ends are different kinds of node.")
    ] = None,
    unknown_ids: Annotated[str, _reading("Ids in no node table: error, keep or drop.")] = "error",
    as_written: Annotated[
        bool | None, _reading("Keep values that look like typing errors.", "--as-written")
    ] = None,
    header: Annotated[bool | None, _reading("Whether the first row names the columns.")] = None,
    delimiter: Annotated[str | None, _reading("One character, ::, tab or space.")] = None,
    quotes: Annotated[bool | None, _reading("Whether quotation marks enclose cells.")] = None,
    decimal: Annotated[str | None, _reading("The decimal mark.")] = None,
    thousands: Annotated[str | None, _reading("The mark between thousands.")] = None,
    label_separator: Annotated[str | None, _reading("What stands between labels, or none.")] = None,
    multilabel: Annotated[
        bool | None, _reading("A node may have several labels.", "--multilabel")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, _reading("Only this, or an empty cell, means no label.")
    ] = None,
    sheet: Annotated[str | None, _reading("The sheet of a workbook.")] = None,
    encoding: Annotated[str, _reading("Of text files.")] = "utf-8-sig",
    feature_dtype: FeatureDtype = "fp32",
    overwrite: Overwrite = False,
) -> None:
    """Make a graph store from your tables, a known layout or a named data set."""
    show(signa.import_graph(**locals()).path)


def generate(
    out: Annotated[Path, output("The store's folder.")],
    nodes: Annotated[int, typer.Option()],
    edges: Annotated[int, typer.Option(help="Edges to draw; repeats merge.")],
    features: int = 128,
    classes: int = 8,
    labelled: Annotated[int, typer.Option(help="At most this many nodes get a label.")] = 200_000,
    seed: int = 0,
    feature_dtype: FeatureDtype = "fp32",
    overwrite: Overwrite = False,
) -> None:
    """Make a power-law graph of any size, with planted classes."""
    show(signa.generate(**locals()).path)


def info(
    graph_or_run: Annotated[str, typer.Argument(help="A store, a data set's name or a run.")],
    as_json: AsJson = False,
) -> None:
    """Describe a graph or a run."""
    from signa_scale.config import flatten

    result = signa.info(graph_or_run)
    scores = result.get("scores")
    fields = flatten({key: value for key, value in result.items() if key != "scores"})
    shown = {
        key.removeprefix("config."): value
        for key, value in fields.items()
        if "histogram" not in key
    }
    lines = (f"{key:{max(map(len, shown))}}  {_readable(value)}" for key, value in shown.items())
    show_result(result, ["\n".join(lines), *(score_tables(scores) if scores else ())], as_json)


def _readable(value: object) -> str:
    return printable({int: "{:,}", float: "{:.6g}"}.get(type(value), "{}").format(value))
