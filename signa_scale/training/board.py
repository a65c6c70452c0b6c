"""Optional TensorBoard logging."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from signa_scale.errors import SignaError

Records = Sequence[Mapping[str, float]]


def require_tensorboard() -> None:
    try:
        import torch.utils.tensorboard  # noqa: F401
    except ImportError as error:
        raise SignaError("train.tensorboard needs TensorBoard: pip install tensorboard.") from error


@contextmanager
def tensorboard_log(folder: Path, steps_done: int) -> Iterator[Callable[[Records], None]]:
    """A function that logs records. Steps that a crash lost are purged from the view."""
    from torch.utils.tensorboard import SummaryWriter

    def log(records: Records) -> None:
        for record in records:
            for name in record.keys() - {"step"}:
                writer.add_scalar(name, record[name], record["step"])

    with SummaryWriter(folder, purge_step=steps_done + 1) as writer:
        yield log
