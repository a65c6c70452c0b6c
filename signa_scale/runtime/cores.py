"""Keeping every core busy on work that comes in independent chunks."""

import math
from collections.abc import Callable, Iterable, Iterator

import torch

from signa_scale.runtime.threads import worked_ahead

MAX_WORKERS = 4


def on_shared_cores[Item, Result](
    items: Iterable[Item], work: Callable[[Item], Result]
) -> Iterator[Result]:
    """What `work` makes of each item, in order and without gradients.

    Torch's threads are divided among a few items. Were they all given to one, they would stand idle
    while its result is checked and written.
    """
    threads = torch.get_num_threads()
    workers = math.gcd(threads, MAX_WORKERS)
    if workers == 1:
        yield from map(torch.no_grad()(work), items)
        return
    # A new thread takes this number when it first calls torch.
    torch.set_num_threads(threads // workers)
    try:
        for _, result in worked_ahead(items, torch.no_grad()(work), 2 * workers, workers):
            yield result
    finally:
        torch.set_num_threads(threads)
