"""AdamW for a first layer that has far more rows than a batch of sparse features reads.

AdamW moves a row that has no gradient too, by its momentum and its decay. Those moves depend only
on the row's last moments and on a few numbers. So the row lags behind, and makes them all at once
when it is next read. Only AdamW's epsilon keeps this from being exact.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from signa_scale.disk.chunks import row_chunks

# With fewer rows, gathering the ones in use costs more than updating them all.
MIN_LAGGING_ROWS = 1 << 15
# For each row: its missed steps, their product of decays, and how far they move it by its momentum.
AT_REST = {"missed": 0.0, "decay": 1.0, "drift": 0.0}
# A row's momentum acts about this many steps after its gradient, and not at all after the second.
TYPICAL_DELAY, LONGEST_DELAY = 10, 200


class LaggingRows:
    """The moments stay in the optimiser's state. It skips `weight`, which gets no gradient."""

    def __init__(self, weight: Tensor, optimizer: torch.optim.Optimizer) -> None:
        self._weight, self._optimizer = weight, optimizer
        self._in_use: tuple[Tensor, list[Tensor]] | None = None

    @property
    def _state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self._optimizer.state[self._weight]
        return state

    @property
    def _group(self) -> dict[str, Any]:
        groups = self._optimizer.param_groups
        return next(g for g in groups if any(member is self._weight for member in g["params"]))

    @property
    def is_behind(self) -> bool:
        return "missed" in self._optimizer.state.get(self._weight, ())

    def read(self, rows: Tensor) -> Tensor:
        """These distinct rows as they should be by now. `update` follows their gradient."""
        state = self._state
        if not state:
            zeros = {name: torch.zeros_like(self._weight) for name in ("exp_avg", "exp_avg_sq")}
            state.update(zeros, step=torch.zeros(()))
        if not self.is_behind:
            state |= {name: torch.full((len(self._weight), 1), v) for name, v in AT_REST.items()}
        self._in_use = rows, self._caught_up(rows)
        return self._in_use[1][0].requires_grad_()

    @torch.no_grad()
    def update(self) -> None:
        if self._in_use is None:
            return
        (rows, current), self._in_use = self._in_use, None
        (weight, mean, square), state, group = current, self._state, self._group
        assert weight.grad is not None
        beta1, beta2 = group["betas"]
        settings = {
            name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")
        }
        adamw(
            *([weight], [weight.grad], [mean], [square], [], [state["step"]]),
            fused=True,
            beta1=beta1,
            beta2=beta2,
            **settings,
        )
        step, decay = float(state["step"]), 1 - group["lr"] * group["weight_decay"]
        rate = group["lr"] * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        fading = (beta1 / math.sqrt(beta2)) ** state["missed"].add_(1).clamp(max=LONGEST_DELAY)
        state["drift"].mul_(decay).add_(fading, alpha=rate)
        state["decay"].mul_(decay)
        self._store(rows, current)

    def current_weight(self) -> Tensor:
        """A copy with every row caught up. Catching up in place would change later rounding."""
        weight = torch.empty_like(self._weight)
        for rows in row_chunks(*weight.shape):
            weight[rows] = self._caught_up(torch.arange(rows.start, rows.stop))[0]
        return weight

    def catch_up(self) -> None:
        """Leave the weight and its moments as plain AdamW would have them."""
        if not self.is_behind:
            return
        for piece in row_chunks(*self._weight.shape):
            rows = torch.arange(piece.start, piece.stop, device=self._weight.device)
            self._store(rows, self._caught_up(rows))
        for name in AT_REST:
            del self._state[name]

    def _tables(self) -> list[Tensor]:
        return [self._weight.detach(), self._state["exp_avg"], self._state["exp_avg_sq"]]

    def _caught_up(self, rows: Tensor) -> list[Tensor]:
        """Copies of some rows of the weight and of its two moments."""
        state, (beta1, beta2) = self._state, self._group["betas"]
        weight, mean, square = (table.index_select(0, rows) for table in self._tables())
        missed, decay, drift = (state[name][rows] for name in AT_REST)
        typical_step = state["step"] - missed + missed.clamp(1, TYPICAL_DELAY)
        epsilon = self._group["eps"] * (1 - beta2**typical_step).sqrt()
        weight.mul_(decay).addcdiv_(mean * drift, square.sqrt().add_(epsilon), value=-1)
        mean.mul_(beta1 ** missed.clamp(max=LONGEST_DELAY))
        return [weight, mean, square.mul_(beta2**missed)]

    def _store(self, rows: Tensor, current: list[Tensor]) -> None:
        for table, values in zip(self._tables(), current, strict=True):
            table.index_copy_(0, rows, values)
        for name, value in AT_REST.items():
            self._state[name].index_fill_(0, rows, value)
