"""Writing files so that a crash or a full disk never leaves one that passes for complete."""

import gc
import json
import os
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from signa_scale.errors import DiskFull, SignaError
from signa_scale.nfs import is_there, remove_tree
from signa_scale.progress import say

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]

# Small enough that the allocator reuses a chunk's memory rather than mapping it afresh.
CHUNK_VALUES = 1 << 21
FLOAT_TYPES: dict[str, np.dtype[Any]] = {"fp32": np.dtype("float32"), "fp16": np.dtype("float16")}


def chunks(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def row_chunks(num_rows: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover `num_rows` rows, a bounded number of values at a time."""
    return chunks(num_rows, max(1, CHUNK_VALUES // max(width, 1)))


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("SIGNA_CACHE") or user_cache / "signa-scale").expanduser()


def hidden_sibling(path: Path, suffix: str) -> Path:
    """A scratch name beside `path`. The word `signa` in it shows that whatever has it is ours."""
    path = path.absolute()
    return path.with_name(f".{path.name}.signa.{suffix}")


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
        # So may a reference cycle.
        gc.collect()
        try:
            remove(path)
        except OSError as error:
            say(f"Could not remove {path}: {error.strerror}. It is scratch, and can be deleted.")


def synchronise(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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


@contextmanager
def atomic(path: Path, before_switch: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yield a free path to make a file or flat folder at; on success it replaces `path`.

    It takes over the permissions of what it replaces. A symbolic link stays, and its target is
    replaced. `before_switch` runs once the replacement is complete, and may refuse.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch(hidden_sibling(path, "partial")) as partial:
        yield partial
        for written in [*partial.glob("[!.]*"), partial]:
            synchronise(written)
            _copy_permissions(path / written.relative_to(partial), written)
        before_switch()
        if partial.is_dir() and path.exists():
            _swap_folder(partial, path)
        else:
            partial.replace(path)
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


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n")


def parse_versioned(text: str | bytes, path: Path, supported: int) -> dict[str, Any]:
    """The fields of a JSON record, once its `format_version` is known to be readable."""
    try:
        record: dict[str, Any] = json.loads(text)
        version = int(record.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SignaError(f"{path} is damaged, or was not written by signa-scale.") from error
    if version > supported:
        raise SignaError(
            f"{path} has format version {version}, and this release reads up to {supported}. "
            "Upgrade signa-scale."
        )
    return record


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def require_space(path: Path, needed: int, purpose: str) -> None:
    folder = next(folder for folder in path.resolve().parents if folder.exists())
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise DiskFull(
            f"{purpose} needs {format_bytes(needed)} of disk, and {folder} has "
            f"{format_bytes(free)} free. Free some space, or write to another disk."
        )


def map_array(path: Path) -> Array:
    """Memory-map a `.npy` file read-only."""
    if not is_there(path):
        raise SignaError(f"{path} does not exist.")
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise SignaError(f"{path} is not a complete .npy file: {error}") from error


def write_array_header(file: BinaryIO, shape: tuple[int, ...], dtype: DTypeLike) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


class ArrayWriter:
    """A `.npy` file that grows by rows.

    It uses plain writes: a writable memory map turns a full disk into SIGBUS.
    """

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.num_rows = 0
        self._dtype, self._row_shape = dtype, row_shape
        self._file = path.open("wb")
        write_array_header(self._file, (0, *row_shape), dtype)

    def append(self, rows: Array) -> None:
        self._file.write(np.ascontiguousarray(rows, self._dtype).data)
        self.num_rows += len(rows)

    def __enter__(self) -> "ArrayWriter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            # NumPy pads the header so that the row count can grow in place.
            self._file.seek(0)
            write_array_header(self._file, (self.num_rows, *self._row_shape), self._dtype)


def write_array(path: Path, array: Array, dtype: DTypeLike) -> None:
    with ArrayWriter(path, dtype, array.shape[1:]) as writer:
        for rows in row_chunks(len(array), array[:1].size):
            writer.append(array[rows])


def narrow(values: Array, dtype: DTypeLike, what: str, rows: Array | range) -> Array:
    """`values` as `dtype`, refusing any that are not finite or would not stay so.

    `rows[i]` is the node that `values[i]` belongs to.
    """
    with np.errstate(over="ignore"):
        narrowed = values.astype(dtype, copy=False)
    finite = np.isfinite(narrowed)
    if finite.all():
        return narrowed
    where = np.unravel_index(finite.argmin(), finite.shape)
    cause = "is not a finite number"
    if np.isfinite(values[where]):
        cause = f"does not fit in {narrowed.dtype}; use a wider type or rescale it"
    raise SignaError(f"Node {rows[where[0]]} has the {what} value {values[where]}, which {cause}.")
