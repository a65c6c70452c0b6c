"""Where our own files go."""

import os
from pathlib import Path

type PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("SIGNA_CACHE") or user_cache / "signa-scale").expanduser()


def hidden_sibling(path: Path, suffix: str) -> Path:
    """A scratch name beside `path`. The word `signa` in it shows that whatever has it is ours."""
    path = path.absolute()
    return path.with_name(f".{path.name}.signa.{suffix}")
