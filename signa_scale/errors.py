"""The errors that the command line prints as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class SignaError(Exception):
    """Something the user can fix. The message says where, what and how."""


class DiskFull(SignaError):
    """What is about to be written does not fit."""


class Unavailable(SignaError):
    """A data set is neither at hand nor can be downloaded."""


class Interrupted(SignaError):
    """A signal stopped training, after a checkpoint was written."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or lists them all."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
