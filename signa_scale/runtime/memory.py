"""How much of a memory-mapped file can stay in memory, and reading one that cannot."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from signa_scale.disk.chunks import Array

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
# By the controller's name in OWN_CGROUPS, which version 2 of cgroups leaves empty.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def page_cache_room() -> int:
    """Bytes that mapped files may take. A container's or a job's limit counts them too."""
    own = psutil.Process().memory_info()
    private = own.rss - getattr(own, "shared", 0)
    within_limits = (max(limit - private, limit // 4) for limit in _cgroup_limits())
    return int(min([psutil.virtual_memory().available, *within_limits]))


def _cgroup_limits() -> Iterator[int]:
    """psutil reports the whole machine, whatever the limits of this process and its parents."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in LIMIT_FILES:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            file = CGROUP_ROOT / controller / folder / LIMIT_FILES[controller]
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


@contextmanager
def read_at_random(*arrays: Array) -> Iterator[bool]:
    """For reading scattered rows. Yields whether the arrays are too large to stay in memory.

    The kernel reads a hundred kilobytes or more around each row that it lacks. That soon brings in
    files that fit, but for larger ones it is wasted, and is switched off.
    """
    exceeds_memory = sum(array.nbytes for array in arrays) > page_cache_room()
    mappings = [found for array in arrays if exceeds_memory and (found := _mapping_of(array))]
    for mapping in mappings:
        mapping.madvise(mmap.MADV_RANDOM)
    try:
        yield exceeds_memory
    finally:
        for mapping in mappings:
            mapping.madvise(mmap.MADV_NORMAL)


def _mapping_of(array: Array) -> mmap.mmap | None:
    owner: object = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = getattr(owner, "base", None)
    return owner
