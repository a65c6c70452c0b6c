"""Getting tensors to a GPU without making the host or the training stream wait."""

from collections import deque
from collections.abc import Callable, Generator, Iterable

import torch
from torch import Tensor

from signa_scale.runtime.threads import worked_ahead
from signa_scale.tensors.nested import map_tensors, tensors_of
from signa_scale.tensors.rows import Features, select_rows

# How many steps the host may launch before the GPU has done them. Each holds its batch's memory.
MAX_QUEUED_STEPS = 4


def send[T](tensors: T, device: torch.device) -> T:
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


def loaded_ahead[Item, T](
    items: Iterable[Item],
    begin: Callable[[Item], Callable[[], T]],
    depth: int,
    device: torch.device,
    threads: int = 1,
) -> Generator[tuple[Item, T], None, None]:
    """Each item with its tensors, loaded on a second stream if there is a GPU.

    `begin` runs on the caller's thread. The function that it returns finishes the loading, on
    other `threads` and `depth` items ahead, unless `depth` is 0.
    """
    if device.type != "cuda":
        yield from worked_ahead(items, lambda item: begin(item)(), depth, threads)
        return
    # The side stream has priority, so that the step's large kernels do not delay its small ones.
    main, side = torch.cuda.current_stream(device), torch.cuda.Stream(device, priority=-1)
    side.wait_stream(main)

    def begin_aside(item: Item) -> tuple[Item, Callable[[], T]]:
        with torch.cuda.stream(side):
            return item, begin(item)

    def finish_aside(begun: tuple[Item, Callable[[], T]]) -> tuple[T, torch.cuda.Event]:
        # A new thread starts on GPU 0, where pinning memory would otherwise open a context.
        with torch.cuda.device(device), torch.cuda.stream(side):
            return begun[1](), side.record_event()

    queued: deque[torch.cuda.Event] = deque()
    loading = worked_ahead(map(begin_aside, items), finish_aside, depth, threads)
    try:
        for (item, _), (tensors, ready) in loading:
            main.wait_event(ready)
            for tensor in tensors_of(tensors):
                # Without this, the allocator could reuse the memory while the step reads it.
                tensor.record_stream(main)
            yield item, tensors
            queued.append(main.record_event())
            if len(queued) > MAX_QUEUED_STEPS:
                queued.popleft().synchronize()
    finally:
        # Batches begun but never used still read the graph, whose memory is about to be freed.
        loading.close()
        side.synchronize()
