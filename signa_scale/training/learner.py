"""One optimiser update, and the state that a checkpoint keeps of it."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from signa_scale.batch import Batch
from signa_scale.config import Config, TrainConfig
from signa_scale.nn.loss import contrastive_loss
from signa_scale.nn.model import Signa
from signa_scale.permutation import derive_seed
from signa_scale.runtime import Runtime
from signa_scale.training.plan import Step
from signa_scale.training.replay import Replayer


class Learner:
    def __init__(self, model: Signa, config: Config, runtime: Runtime) -> None:
        self.model, self._config, self._runtime = model.to(runtime.device), config, runtime
        self._optimizer = torch.optim.AdamW(_groups(model, config.train), fused=True)
        self.loss_scaler = torch.amp.GradScaler(
            runtime.device.type, enabled=runtime.precision == "fp16"
        )
        self._forward: torch.nn.Module = model
        self._needs_rehearsal = runtime.is_distributed
        if runtime.is_distributed:
            self._forward = _replicated(model)
        self._loss = self._summed_loss
        self._replayer: Replayer | None = None
        if runtime.device.type == "cuda" and config.model.encoder == "mlp":
            self.accelerate(config.train.accelerate)

    def accelerate(self, how: str) -> None:
        if how == "compile":
            self._loss = torch.compile(self._summed_loss)
        elif how == "cuda_graphs" and not self._runtime.is_distributed:
            self._replayer = Replayer(self._backward, self.model.parameters())

    def train_step(self, step: Step, batch: Batch) -> Tensor:
        """Update the weights. Returns this rank's summed loss, still on the device."""
        if self._needs_rehearsal:
            # DDP regroups its gradients after its first pass, which changes the order of sums.
            # Without a rehearsal, the first step after a resume would round differently.
            self._backward(batch, step.loss_weight)
            self._needs_rehearsal = False
        backward: Callable[[float], Tensor] = partial(self._backward, batch)
        if self._replayer is not None and isinstance(batch.x, Tensor):
            backward = self._replayer.prepare(batch)
        self.model.encoder.seed_dropout(
            derive_seed(self._config.train.seed, "dropout", step.span.position)
        )
        loss = backward(step.loss_weight)
        for group in self._optimizer.param_groups:
            group["lr"] = step.lr * group["lr_scale"]
        self.loss_scaler.step(self._optimizer)
        self.loss_scaler.update()
        return loss * (not step.is_idle)

    def _summed_loss(self, batch: Batch) -> Tensor:
        z = self._forward(batch.x, batch.blocks)
        return contrastive_loss(z, batch.pairs, self._config.loss)

    def _backward(self, batch: Batch, weight: Tensor | float) -> Tensor:
        self._optimizer.zero_grad()
        with self._runtime.fast_products():
            with self._runtime.autocast():
                loss = self._loss(batch)
            self.loss_scaler.scale(loss * weight).backward()
        return loss.detach()

    def tensors(self) -> dict[str, Tensor]:
        tensors = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            state = self._optimizer.state.get(parameter, {})
            tensors |= {f"optimizer.{name}.{key}": value for key, value in state.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor], loss_scaler: dict[str, Any]) -> None:
        self.model.load_state_dict(_under("model.", tensors))
        saved = self._optimizer.state_dict()
        names = (name for group in saved["param_groups"] for name in group["param_names"])
        for index, name in enumerate(names):
            if state := _under(f"optimizer.{name}.", tensors):
                saved["state"][index] = state
        self._optimizer.load_state_dict(saved)
        if loss_scaler:
            self.loss_scaler.load_state_dict(loss_scaler)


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
    """DDP, without its broadcast of our constant buffers each step. Torch renamed the switch."""
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    switch: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, **switch)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Cloned: what safetensors returns may be a view of a file that the next checkpoint replaces.
    return {
        name.removeprefix(prefix): value.clone()
        for name, value in tensors.items()
        if name.startswith(prefix)
    }
