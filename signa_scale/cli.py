"""The command line: parse, call the API, print."""

import errno
import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import signa_scale as signa
from signa_scale.errors import Interrupted, SignaError
from signa_scale.progress import is_first_rank

# Most errors strike every rank. Once the first has reported and left, torchrun ends the others, so
# they speak only of errors that were theirs alone.
FIRST_RANK_HEAD_START = 5.0

app = typer.Typer(
    help="Node embeddings for large graphs, without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

RunArgument = Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]
GraphOption = Annotated[
    str | None, typer.Option("--graph", help="A graph store to use in place of the recorded one.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FeatureDtype = Annotated[str, typer.Option(help="Store features as fp32 or fp16.")]


def _settings(assignments: list[str] | None) -> dict[str, Any]:
    from signa_scale.config import parse_assignments

    return parse_assignments(assignments or [])


def _show(text: object) -> None:
    if is_first_rank():
        print(text)


def _show_fields(fields: dict[str, Any]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        _show(f"{name:{width}}  {f'{value:,}' if type(value) is int else value}")


def _show_scores(scores: dict[str, Any]) -> None:
    probe = scores["probe"]
    _show(
        f"Linear probe at step {scores['step']:,}; splits: {probe['num_splits']}, {probe['split']}"
    )
    _show(f"{'':10}{'test micro-F1':>15}{'macro-F1':>10}{'validation':>12}")
    for title, score in (("trained", probe), ("untrained", scores["untrained"])):
        spread = f" ± {100 * score['micro_f1_std']:.2f}" if score["num_splits"] > 1 else ""
        _show(
            f"{title:10}{format(100 * score['micro_f1'], '.2f') + spread:>15}"
            f"{100 * score['macro_f1']:10.2f}{100 * score['validation_micro_f1']:12.2f}"
        )


@app.command("import")
def import_(
    dataset: Annotated[str, typer.Option(help="A named data set, such as photo, flickr or ppi.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The store's folder. Default: the cache.")
    ] = None,
    feature_dtype: FeatureDtype = "fp32",
    overwrite: Overwrite = False,
) -> None:
    """Make a graph store."""
    graph = signa.import_graph(
        dataset=dataset, out=out, feature_dtype=feature_dtype, overwrite=overwrite
    )
    _show_fields(graph.describe())


@app.command()
def generate(
    out: Annotated[Path, typer.Option("--out", "-o", help="The store's folder.")],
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
    graph = signa.generate(
        out,
        nodes=nodes,
        edges=edges,
        features=features,
        classes=classes,
        labelled=labelled,
        seed=seed,
        feature_dtype=feature_dtype,
        overwrite=overwrite,
    )
    _show_fields(graph.describe())


@app.command()
def info(
    graph_or_run: Annotated[str, typer.Argument(help="A store, a data set's name or a run.")],
    as_json: AsJson = False,
) -> None:
    """Describe a graph or a run."""
    from signa_scale.config import flatten

    fields = signa.info(graph_or_run)
    if as_json:
        return _show(json.dumps(fields, indent=2))
    scores, config = fields.pop("scores", None), fields.pop("config", {})
    _show_fields(fields | flatten(config))
    return _show_scores(scores) if scores else None


@app.command()
def train(
    graph: Annotated[str, typer.Argument(help="A graph store, or a data set's name.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The run's folder.")],
    config: Annotated[
        str | None, typer.Option("--config", "-c", help="A preset (paper/photo) or a YAML file.")
    ] = None,
    assignments: SetOption = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue from the checkpoint, if there is one.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train an encoder."""
    settings = _settings(assignments)
    _show(signa.train(graph, out, config, settings, resume=resume, overwrite=overwrite).path)


@app.command()
def embed(
    run: RunArgument,
    graph: GraphOption = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A .npy file. Default: RUN/embeddings.npy.")
    ] = None,
    assignments: SetOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an embedding for every node."""
    _show(signa.embed(run, graph, out, _settings(assignments), overwrite=overwrite).path)


@app.command()
def evaluate(
    run: RunArgument,
    graph: GraphOption = None,
    task: Annotated[list[str] | None, typer.Option(help="What to measure: probe.")] = None,
    assignments: SetOption = None,
    as_json: AsJson = False,
) -> None:
    """Score the embeddings with a linear probe, beside the untrained encoder's."""
    if unknown := set(task or ()) - {"probe"}:
        raise SignaError(f"There is no task named {min(unknown)}. Choose from: probe.")
    scores = signa.evaluate(run, graph, _settings(assignments))
    return _show(json.dumps(scores, indent=2)) if as_json else _show_scores(scores)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory."
    if not isinstance(error, OSError):
        return str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error.strerror}. Nothing incomplete was kept: free some space and run it again."
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)


def main() -> None:
    try:
        app(prog_name="signa-scale")
    except (SignaError, OSError, MemoryError) as error:
        if not is_first_rank():
            time.sleep(FIRST_RANK_HEAD_START)
        print(
            error if isinstance(error, Interrupted) else f"Error: {_describe(error)}",
            file=sys.stderr,
        )
        sys.exit(128 + error.signal_number if isinstance(error, Interrupted) else 1)
