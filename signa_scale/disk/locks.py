"""Locks that keep two jobs from writing the same thing. They die with their process."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from signa_scale.disk.paths import hidden_sibling
from signa_scale.errors import SignaError

UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)


class NotLocked(SignaError):
    """The lock cannot be had, so what it guards may only be read."""


class Busy(NotLocked):
    """Another job holds the lock."""


@contextmanager
def locked(lock_file: Path, busy: str | None = None) -> Iterator[None]:
    """Wait for the lock, or refuse with the message `busy`."""
    folder = lock_file.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # A soft lock would outlive a killed job, and keep its restart out.
        lock = filelock.FileLock(lock_file, fallback_to_soft=False)
        held = lock.acquire(blocking=busy is None)
    except filelock.Timeout:
        raise Busy(busy) from None
    except OSError as error:
        if error.errno in UNSUPPORTED:
            raise NotLocked(
                f"The file system of {folder} does not support locks, which keep two jobs from "
                "writing the same files. Write to another disk, or have this one mounted with "
                "locks (on Lustre, with -o flock)."
            ) from error
        if error.errno in NOT_WRITABLE:
            raise NotLocked(
                f"Cannot write in {folder}: {error.strerror}. Use a folder that you can write in."
            ) from error
        raise
    with held:
        yield


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a second job that writes `path`. No lock file is left among the user's files."""
    lock_file = hidden_sibling(path.resolve(), "lock")
    with locked(lock_file, busy=f"Another job is writing {path}."):
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()
