"""Timing, and our own training step as a function."""

import ctypes
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from signa_scale import Config, Graph
from signa_scale.runtime.process import Runtime
from signa_scale.store.run import TrainingState
from signa_scale.tensors.batch import Batch
from signa_scale.training.job import batches_of, build_loader, build_model
from signa_scale.training.learner import Learner
from signa_scale.training.plan import Plan

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, which it would otherwise give back and fault in again.

    Stock code allocates such blocks in every step. This saves it time, and costs it memory.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = call()
    wait_for_gpu()
    return time.perf_counter() - started, result


def side_by_side(
    contenders: dict[str, Callable[[], object]], rounds: int, warm_up: int = 1, burst: int = 1
) -> dict[str, float]:
    """Median seconds a call. Contenders take turns, so a drift in the machine hits them all."""
    keep_freed_memory()
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(warm_up + rounds):
        for name, call in contenders.items():
            started = time.perf_counter()
            for _ in range(burst):
                call()
            wait_for_gpu()
            seconds[name].append((time.perf_counter() - started) / burst)
    return {name: statistics.median(times[warm_up:]) for name, times in seconds.items()}


def training_step(
    graph: Graph, config: Config, scratch: Path, runtime: Runtime | None = None
) -> Callable[[], Batch]:
    """Each call is one whole step, by default on the CPU: sampling, features, passes and update."""
    config = config.updated({"train.steps": 10**6})
    runtime = runtime or Runtime.start("cpu", config.train.precision)
    loader = build_loader(graph, config, runtime, scratch)
    learner = Learner(build_model(graph, config, loader, runtime), config, runtime)
    batches = batches_of(Plan(loader.stream, config.train, TrainingState()), loader, graph, runtime)

    def step() -> Batch:
        planned, batch = next(batches)
        learner.train_step(planned, batch)
        return batch

    return step


def cpu_runtimes() -> list[Runtime]:
    """fp32, and bf16 too if that is this CPU's default. A race keeps to one of them."""
    return list(dict.fromkeys(Runtime.start("cpu", setting) for setting in ("fp32", "auto")))


def at_width(config: Config, dim: int) -> dict[str, float]:
    """The settings that change only the width of the embeddings, and not the first layer's."""
    return {"model.dim": dim, "model.expansion": config.model.hidden / dim}


def heading(title: str) -> None:
    print(f"\n{title} (torch {torch.__version__}, {torch.get_num_threads()} threads)")
