"""The training loop: steps, the log, checkpoints, and stopping safely."""

import math
import signal
import time
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from signa_scale.config import TrainConfig
from signa_scale.errors import Interrupted, SignaError
from signa_scale.progress import Bar, say
from signa_scale.runtime.process import Runtime
from signa_scale.store.run import Run, TrainingState
from signa_scale.tensors.batch import Batch
from signa_scale.training.board import Records
from signa_scale.training.learner import Learner
from signa_scale.training.plan import Step
from signa_scale.training.signals import StopRequest

# Reading a loss makes the host wait for the GPU, so losses are read in groups there.
GPU_STEPS_PER_REPORT = 50
# Checkpoints go by time unless train.checkpoint_every is set, since a GPU's steps are far shorter.
CHECKPOINT_SECONDS = 60.0


class Trainer:
    def __init__(
        self,
        learner: Learner,
        run: Run,
        state: TrainingState,
        runtime: Runtime,
        config: TrainConfig,
        validate: Callable[[], float],
        logs: Sequence[Callable[[Records], None]],
    ) -> None:
        self._learner, self._run, self._state, self._runtime = learner, run, state, runtime
        self._config, self._validate, self._logs = config, validate, logs
        self._saved_step = state.step
        self._steps_per_report = GPU_STEPS_PER_REPORT if runtime.device.type == "cuda" else 1
        self._reported_at = self._saved_at = 0.0

    def train(self, batches: Iterable[tuple[Step, Batch]], last_step: int) -> None:
        pending: list[tuple[Step, Tensor]] = []
        self._reported_at = self._saved_at = time.perf_counter()
        with StopRequest() as stop, Bar("Training", last_step, self._state.step) as bar:
            for step, batch in batches:
                pending.append((step, self._learner.train_step(step, batch)))
                finished = step.number == last_step
                every = self._config.validate_every
                validates = every is not None and (finished or step.number % every == 0)
                stopping, is_due = self._vote(stop.signal_number != 0, self._is_due(step))
                saves = finished or validates or is_due or stopping
                if finished or validates:
                    self._learner.catch_up()
                if saves or len(pending) == self._steps_per_report:
                    self._report(pending, validates, bar)
                    pending.clear()
                if saves:
                    self._checkpoint(finished)
                if stopping:
                    raise Interrupted(
                        f"Stopped after step {step.number:,}, with a checkpoint. "
                        "Continue with --resume.",
                        stop.signal_number or signal.SIGTERM,
                    )

    def _is_due(self, step: Step) -> bool:
        if (every := self._config.checkpoint_every) is not None:
            return step.number % every == 0
        return time.perf_counter() - self._saved_at >= CHECKPOINT_SECONDS

    def _vote(self, *wishes: bool) -> list[bool]:
        """For each wish, whether any rank has it. The votes never touch the GPU."""
        return [votes > 0 for votes in self._runtime.sum(torch.tensor(wishes).int()).tolist()]

    def _report(self, pending: list[tuple[Step, Tensor]], validates: bool, bar: Bar) -> None:
        """Log the pending steps."""
        totals = self._runtime.sum(torch.stack([loss for _, loss in pending]).cpu()).tolist()
        now, state, records = time.perf_counter(), self._state, []
        seconds, self._reported_at = (now - self._reported_at) / len(pending), now
        for (step, _), total in zip(pending, totals, strict=True):
            if not math.isfinite(total):
                raise self._diverged("loss is", step.number)
            state.step, state.position = step.number, step.end
            state.loss, state.seconds = total / step.num_anchors, state.seconds + seconds
            speed = step.num_anchors / seconds
            records.append(
                {
                    "step": step.number,
                    "loss": state.loss,
                    "seconds": round(state.seconds, 4),
                    "anchors_per_second": round(speed, 1),
                    "anchors": step.end,
                    "lr": step.lr,
                }
            )
        state.validation_micro_f1 = self._validate() if validates else None
        if state.validation_micro_f1 is not None:
            records[-1]["validation_micro_f1"] = state.validation_micro_f1
            say(f"Step {state.step:,}: validation micro-F1 {100 * state.validation_micro_f1:.2f}")
            self._reported_at = time.perf_counter()
        for log in self._logs:
            log(records)
        bar.update(state.step, f"loss {state.loss:.4f}  {speed:,.0f} anchors/s")

    def _checkpoint(self, finished: bool) -> None:
        state, tensors = self._state, self._learner.tensors()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self._diverged("weights are", state.step)
        state.finished, state.loss_scaler = finished, self._learner.loss_scaler.state_dict()
        self._runtime.lead(lambda: self._run.save_checkpoint(tensors, state))
        self._saved_step, self._saved_at = state.step, time.perf_counter()

    def _diverged(self, subject: str, step: int) -> SignaError:
        kept = f"The checkpoint of step {self._saved_step:,} is kept." if self._saved_step else ""
        return SignaError(
            f"The {subject} not finite at step {step:,}. Lower train.lr, use "
            f"train.precision=fp32, or change features.scaling. {kept}".strip()
        )
