"""Timing, and our own training step as a function."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from signa_scale import Config, Graph
from signa_scale.batch import Batch
from signa_scale.run import TrainingState
from signa_scale.runtime import Runtime
from signa_scale.training.job import build_loader, build_model
from signa_scale.training.learner import Learner
from signa_scale.training.plan import Plan


def side_by_side(
    contenders: dict[str, Callable[[], object]], rounds: int, warm_up: int = 1, burst: int = 1
) -> dict[str, float]:
    """Median seconds a call. Contenders take turns, so a drift in the machine hits them all."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(warm_up + rounds):
        for name, call in contenders.items():
            started = time.perf_counter()
            for _ in range(burst):
                call()
            seconds[name].append((time.perf_counter() - started) / burst)
    return {name: statistics.median(times[warm_up:]) for name, times in seconds.items()}


def training_step(graph: Graph, config: Config, scratch: Path) -> Callable[[], Batch]:
    """Each call is one whole step on the CPU: sampling, features, loss, gradients and update."""
    config = config.updated({"train.steps": 10**6})
    runtime = Runtime.start("cpu", config.train.precision)
    loader = build_loader(graph, config, runtime, scratch)
    learner = Learner(build_model(graph, config, loader, runtime), config, runtime)
    plan = iter(Plan(loader.stream, config.train, TrainingState()))

    def step() -> Batch:
        planned = next(plan)
        batch = loader.load(planned.span)
        learner.train_step(planned, batch).item()
        return batch

    return step


def heading(title: str) -> None:
    print(f"\n{title} (torch {torch.__version__}, {torch.get_num_threads()} threads)")
