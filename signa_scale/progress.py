"""Messages and progress on stderr: a live bar in a terminal, plain lines elsewhere."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from signa_scale.errors import printable, printable_lines

PLAIN_LINE_SECONDS = 10.0

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _shown() -> bool:
    return is_first_rank() and os.environ.get("SIGNA_QUIET", "0") == "0"


def say(message: str) -> None:
    if _shown():
        console.print(printable_lines(message), soft_wrap=True)


class Bar:
    """Progress towards `total`, with the time left if the total is known."""

    def __init__(
        self,
        title: str,
        total: int | None,
        done: int = 0,
        spell: Callable[[int], str] = "{:,}".format,
    ) -> None:
        self._title, self._total, self._done_before = printable(title), total, done
        self._spell = spell
        self._started = self._last_line = time.perf_counter()
        self._is_live = console.is_terminal and _shown()
        self._live = Progress(
            TextColumn("{task.fields[title]}", markup=False),
            BarColumn(bar_width=None),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._live.add_task("", total=total, completed=done, title=self._title)

    def update(self, done: int, detail: str = "") -> None:
        now = time.perf_counter()
        parts = [self._spell(done), printable(detail)]
        if self._total is not None:
            pace = (now - self._started) / max(done - self._done_before, 1)
            parts[0] += f"/{self._spell(self._total)}"
            parts.append(f"{timedelta(seconds=round(pace * (self._total - done)))} left")
        status = "  ".join(filter(None, parts))
        if self._is_live:
            self._live.update(self._task, completed=done, description=status)
        elif now - self._last_line >= PLAIN_LINE_SECONDS:
            self._last_line = now
            say(f"{self._title} {status}")

    def __enter__(self) -> "Bar":
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._live.stop()


def track_rows(title: str, pieces: Iterable[slice], total: int) -> Iterator[slice]:
    with Bar(title, total) as bar:
        for rows in pieces:
            yield rows
            bar.update(rows.stop)
