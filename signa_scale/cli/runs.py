"""The commands that make runs and use them."""

from pathlib import Path
from typing import Annotated

import typer

import signa_scale as signa
from signa_scale.cli.common import (
    AsJson,
    Assignments,
    Configs,
    GraphArgument,
    MovedGraph,
    NewGraph,
    Overwrite,
    RunArgument,
    output,
    settings,
    show,
    show_result,
)
from signa_scale.errors import SignaError
from signa_scale.registry import TASKS
from signa_scale.reporting.tables import reproduction_tables, score_tables, sweep_table


def train(
    graph: GraphArgument,
    out: Annotated[Path, output("The run's folder.")],
    config: Configs = None,
    assignments: Assignments = None,
    start_from: Annotated[
        Path | None, typer.Option("--from", help="An earlier run, whose space the new one keeps.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue from the checkpoint, if there is one.")
    ] = False,
    keep_settings: Annotated[
        bool, typer.Option(help="On --resume, start from the run's saved settings.")
    ] = True,
    overwrite: Overwrite = False,
) -> None:
    """Train an encoder."""
    run = signa.train(
        graph,
        out,
        config,
        settings(assignments),
        start_from=start_from,
        resume=resume,
        keep_settings=keep_settings,
        overwrite=overwrite,
    )
    show(run.path)


def embed(
    run: RunArgument,
    graph: NewGraph = None,
    out: Annotated[
        Path | None, output("A .npy, .parquet, .csv or .emb. Default: RUN/embeddings.npy.")
    ] = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an embedding for every node."""
    show(signa.embed(run, graph, out, settings(assignments), overwrite=overwrite).path)


def evaluate(
    run: RunArgument,
    task: Annotated[
        list[str] | None,
        typer.Option(help=f"One of {', '.join(TASKS)}. Default: all that apply."),
    ] = None,
    clusters: Annotated[
        Path | None, typer.Option(help="Write each node's cluster to this .csv or .parquet file.")
    ] = None,
    num_clusters: Annotated[
        int | None, typer.Option(help="For that file. Default: the number of classes.")
    ] = None,
    graph: MovedGraph = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score the embeddings, beside what can be had without training."""
    scores = signa.evaluate(
        run,
        graph,
        settings(assignments),
        tasks=task or (),
        clusters=clusters,
        num_clusters=num_clusters,
        overwrite=overwrite,
    )
    show_result(scores, score_tables(scores), as_json)


def report(run: RunArgument, graph: MovedGraph = None, assignments: Assignments = None) -> None:
    """Write an HTML page of scores and figures."""
    show(signa.report(run, graph, settings(assignments)))


def _seeds(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise SignaError(f"--seeds takes numbers joined by commas, as in 0,1,2, not {text!r}.")
    return [int(part) for part in text.split(",")]


def sweep(
    graph: GraphArgument,
    out: Annotated[Path, output("A folder for the runs, the table and the plot.")],
    vary: Annotated[
        list[str], typer.Option(metavar="KEY=A,B,C", help="A setting, or `config`, and its values.")
    ],
    seeds: Annotated[str | None, typer.Option(help="Training seeds, as in 0,1,2.")] = None,
    config: Configs = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Train and probe a grid of settings. Run it again to resume."""
    grid = settings(
        [f"{key}=[{values}]" for key, _, values in (item.partition("=") for item in vary)]
    )
    rows = signa.sweep(
        graph, out, grid, config, settings(assignments), seeds=_seeds(seeds) if seeds else None
    )
    show_result(rows, [sweep_table(rows)], as_json)


def reproduce(
    out: Annotated[Path, output("A folder for the runs.")],
    datasets: Annotated[
        list[str] | None, typer.Argument(help="Default: the paper's seven.")
    ] = None,
    seeds: Annotated[str, typer.Option(help="Training seeds.")] = "0,1,2",
    paper: Annotated[
        bool, typer.Option("--paper/--ours", help="Table 9's presets, or ours.")
    ] = True,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Print Tables 2, 4, 5 and 6 beside the published values. Run it again to resume."""
    results = signa.reproduce(
        out, datasets or (), settings(assignments), seeds=_seeds(seeds), paper=paper
    )
    show_result(results, reproduction_tables(results), as_json)
