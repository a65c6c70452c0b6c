"""Records a function's hundreds of small GPU kernels as a CUDA graph, and launches them as one."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from signa_scale.tensors.nested import map_tensors, tensors_of

# Each recording keeps a copy of its inputs and outputs. Other shapes run kernel by kernel.
MAX_RECORDINGS = 32


class Recording(NamedTuple):
    graph: Any
    inputs: list[Tensor]
    result: Any


class Replayer:
    """Runs one function, from a recording once it has been given the same shapes twice.

    Call it from one thread only: while a recording is made, no thread may wait for the whole GPU.
    """

    def __init__(self, device: torch.device, is_enabled: bool = True) -> None:
        self._device, self._is_enabled = device, is_enabled and device.type == "cuda"
        self._seen: set[Hashable] = set()
        self._recordings: dict[Hashable, Recording] = {}
        self._stream = torch.cuda.Stream(device) if self._is_enabled else None
        self._pool: Any = None

    def run[T](
        self,
        function: Callable[..., T],
        *arguments: Any,
        undone: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> T:
        """`function(*arguments)`. The arguments are nested tuples of tensors and constants.

        The function must not wait for the GPU. Recording runs it for practice, so if it has side
        effects, `undone` must be a context that takes them back.
        """
        if not self._is_enabled:
            return function(*arguments)
        shapes = map_tensors(arguments, lambda tensor: tensor.shape)
        if shapes not in self._recordings:
            if len(self._recordings) == MAX_RECORDINGS:
                return function(*arguments)
            if shapes not in self._seen:
                self._seen.add(shapes)
                return function(*arguments)
            with undone():
                self._recordings[shapes] = self._record(function, arguments)
        recording = self._recordings[shapes]
        torch._foreach_copy_(recording.inputs, tensors_of(arguments))
        recording.graph.replay()
        # The next replay overwrites the recorded result.
        result: T = map_tensors(recording.result, torch.clone)
        return result

    def _record(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Recording:
        assert self._stream is not None
        inputs, graph = map_tensors(arguments, torch.clone), torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device):
            self._stream.wait_stream(caller := torch.cuda.current_stream())
            # Libraries set themselves up for a stream on first use, which must not be recorded.
            with torch.cuda.stream(self._stream):
                function(*inputs)
            # "thread_local" lets the loader's thread go on using the GPU meanwhile.
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                result = function(*inputs)
            caller.wait_stream(self._stream)
        # Recordings never run at once, so they share their working memory. A simulated GPU has
        # no memory pools.
        self._pool = graph.pool() if hasattr(graph, "pool") else None
        return Recording(graph, tensors_of(inputs), result)
