"""The errors that the command line prints as one message, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Sequence

# Control characters, which a terminal obeys, the marks that reorder the text around them, and the
# surrogates that stand for a file name's raw bytes.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` as one line that a terminal shows and does not obey: ESC becomes `\x1b`."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class SignaError(Exception):
    """Something the user can fix. The message says where, what and how."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class DiskFull(SignaError):
    """What is about to be written does not fit."""


class Unavailable(SignaError):
    """A data set is neither at hand nor can be downloaded."""


class Interrupted(SignaError):
    """A signal stopped training, after a checkpoint was written."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def listing(items: Sequence[str], limit: int = 12) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return printable(", ".join(items[:limit])) + more


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or lists them all."""
    choices = sorted(map(printable, choices))
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
