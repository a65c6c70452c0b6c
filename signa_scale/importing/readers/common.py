"""What several readers need."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError

MALFORMED = (
    *(ValueError, KeyError, IndexError, TypeError, EOFError),
    *(zipfile.BadZipFile, gzip.BadGzipFile, zlib.error),
)


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Name `path` in the error if it turns out not to be what the reader expects."""
    try:
        yield path
    except MALFORMED as error:
        cause = f"it has no {error}" if type(error) is KeyError else error
        raise SignaError(f"{path} is damaged or not in the expected layout: {cause}") from error


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def open_npz(path: Path) -> Any:
    # Not np.load, which takes any other file for a pickle and suggests unpickling it.
    return np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False)


def read_csr(archive: Any, prefix: str = "") -> Any:
    parts = tuple(archive[f"{prefix}{name}"] for name in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=tuple(archive[f"{prefix}shape"]))
    matrix.check_format()
    return matrix


def unpack(archive: Path, folder: Path) -> Path:
    with reading(archive), zipfile.ZipFile(archive) as members:
        size = sum(member.file_size for member in members.infolist())
        require_space(folder, size, f"Unpacking {archive.name}")
        members.extractall(folder)
    return folder
