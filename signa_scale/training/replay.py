"""A step's hundreds of small kernels, recorded once as a CUDA graph and then launched as one."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.batch import Batch, map_tensors

# Takes a batch and the loss's weight, fills in the parameters' gradients and returns the loss.
Backward = Callable[[Batch, Tensor | float], Tensor]

# Each recording keeps its own activations. An epoch of one graph has at most two batch sizes.
MAX_RECORDINGS = 2
WARM_UPS = 3


class Recording(NamedTuple):
    inputs: list[Tensor]
    weight: Tensor
    replay: Callable[[], None]
    loss: Tensor
    gradients: list[Tensor | None]


def record(work: Callable[[], Tensor], device: torch.device) -> tuple[Callable[[], None], Tensor]:
    """A function that does `work` again on the same memory, and the tensor for its result."""
    with torch.cuda.device(device):
        main, side, graph = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            for _ in range(WARM_UPS):
                work()
        main.wait_stream(side)
        # The loader's thread goes on using the GPU meanwhile.
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            return graph.replay, work()


def _tensors_of(batch: Batch) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(batch, note)
    return found


class Replayer:
    """Stands in for `backward`. A batch of a shape that has no recording is run as usual."""

    def __init__(self, backward: Backward, parameters: Iterable[Tensor]) -> None:
        self._backward, self._parameters = backward, list(parameters)
        self._recordings: dict[tuple[torch.Size, ...], Recording] = {}

    def prepare(self, batch: Batch) -> Callable[[float], Tensor]:
        """`backward` on this batch. Recording draws random numbers, so seed dropout afterwards."""
        tensors = _tensors_of(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._recordings:
            if len(self._recordings) == MAX_RECORDINGS:
                return lambda weight: self._backward(batch, weight)
            self._recordings[shapes] = self._record(map_tensors(batch, torch.clone))
        recording = self._recordings[shapes]

        def replay(weight: float) -> Tensor:
            for kept, new in zip(recording.inputs, tensors, strict=True):
                kept.copy_(new)
            recording.weight.fill_(weight)
            recording.replay()
            for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
                parameter.grad = gradient
            return recording.loss

        return replay

    def _record(self, batch: Batch) -> Recording:
        weight = torch.ones((), device=batch.n_id.device)
        replay, loss = record(lambda: self._backward(batch, weight), weight.device)
        gradients = [parameter.grad for parameter in self._parameters]
        return Recording(_tensors_of(batch), weight, replay, loss, gradients)
