"""Loading the next batches while the current one is trained on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Key = TypeVar("Key")
Loaded = TypeVar("Loaded")


def prefetched(
    keys: Iterable[Key], load: Callable[[Key], Loaded], depth: int
) -> Iterator[tuple[Key, Loaded]]:
    """Each key with what `load` makes of it, in order, up to `depth` keys ahead on one thread."""
    if depth == 0:
        yield from ((key, load(key)) for key in keys)
        return
    ahead: deque[tuple[Key, Future[Loaded]]] = deque()
    with ThreadPoolExecutor(1, "signa-loader") as pool:
        for key in keys:
            ahead.append((key, pool.submit(load, key)))
            if len(ahead) > depth:
                oldest, loading = ahead.popleft()
                yield oldest, loading.result()
        yield from ((key, loading.result()) for key, loading in ahead)
