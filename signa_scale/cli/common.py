"""Options and printing that the commands share."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from signa_scale.errors import printable_lines
from signa_scale.progress import is_first_rank

GraphArgument = Annotated[str, typer.Argument(help="A graph store, or a data set's name.")]
RunArgument = Annotated[Path, typer.Argument(help="A run folder.")]
MovedGraph = Annotated[
    str | None, typer.Option("--graph", help="The run's graph, if it has moved.")
]
NewGraph = Annotated[
    str | None,
    typer.Option("--graph", help="New nodes: a store, a node table or a folder of tables."),
]
Configs = Annotated[
    list[str] | None,
    typer.Option("--config", "-c", help="A preset (paper/photo) or a YAML file; later ones win."),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def output(description: str) -> Any:
    return typer.Option("--out", "-o", help=description)


def settings(assignments: list[str] | None) -> dict[str, Any]:
    from signa_scale.config import parse_assignments

    return parse_assignments(assignments or [])


def show(text: object) -> None:
    if is_first_rank():
        print(printable_lines(str(text)))


def show_result(result: Any, tables: Iterable[object], as_json: bool) -> None:
    show(json.dumps(result, indent=2) if as_json else "\n\n".join(map(str, tables)))
