"""Which batches each remaining step takes, and at what learning rate."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from signa_scale.config import TrainConfig
from signa_scale.sampling.anchors import AnchorStream, Span
from signa_scale.store.run import TrainingState


class Step(NamedTuple):
    number: int  # from 1
    span: Span  # this rank's batch
    loss_weight: float  # what this rank multiplies its summed loss by
    is_idle: bool  # the stream ran out before this rank, which repeats a batch at weight 0
    num_anchors: int  # over all ranks
    end: int  # the stream's position afterwards
    lr: float


class Plan:
    """A step is the next `world_size` batches of the stream, one for each rank."""

    def __init__(
        self,
        stream: AnchorStream,
        config: TrainConfig,
        state: TrainingState,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self._stream, self._config, self._rank, self._world_size = stream, config, rank, world_size
        self._steps_done, self._position = state.step, state.position
        if config.steps is None:
            self._num_batches = stream.batches_left(state.position, config.epochs or 1)
        else:
            self._num_batches = max(config.steps - state.step, 0) * world_size
        self.last_step = state.step + math.ceil(self._num_batches / world_size)

    def __iter__(self) -> Iterator[Step]:
        position, left = self._position, self._num_batches
        # Dividing by the mean batch, not by its own size, gives every anchor the same weight.
        mean_batch = self._stream.epoch_size / self._stream.batches_per_epoch
        for number in range(self._steps_done + 1, self.last_step + 1):
            spans = []
            for _ in range(min(left, self._world_size)):
                spans.append(self._stream.span_at(position))
                position = spans[-1].end
            left -= len(spans)
            is_idle = self._rank >= len(spans)
            # DDP averages gradients over all ranks, idle ones included.
            weight = 0.0 if is_idle else self._world_size / (len(spans) * mean_batch)
            span, num_anchors = spans[self._rank % len(spans)], position - spans[0].position
            yield Step(number, span, weight, is_idle, num_anchors, position, self._lr(number))

    def _lr(self, number: int) -> float:
        config = self._config
        lr = config.lr * min(1.0, number / max(config.warmup_steps, 1))
        if config.schedule == "cosine":
            lr *= (1 + math.cos(math.pi * (number - 1) / self.last_step)) / 2
        return lr
