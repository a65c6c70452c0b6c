"""Making sure that Ctrl-C ends as KeyboardInterrupt, whichever library was at work.

Compiled code may turn that exception into an error of its own, or drop it. DuckDB does both.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pressed = threading.Event()


def _interrupt(*_: object) -> None:
    _pressed.set()
    raise KeyboardInterrupt


def raise_if_interrupted() -> None:
    if _pressed.is_set():
        raise KeyboardInterrupt from None


@contextmanager
def interruptible() -> Iterator[None]:
    """A program that ignores Ctrl-C, or handles it in its own way, keeps doing so."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if _pressed.is_set():
            _pressed.clear()
            raise KeyboardInterrupt from None
