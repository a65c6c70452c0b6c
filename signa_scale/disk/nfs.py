"""Finding and removing files in ways that also work on NFS, as a cluster's disks often are."""

import os
import time
from contextlib import suppress
from pathlib import Path

# A file that is removed while it is open or mapped lingers under this prefix until it is released.
LINGERING = ".nfs"
# How long to wait for a file that another machine is known to have made.
PATIENCE_SECONDS = 20.0


def is_there(path: Path, patience: float = 0.0) -> bool:
    """Whether `path` exists, even if this machine remembers that it did not."""
    deadline = time.monotonic() + patience
    while not path.exists():
        # Opening a folder makes an NFS client check its cached entries against the server.
        for folder in reversed(path.absolute().parents):
            with suppress(OSError), os.scandir(folder):
                pass
        if time.monotonic() >= deadline:
            return path.exists()
        time.sleep(0.05)
    return True


def remove_tree(folder: Path, exit_path: Path) -> None:
    """Remove `folder`, though another process on this machine may still map one of its files.

    Such a file would linger, and keep the folder from being removed. So each file is first moved
    to `exit_path`, outside the folder, where the system clears it once it is released.
    """
    for entry in list(folder.iterdir()):
        if entry.is_symlink() or entry.name.startswith(LINGERING):
            entry.unlink(missing_ok=True)
        elif entry.is_dir():
            remove_tree(entry, exit_path)
        else:
            entry.replace(exit_path).unlink()
    folder.rmdir()
