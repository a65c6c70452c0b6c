"""Doing the next pieces of work on other threads while the current one is used."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def worked_ahead[Item, Result](
    items: Iterable[Item], work: Callable[[Item], Result], depth: int, threads: int = 1
) -> Generator[tuple[Item, Result], None, None]:
    """Each item with what `work` makes of it, in order, up to `depth` items ahead of the caller."""
    if depth == 0:
        yield from ((item, work(item)) for item in items)
        return
    ahead: deque[tuple[Item, Future[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            ahead.append((item, pool.submit(work, item)))
            if len(ahead) > depth:
                oldest, future = ahead.popleft()
                yield oldest, future.result()
        yield from ((item, future.result()) for item, future in ahead)
