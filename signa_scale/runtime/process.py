"""This process's rank, device and precision. Without torchrun it is the only rank."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from signa_scale.errors import SignaError
from signa_scale.runtime.devices import DTYPES, choose_device, choose_precision, is_out_of_memory
from signa_scale.runtime.ranks import control_group

RESIDENT_SHARE = 0.4


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"
    rank: int = 0
    world_size: int = 1
    is_distributed: bool = False

    @classmethod
    def start(cls, device: str, precision: str = "fp32") -> "Runtime":
        """Join the torchrun job, if this process belongs to one."""
        _ask_for_huge_pages()
        chosen = choose_device(device, int(os.environ.get("LOCAL_RANK", "0")))
        precision = choose_precision(precision, chosen)
        if not dist.is_available() or not dist.is_torchelastic_launched():
            return cls(chosen, precision)
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
        control_group()
        return cls(chosen, precision, dist.get_rank(), dist.get_world_size(), is_distributed=True)

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        enabled = self.precision != "fp32"
        # No weight is used twice in a pass, and a CUDA graph cannot record cached casts.
        return torch.autocast(
            self.device.type, DTYPES[self.precision], enabled, cache_enabled=False
        )

    @contextmanager
    def fast_products(self) -> Iterator[None]:
        """Under mixed precision, let a GPU use TF32 for the products that stay in fp32."""
        matmul = torch.backends.cuda.matmul
        # Since torch 2.9, reading `allow_tf32` raises once the caller has set `fp32_precision`.
        switch = "fp32_precision" if hasattr(matmul, "fp32_precision") else "allow_tf32"
        before = getattr(matmul, switch)
        if self.device.type != "cuda" or self.precision == "fp32" or before in (True, "tf32"):
            yield
            return
        # Setting the old switch sets both, so code inside may read either.
        matmul.allow_tf32 = True
        try:
            yield
        finally:
            matmul.allow_tf32 = False
            setattr(matmul, switch, before)

    def home_for(self, num_bytes: int) -> torch.device:
        """Where to keep data that every step reads: on the device if it fits, else on the host."""

        def fits() -> bool:
            free, _ = torch.cuda.mem_get_info(self.device)
            return bool(num_bytes <= RESIDENT_SHARE * free)

        if self.device.type == "cuda" and not fits():
            # The driver counts the memory that torch keeps for reuse as taken.
            torch.cuda.empty_cache()
        return self.device if self.device.type == "cuda" and fits() else torch.device("cpu")

    def sum(self, values: Tensor) -> Tensor:
        """The sum over ranks of a host tensor, in place."""
        if self.is_distributed:
            dist.all_reduce(values, group=control_group())
        return values

    def together[T](self, work: Callable[[], T]) -> list[T]:
        """Do `work` on every rank and gather the results. If one fails, all raise its error."""
        if not self.is_distributed:
            return [work()]
        outcome: tuple[T | None, Exception | None]
        try:
            outcome = work(), None
        except (SignaError, OSError) as error:
            outcome = None, error
        outcomes: list[Any] = [None] * self.world_size
        dist.all_gather_object(outcomes, outcome, group=control_group())
        for _, failure in outcomes:
            if failure is not None:
                raise failure
        return [result for result, _ in outcomes]

    def lead[T](self, work: Callable[[], T]) -> T:
        """Do `work` on the first rank only; every rank gets its result or its error."""
        return cast(T, self.together(lambda: work() if self.is_leader else None)[0])

    @contextmanager
    def leading[T](self, context: AbstractContextManager[T]) -> Iterator[T]:
        """Enter and leave `context` on the first rank only, around every rank's work."""
        with ExitStack() as stack:
            yield self.lead(lambda: stack.enter_context(context))
            self.together(lambda: None)
            self.lead(stack.close)


def _ask_for_huge_pages() -> None:
    """Without them, page faults on large temporaries take a third of a wide GConv step on a CPU.

    Torch reads the variable only once, at its first allocation, so it need not stay set.
    """
    if "THP_MEM_ALLOC_ENABLE" not in os.environ:
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
        torch.empty(1)
        del os.environ["THP_MEM_ALLOC_ENABLE"]


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into an error that names the setting to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise SignaError(f"Out of memory. {advice}") from error
