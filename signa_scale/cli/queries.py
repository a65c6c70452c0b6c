"""The commands that answer questions about nodes."""

from pathlib import Path
from typing import Annotated, Any

import typer

import signa_scale as signa
from signa_scale.cli.common import (
    AsJson,
    Assignments,
    NewGraph,
    Overwrite,
    RunArgument,
    output,
    settings,
    show,
    show_result,
)
from signa_scale.errors import printable
from signa_scale.reporting.tables import TextTable

Ids = Annotated[
    list[str] | None,
    typer.Argument(help="Node ids, or KIND:ID in a bipartite graph. Default: every node."),
]
Count = Annotated[int, typer.Option("-k", help="How many matches for each node.")]
Kind = Annotated[str | None, typer.Option(help="In a bipartite graph, the kind of the matches.")]
MatchFile = Annotated[Path | None, output("A .csv or .parquet file. Default: print them.")]


def predict(
    run: RunArgument,
    out: Annotated[Path, output("A .csv or .parquet file.")],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class's probability.")
    ] = False,
    graph: NewGraph = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a label and a confidence for every node, learnt from the labelled ones."""
    options = {"probabilities": probabilities, "overwrite": overwrite}
    show(signa.predict(run, out, graph, settings(assignments), **options))


def similar(
    run: RunArgument,
    ids: Ids = None,
    k: Count = 10,
    kind: Kind = None,
    out: MatchFile = None,
    graph: NewGraph = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """List the nodes whose embeddings are nearest, by cosine."""
    result = signa.similar(
        run, ids or None, k, graph, settings(assignments), kind=kind, out=out, overwrite=overwrite
    )
    _show_matches(result, "Nearest by cosine", ["query", "rank", "id", "cosine"], as_json)


def recommend(
    run: RunArgument,
    ids: Ids = None,
    k: Count = 10,
    kind: Kind = None,
    out: MatchFile = None,
    graph: NewGraph = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """List the best nodes that each node is not yet linked to."""
    result = signa.recommend(
        run, ids or None, k, graph, settings(assignments), kind=kind, out=out, overwrite=overwrite
    )
    _show_matches(result, "Recommended links", ["id", "rank", "match", "score"], as_json)


def _show_matches(
    result: list[dict[str, Any]] | Path, title: str, columns: list[str], as_json: bool
) -> None:
    if isinstance(result, Path):
        show(result)
        return
    rows = [
        [f"{v:.4f}" if key == columns[-1] else printable(str(v)) for key, v in record.items()]
        for record in result
    ]
    show_result(
        result, [TextTable(title, [list(result[0]) if result else columns, *rows])], as_json
    )
