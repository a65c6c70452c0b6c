"""The table of commands."""

import typer

from signa_scale.cli import deploy, graphs, queries, runs
from signa_scale.cli.cpus import share_cores_among_ranks

COMMANDS = (
    *(graphs.import_, graphs.generate, graphs.info, runs.train, runs.embed, runs.evaluate),
    *(queries.predict, queries.similar, queries.recommend, runs.report, deploy.export),
    *(runs.sweep, runs.reproduce),
)


def run_command() -> None:
    share_cores_among_ranks()
    app = typer.Typer(
        help="Node embeddings for large graphs, without labels.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in COMMANDS:
        app.command(command.__name__.rstrip("_"))(command)
    app(prog_name="signa-scale")
