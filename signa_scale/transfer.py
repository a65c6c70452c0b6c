"""Getting tensors to a GPU without making the host or the training stream wait."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

import torch
from torch import Tensor

from signa_scale.batch import Features, map_tensors, select_rows
from signa_scale.threads import worked_ahead

T = TypeVar("T")
Item = TypeVar("Item")


def send(tensors: T, device: torch.device) -> T:
    """Nested tuples of tensors on `device`. Only a copy from pinned memory is asynchronous."""

    def move(tensor: Tensor) -> Tensor:
        if tensor.is_cpu and device.type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    return map_tensors(tensors, move)


def send_rows(x: Features, rows: Tensor, device: torch.device) -> Features:
    """Some feature rows on `device`. Dense ones are gathered straight into pinned memory."""
    if isinstance(x, Tensor) and x.is_cpu and device.type == "cuda":
        pinned = torch.empty(len(rows), x.shape[1], dtype=x.dtype, pin_memory=True)
        return send(torch.index_select(x, 0, rows.cpu(), out=pinned), device)
    return send(select_rows(x, rows), device)


def loaded_ahead(
    items: Iterable[Item], load: Callable[[Item], T], depth: int, device: torch.device
) -> Generator[tuple[Item, T], None, None]:
    """Each item with its tensors, which a thread loads, on a second stream if there is a GPU."""
    if device.type != "cuda":
        yield from worked_ahead(items, load, depth)
        return
    main, side = torch.cuda.current_stream(device), torch.cuda.Stream(device)
    side.wait_stream(main)

    def load_aside(item: Item) -> tuple[T, torch.cuda.Event]:
        # A new thread starts on GPU 0, where pinning memory would otherwise open a context.
        with torch.cuda.device(device), torch.cuda.stream(side):
            return load(item), side.record_event()

    def hand_over(tensor: Tensor) -> Tensor:
        # Or the allocator could reuse its memory for the next batch while the step still reads it.
        tensor.record_stream(main)
        return tensor

    for item, (tensors, ready) in worked_ahead(items, load_aside, depth):
        main.wait_event(ready)
        yield item, map_tensors(tensors, hand_over)
