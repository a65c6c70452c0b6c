"""Joining the process group of a torchrun job, and leaving it."""

import atexit
import functools
import gc
import time
import uuid
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# The others wait while the first rank imports or probes, which can take hours.
CONTROL_TIMEOUT = timedelta(days=2)


@functools.cache
def control_group() -> Any:
    """The gloo group that carries everything but gradients. The first call joins the job."""
    joins = not dist.is_initialized()
    if joins:
        store, rank, size = next(dist.rendezvous("env://", timeout=CONTROL_TIMEOUT))
        # The agent's store outlives a restart, and with it the dead workers' addresses.
        store = dist.PrefixStore(_agree_on_attempt(store, rank, size), store)
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    atexit.register(_leave, destroy=joins)
    return dist.new_group(backend="gloo", timeout=CONTROL_TIMEOUT)


def _agree_on_attempt(store: Any, rank: int, size: int) -> str:
    """A random name that the first rank hands to the workers that started together with it.

    torchrun's restart count cannot serve as that name, because it differs between machines.
    """
    nonce = uuid.uuid4().hex
    if rank:
        store.set(f"signa/hello/{rank}", nonce)
        attempt: str = store.get(f"signa/reply/{nonce}").decode()
        store.set(f"signa/heard/{attempt}/{rank}", "")
        return attempt
    for other in range(1, size):
        # The greeting found may still be that of a dead worker, which will never answer.
        while not store.check([f"signa/heard/{nonce}/{other}"]):
            store.set(f"signa/reply/{store.get(f'signa/hello/{other}').decode()}", nonce)
            time.sleep(0.002)
    return nonce


def _leave(destroy: bool) -> None:
    # A gloo thread that is still running when the interpreter shuts down aborts the process.
    if dist.is_initialized():
        dist.destroy_process_group(None if destroy else control_group())
    control_group.cache_clear()
    gc.collect()
