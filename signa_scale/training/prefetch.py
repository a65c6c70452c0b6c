"""Loading the next batches while the current one is trained on."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import psutil
import torch

from signa_scale.graph import Graph
from signa_scale.runtime import Runtime

Key = TypeVar("Key")
Loaded = TypeVar("Loaded")


def prefetch_depth(graph: Graph, runtime: Runtime) -> int:
    """How many batches to load ahead: none if the loader could only take a core from the step."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    busy_cores = torch.get_num_threads() * int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    waits_for_disk = graph.feature_bytes > psutil.virtual_memory().available
    return 2 if runtime.device.type == "cuda" or waits_for_disk or (cores or 1) > busy_cores else 0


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
