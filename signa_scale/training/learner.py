"""One optimiser update, and the state that a checkpoint keeps of it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from signa_scale.batch import Batch
from signa_scale.config import TrainConfig
from signa_scale.nn.loss import norm_jsd
from signa_scale.nn.model import Signa
from signa_scale.permutation import derive_seed
from signa_scale.runtime import Runtime
from signa_scale.training.plan import Step


class Learner:
    def __init__(self, model: Signa, config: TrainConfig, runtime: Runtime) -> None:
        self.model, self._seed, self._runtime = model.to(runtime.device), config.seed, runtime
        self._optimizer = torch.optim.AdamW(
            model.parameters(), config.lr, weight_decay=config.weight_decay, fused=True
        )
        self.loss_scaler = torch.amp.GradScaler(
            runtime.device.type, enabled=runtime.precision == "fp16"
        )
        self._forward: torch.nn.Module = model
        if runtime.control is not None:
            self._forward = DistributedDataParallel(model, gradient_as_bucket_view=True)

    def train_step(self, step: Step, batch: Batch) -> Tensor:
        """Update the weights. Returns this rank's summed loss, still on the device."""
        self._optimizer.zero_grad()
        self._optimizer.param_groups[0]["lr"] = step.lr
        self.model.encoder.seed_dropout(derive_seed(self._seed, "dropout", step.span.position))
        with self._runtime.autocast():
            loss = norm_jsd(self._forward(batch.x, batch.blocks), batch.pairs)
        self.loss_scaler.scale(loss * step.loss_weight).backward()
        self.loss_scaler.step(self._optimizer)
        self.loss_scaler.update()
        return loss.detach() * (not step.is_idle)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            state = self._optimizer.state.get(parameter, {})
            tensors |= {f"optimizer.{name}.{key}": value for key, value in state.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor], loss_scaler: dict[str, Any]) -> None:
        self.model.load_state_dict(_under("model.", tensors))
        saved = self._optimizer.state_dict()
        for index, (name, _) in enumerate(self.model.named_parameters()):
            if state := _under(f"optimizer.{name}.", tensors):
                saved["state"][index] = state
        self._optimizer.load_state_dict(saved)
        if loss_scaler:
            self.loss_scaler.load_state_dict(loss_scaler)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Cloned: what safetensors returns may be a view of a file that the next checkpoint replaces.
    return {
        name.removeprefix(prefix): value.clone()
        for name, value in tensors.items()
        if name.startswith(prefix)
    }
