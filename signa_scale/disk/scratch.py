"""Scratch files and folders, which are removed when the work ends or fails."""

import gc
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from signa_scale.disk.nfs import LINGERING, remove_tree
from signa_scale.disk.paths import hidden_sibling
from signa_scale.progress import say


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path, hidden_sibling(path, "removed"))
    else:
        path.unlink(missing_ok=True)


def clean_up(path: Path, failure: BaseException | None = None) -> None:
    """Remove a scratch path. Failing to do so costs neither the result nor the error at hand."""
    # On NFS a file lingers while it is mapped, and an error's frames may still hold the map.
    while failure is not None:
        traceback.clear_frames(failure.__traceback__)
        failure = failure.__context__
    try:
        remove(path)
    except OSError:
        # A reference cycle may hold a map too.
        gc.collect()
        try:
            remove(path)
        except OSError as error:
            say(f"Could not remove {path}: {error.strerror}. It is scratch, and can be deleted.")
    if any(path.parent.glob(f"{LINGERING}*")):
        # PyG's loaders are reference cycles, so only a collection releases the files they map.
        gc.collect()


@contextmanager
def _removed_after(path: Path) -> Iterator[Path]:
    try:
        yield path
    except BaseException as failure:
        clean_up(path, failure)
        raise
    clean_up(path)


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """A path that is free on entry and on exit. Its fixed name lets a retry clear up a crash."""
    remove(path)
    with _removed_after(path):
        yield path


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    with scratch(path):
        path.mkdir(parents=True)
        yield path


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Scratch space in TMPDIR, for a job that has no folder of its own to write in."""
    with _removed_after(Path(tempfile.mkdtemp(prefix="signa-"))) as folder:
        yield folder
