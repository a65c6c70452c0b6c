"""Writing files so that a crash or a full disk never leaves one that passes for complete."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from signa_scale.disk.paths import hidden_sibling
from signa_scale.disk.scratch import clean_up, remove, scratch


def synchronise(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic(
    path: Path, before_switch: Callable[[], None] = lambda: None, is_scratch: bool = False
) -> Iterator[Path]:
    """Yield a free path to make a file or flat folder at; on success it replaces `path`.

    It takes over the permissions of what it replaces. A symbolic link stays, and its target is
    replaced. `before_switch` runs once the replacement is complete, and may refuse. Nothing reads
    a scratch file after a crash, so it is not forced to the disk.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch(hidden_sibling(path, "partial")) as partial:
        yield partial
        for written in [*partial.glob("[!.]*"), partial]:
            if not is_scratch:
                synchronise(written)
            _copy_permissions(path / written.relative_to(partial), written)
        before_switch()
        if partial.is_dir() and path.exists():
            _swap_folder(partial, path)
        else:
            partial.replace(path)
            if not is_scratch:
                synchronise(path.parent)


def _copy_permissions(old: Path, new: Path) -> None:
    if not old.exists():
        return
    # Only root may give a file away, and some file systems have no permissions at all.
    with suppress(OSError):
        os.chown(new, -1, old.stat().st_gid)
        os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copymode(old, new)


def _swap_folder(new: Path, path: Path) -> None:
    replaced = hidden_sibling(path, "replaced")
    remove(replaced)
    try:
        path.rename(replaced)
        new.rename(path)
    except BaseException:
        if not path.exists():
            replaced.rename(path)
        raise
    synchronise(path.parent)
    clean_up(replaced)
