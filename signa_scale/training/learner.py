"""One optimiser update, and the state that a checkpoint keeps of it."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from signa_scale.config import Config, TrainConfig
from signa_scale.nn.losses import Loss, build_loss
from signa_scale.nn.model import Signa
from signa_scale.runtime.devices import require_compiler
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.replay import Replayer
from signa_scale.tensors.batch import Batch
from signa_scale.training.lagging_rows import MIN_LAGGING_ROWS, LaggingRows
from signa_scale.training.plan import Step

FIRST_WEIGHT = "model.encoder.linears.0.weight"
# That weight as training left it. Under its own name a checkpoint has it with every row caught up.
LAGGING_WEIGHT = "lagging.weight"


class Learner:
    def __init__(self, model: Signa, config: Config, runtime: Runtime) -> None:
        self.model, self._config, self._runtime = model.to(runtime.device), config, runtime
        self._optimizer = torch.optim.AdamW(_groups(model, config.train), fused=True)
        self.loss_scaler = torch.amp.GradScaler(
            runtime.device.type, enabled=runtime.precision == "fp16"
        )
        first_layer = model.encoder.linear(0)
        self._lagging = LaggingRows(first_layer.weight, self._optimizer)
        # A GPU updates every row quickly, and DDP and the loss scaler need whole gradients.
        is_plain = runtime.device.type == "cpu" and not runtime.is_distributed
        is_wide = len(first_layer.weight) >= MIN_LAGGING_ROWS
        if is_wide and is_plain and not self.loss_scaler.is_enabled():
            first_layer.read_rows = self._lagging.read
        self._forward: torch.nn.Module = model
        self._needs_rehearsal = runtime.is_distributed
        if runtime.is_distributed:
            self._forward = _replicated(model)
        accelerate = config.train.accelerate if runtime.device.type == "cuda" else "none"
        self._loss = build_loss(config.loss)
        self._loss_of_common_shapes = _summed_loss
        if accelerate == "compile" and not model.encoder.uses_edges:
            require_compiler(runtime.device)
            self._loss_of_common_shapes = torch.compile(_summed_loss, dynamic=False)
        # DDP exchanges gradients from hooks in Python, which a recording would skip.
        self._replayer = Replayer(
            runtime.device, is_enabled=accelerate != "none" and not runtime.is_distributed
        )

    def train_step(self, step: Step, batch: Batch) -> Tensor:
        """Update the weights. Returns this rank's summed loss, still on the device."""
        seed = step.span.seed_for("dropout", self._config.train.seed)
        if self._needs_rehearsal:
            # DDP regroups its gradients after its first pass, which changes the order of sums.
            # Without a rehearsal, the first step after a resume would round differently.
            with self.model.encoder.seeded_dropout(seed):
                self._backward(batch, step.loss_weight)
            self._needs_rehearsal = False
        with self.model.encoder.seeded_dropout(seed):
            if batch.has_common_shapes:
                # A recording would keep a Python number as it first was, so these are tensors.
                weight, lr = (
                    torch.full((), number, device=self._runtime.device)
                    for number in (step.loss_weight, step.lr)
                )
                undone = partial(self._undone, seed)
                loss = self._replayer.run(self._update, batch, weight, lr, undone=undone)
            else:
                loss = self._update(batch, step.loss_weight, step.lr)
        return torch.zeros_like(loss) if step.is_idle else loss

    def _update(self, batch: Batch, weight: Tensor | float, lr: Tensor | float) -> Tensor:
        loss = self._backward(batch, weight)
        is_recording = loss.is_cuda and torch.cuda.is_current_stream_capturing()
        for group in self._optimizer.param_groups:
            group.update(lr=lr * group["lr_scale"], capturable=is_recording)
        self.loss_scaler.step(self._optimizer)
        self.loss_scaler.update()
        self._lagging.update()
        return loss

    def catch_up(self) -> None:
        """Call this before the model is used for anything but training."""
        self._lagging.catch_up()

    def _backward(self, batch: Batch, weight: Tensor | float) -> Tensor:
        summed_loss = self._loss_of_common_shapes if batch.has_common_shapes else _summed_loss
        self._optimizer.zero_grad()
        with self._runtime.fast_products():
            with self._runtime.autocast():
                loss = summed_loss(self._forward, batch, self._loss)
            self.loss_scaler.scale(loss * weight).backward()
        return loss.detach()

    @contextmanager
    def _undone(self, seed: int) -> Iterator[None]:
        """Takes back the updates made inside, and the random numbers that they drew."""
        tensors, loss_scaler = list(self.tensors().values()), self.loss_scaler.state_dict()
        saved = [tensor.clone() for tensor in tensors]
        with self.model.encoder.seeded_dropout(seed):
            yield
        torch._foreach_copy_(tensors, saved)
        self.loss_scaler.load_state_dict(loss_scaler)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            state = self._optimizer.state.get(parameter, {})
            tensors |= {f"optimizer.{name}.{key}": value for key, value in state.items()}
        if self._lagging.is_behind:
            tensors[LAGGING_WEIGHT] = tensors[FIRST_WEIGHT]
            tensors[FIRST_WEIGHT] = self._lagging.current_weight()
        return tensors

    def restore(self, tensors: dict[str, Tensor], loss_scaler: dict[str, Any]) -> None:
        tensors = tensors | {FIRST_WEIGHT: tensors.get(LAGGING_WEIGHT, tensors[FIRST_WEIGHT])}
        self.model.load_state_dict(_under("model.", tensors))
        saved = self._optimizer.state_dict()
        names = (name for group in saved["param_groups"] for name in group["param_names"])
        for index, name in enumerate(names):
            if state := _under(f"optimizer.{name}.", tensors):
                saved["state"][index] = state
        self._optimizer.load_state_dict(saved)
        if self.model.encoder.linear(0).read_rows is None:
            self.catch_up()
        if loss_scaler:
            self.loss_scaler.load_state_dict(loss_scaler)


def _summed_loss(model: torch.nn.Module, batch: Batch, loss: Loss) -> Tensor:
    return loss(model(batch.x, batch.blocks), batch.pairs)


def _groups(model: Signa, config: TrainConfig) -> list[dict[str, Any]]:
    """Parameters that share a rate and a decay. Only matrices decay."""
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        scale = config.projector_lr_scale if name.startswith("projector.") else 1.0
        treatment = (
            (scale, config.weight_decay) if parameter.ndim == 2 else (config.vector_lr_scale, 0.0)
        )
        groups[treatment].append((name, parameter))
    return [
        {"params": named, "lr_scale": scale, "weight_decay": decay}
        for (scale, decay), named in groups.items()
    ]


def _replicated(model: Signa) -> torch.nn.Module:
    """DDP, told not to broadcast our constant buffers. The option's name depends on torch's age."""
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    switch: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, **switch)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # The tensors are cloned because they may be views of a file that the next checkpoint replaces.
    return {
        name.removeprefix(prefix): value.clone()
        for name, value in tensors.items()
        if name.startswith(prefix)
    }
