"""Digests of a store's files, remembered so that a large file is read for this only once."""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from signa_scale.disk.atomic import atomic
from signa_scale.disk.locks import NotLocked, locked
from signa_scale.disk.paths import cache_folder, hidden_sibling
from signa_scale.disk.space import format_bytes
from signa_scale.progress import say

CHECKSUMS = "checksums.json"
# Reading a smaller file takes milliseconds, so its time of change is not relied on.
ALWAYS_READ_BYTES = 1 << 22

# The SHA-256 of each file, by name.
type Digests = dict[str, str]


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class Checksum(BaseModel, frozen=True):
    sha256: str
    size: int
    mtime_ns: int

    @classmethod
    def of(cls, path: Path) -> "Checksum":
        size, mtime_ns = _version(path)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(sha256=digest, size=size, mtime_ns=mtime_ns)

    def still_describes(self, path: Path) -> bool:
        return _version(path) == (self.size, self.mtime_ns)


class Checksums(BaseModel, frozen=True):
    files: dict[str, Checksum] = {}
    # The digests of the labels and splits of the stores that this one replaced.
    replaced_labels: list[Digests] = []

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> "Checksums":
        names = sorted(names)
        with ThreadPoolExecutor(4) as pool:
            checksums = pool.map(Checksum.of, [folder / name for name in names])
            return cls(files=dict(zip(names, checksums, strict=True)))

    @classmethod
    def read(cls, file: Path) -> "Checksums":
        """Empty if the file is missing or damaged: digests can be computed again."""
        try:
            return cls.model_validate_json(file.read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, file: Path) -> None:
        with atomic(file) as partial:
            partial.write_text(self.model_dump_json(indent=2) + "\n")

    @property
    def digests(self) -> Digests:
        return {name: checksum.sha256 for name, checksum in self.files.items()}

    def trusted(self, folder: Path, names: Iterable[str]) -> Digests:
        """The digests of those files whose size and time of change are as recorded."""
        return {
            name: self.files[name].sha256
            for name in names
            if name in self.files and self.files[name].still_describes(folder / name)
        }


def current_digests(folder: Path, names: set[str], recorded: Checksums) -> Digests:
    """The digests of the files as they are now. A large one is read only if it may have changed."""
    large = {name for name in names if (folder / name).stat().st_size > ALWAYS_READ_BYTES}
    digests = Checksums.of(folder, names - large).digests | recorded.trusted(folder, large)
    if doubted := large - digests.keys():
        versions = frozenset((name, _version(folder / name)) for name in doubted)
        digests |= _remembered_digests(folder.resolve(), versions)
    return digests


@cache
def _remembered_digests(folder: Path, versions: frozenset[tuple[str, tuple[int, int]]]) -> Digests:
    """A command checks its store several times, and the user's cache may not be writable."""
    return _digests_through_cache(folder, {name for name, _ in versions})


def _digests_through_cache(folder: Path, names: set[str]) -> Digests:
    """A copy has new times of change. The user's cache keeps them, as the copy may be read-only."""
    key = hashlib.sha256(bytes(folder)).hexdigest()[:32]
    cache_file = cache_folder() / "checksums" / f"{key}.json"
    if (digests := Checksums.read(cache_file).trusted(folder, names)).keys() == names:
        return digests
    try:
        # One rank of a job reads the files, and the others wait for its answer.
        with locked(hidden_sibling(cache_file, "queue")):
            if (digests := Checksums.read(cache_file).trusted(folder, names)).keys() == names:
                return digests
            checksums = _read_aloud(folder, names)
            with suppress(OSError):
                checksums.write(cache_file)
            return checksums.digests
    except (NotLocked, OSError):
        return _read_aloud(folder, names).digests


def _read_aloud(folder: Path, names: set[str]) -> Checksums:
    size = sum((folder / name).stat().st_size for name in names)
    say(f"Checking that {folder} is as it was imported ({format_bytes(size)} to read)")
    return Checksums.of(folder, names)


def fingerprint(digests: Mapping[str, str], num_features: int) -> str:
    """One digest of a store, leaving out `reach`, which is derived and subject to rounding."""
    names = sorted(digests.keys() - {"reach.npy"})
    parts = [name.encode() + bytes.fromhex(digests[name]) for name in names]
    return hashlib.sha256(b"".join([str(num_features).encode(), *parts])).hexdigest()[:32]
