"""Checking for disk space before a long write."""

import shutil
from pathlib import Path

from signa_scale.errors import DiskFull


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
