"""This process's place in the job: rank, device and precision. One process is a job of one."""

import atexit
import functools
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from signa_scale.devices import DTYPES, choose_device, choose_precision, is_out_of_memory
from signa_scale.errors import SignaError

T = TypeVar("T")

# The others wait while the first rank imports or probes, which can take hours.
CONTROL_TIMEOUT = timedelta(days=2)
RESIDENT_SHARE = 0.4


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"
    rank: int = 0
    world_size: int = 1
    control: Any = None

    @classmethod
    def start(cls, device: str, precision: str = "fp32") -> "Runtime":
        """Join the torchrun job, if this process belongs to one."""
        chosen = choose_device(device, int(os.environ.get("LOCAL_RANK", "0")))
        precision = choose_precision(precision, chosen)
        if not dist.is_available() or not dist.is_torchelastic_launched():
            return cls(chosen, precision)
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
        control = _join_job()
        return cls(chosen, precision, dist.get_rank(), dist.get_world_size(), control)

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        enabled = self.precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[self.precision], enabled=enabled)

    def home_for(self, num_bytes: int) -> torch.device:
        """Where to keep data that every step reads: on the device if it fits, else on the host."""
        if self.device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(self.device)
            if num_bytes <= RESIDENT_SHARE * free:
                return self.device
        return torch.device("cpu")

    def sum(self, values: Tensor) -> Tensor:
        """The sum over ranks of a host tensor, in place."""
        if self.control is not None:
            dist.all_reduce(values, group=self.control)
        return values

    def together(self, work: Callable[[], T]) -> list[T]:
        """Do `work` on every rank and gather the results. If one fails, all raise its error."""
        if self.control is None:
            return [work()]
        outcome: tuple[T | None, Exception | None]
        try:
            outcome = work(), None
        except (SignaError, OSError) as error:
            outcome = None, error
        outcomes: list[Any] = [None] * self.world_size
        dist.all_gather_object(outcomes, outcome, group=self.control)
        for _, failure in outcomes:
            if failure is not None:
                raise failure
        return [result for result, _ in outcomes]

    def lead(self, work: Callable[[], T]) -> T:
        """Do `work` on the first rank only; every rank gets its result or its error."""
        results: list[Any] = self.together(work if self.is_leader else lambda: None)  # type: ignore[arg-type]
        first: T = results[0]
        return first

    @contextmanager
    def leading(self, context: AbstractContextManager[T]) -> Iterator[T]:
        """Enter and leave `context` on the first rank only, around every rank's work."""
        with ExitStack() as stack:
            yield self.lead(lambda: stack.enter_context(context))
            self.together(lambda: None)
            self.lead(stack.close)


@functools.cache
def _join_job() -> Any:
    """The gloo group that carries everything but gradients."""
    if not dist.is_initialized():
        store, rank, world_size = next(dist.rendezvous("env://"))
        # The agent's store outlives a restart, and with it the dead workers' addresses.
        attempt = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, store=attempt, rank=rank, world_size=world_size)
        atexit.register(dist.destroy_process_group)
    return dist.new_group(backend="gloo", timeout=CONTROL_TIMEOUT)


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into an error that names the setting to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise SignaError(f"Out of memory. {advice}") from error
