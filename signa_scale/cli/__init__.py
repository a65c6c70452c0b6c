"""The command line: parse, call the API, print."""

import errno
import sys
import time

import typer

from signa_scale.cli import graphs, runs
from signa_scale.errors import Interrupted, SignaError
from signa_scale.progress import is_first_rank

# Most errors strike every rank. Once the first has reported and left, torchrun ends the others, so
# they speak only of errors that were theirs alone.
FIRST_RANK_HEAD_START = 5.0

COMMANDS = (
    *(graphs.import_, graphs.generate, graphs.info, runs.train, runs.embed, runs.evaluate),
    *(runs.predict, runs.similar, runs.report, runs.sweep, runs.reproduce),
)


def _describe(error: Exception) -> str:
    if isinstance(error, Interrupted):
        return str(error)
    if isinstance(error, MemoryError):
        return "Error: Out of memory."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"Error: {error.strerror}. Nothing incomplete was kept: free some space and retry."
    if isinstance(error, OSError) and error.filename:
        return f"Error: {error.filename}: {error.strerror}."
    return f"Error: {error}"


def main() -> None:
    app = typer.Typer(
        help="Node embeddings for large graphs, without labels.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in COMMANDS:
        app.command(command.__name__.rstrip("_"))(command)
    try:
        app(prog_name="signa-scale")
    except (SignaError, OSError, MemoryError) as error:
        if not is_first_rank():
            time.sleep(FIRST_RANK_HEAD_START)
        print(_describe(error), file=sys.stderr)
        sys.exit(128 + error.signal_number if isinstance(error, Interrupted) else 1)
