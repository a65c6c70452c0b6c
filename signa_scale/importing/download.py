"""Fetching a publisher's file. It appears under its name only once it is whole and well-formed."""

import zipfile
from pathlib import Path

from signa_scale.errors import SignaError
from signa_scale.files import atomic, map_array
from signa_scale.importing.readers.common import read_json, reading
from signa_scale.progress import say

TIMEOUT_SECONDS = 30


def download(url: str, path: Path) -> None:
    """Raises OSError if the server cannot be reached, and SignaError if it sends something else."""
    import pooch

    say(f"Downloading {url}")
    with atomic(path) as partial:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 20)(url, str(partial), None)
        try:
            _check(partial, path.suffix)
        except SignaError as error:
            with partial.open("rb") as file:
                is_page = file.read(256).lstrip().startswith(b"<")
            got = "a web page" if is_page else "a cut-off or damaged file"
            raise SignaError(f"the server sent {got}") from error


def _check(path: Path, suffix: str) -> None:
    # No publisher gives a checksum, so the format is checked here and the shapes later.
    if suffix == ".npy":
        map_array(path)
    elif suffix == ".json":
        read_json(path)
    else:
        with reading(path), zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a member fails its checksum")
