"""Fetching a publisher's file. It appears under its name only once it is whole and well-formed."""

import http.client
import ssl
import time
import urllib.error
import urllib.request
import zipfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from signa_scale.disk.atomic import atomic
from signa_scale.disk.npy import map_array
from signa_scale.disk.paths import hidden_sibling
from signa_scale.disk.space import format_bytes, require_space
from signa_scale.errors import SignaError
from signa_scale.importing.readers.common import read_json, reading
from signa_scale.progress import Bar, say

TIMEOUT_SECONDS = 30
# The pauses between attempts. They start again from the first when an attempt has got further.
RETRY_SECONDS = (0.5, 2.0, 6.0)
MAX_RETRY_AFTER_SECONDS = 60
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
NETWORK_ERRORS = (
    *(urllib.error.URLError, http.client.HTTPException),
    *(ConnectionError, TimeoutError, ssl.SSLError),
)


def download(url: str, path: Path) -> None:
    """Raises SignaError if the server cannot be reached or sends something else.

    What has arrived is kept beside `path`, and the next call continues it.
    """
    say(f"Downloading {url}")
    path.parent.mkdir(parents=True, exist_ok=True)
    transfer = Transfer(url, path)
    try:
        _fetch_with_retries(transfer)
    except SignaError:
        if transfer.num_received == 0 or not transfer.server_resumes:
            transfer.discard()
        raise
    try:
        _check(transfer.file, path.suffix)
    except SignaError as error:
        with transfer.file.open("rb") as file:
            is_page = file.read(256).lstrip().startswith(b"<")
        transfer.discard()
        got = "a web page" if is_page else "a cut-off or damaged file"
        raise SignaError(f"the server sent {got}") from error
    with atomic(path) as partial:
        transfer.file.replace(partial)
    transfer.discard()


class Version(BaseModel, frozen=True):
    """What identifies the file on the server, so that pieces of two versions are never joined."""

    url: str
    size: int | None
    stamp: str | None

    @classmethod
    def of(cls, url: str, response: http.client.HTTPResponse) -> "Version":
        headers = response.headers
        is_part = response.status == http.HTTPStatus.PARTIAL_CONTENT
        size = headers.get("Content-Range" if is_part else "Content-Length", "").split("/")[-1]
        stamp = headers.get("ETag") or headers.get("Last-Modified")
        return cls(url=url, size=int(size) if size.isdecimal() else None, stamp=stamp)


class Transfer:
    """The bytes that have arrived so far, and the version that they belong to."""

    def __init__(self, url: str, path: Path) -> None:
        self.url, self.file, self._name = url, hidden_sibling(path, "download"), path.name
        self._version_file = hidden_sibling(path, "version")
        self.server_resumes = True

    @property
    def num_received(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def discard(self) -> None:
        self.file.unlink(missing_ok=True)
        self._version_file.unlink(missing_ok=True)

    def fetch(self) -> None:
        """Make one attempt at the rest of the file."""
        with self._rest() or self._start_again(self._request({})) as response:
            size, start = Version.of(self.url, response).size, self.num_received
            require_space(self.file, (size or start) - start, f"Downloading {self._name}")
            with self.file.open("ab") as file, Bar(self._name, size, start, format_bytes) as bar:
                while piece := response.read1(1 << 20):
                    file.write(piece)
                    bar.update(file.tell())
        if size is not None and self.num_received < size:
            raise ConnectionError(
                f"the connection closed after {self.num_received:,} of {size:,} bytes"
            )

    def _request(self, headers: dict[str, str]) -> http.client.HTTPResponse:
        request = urllib.request.Request(self.url, headers={"User-Agent": "signa-scale"} | headers)
        response: http.client.HTTPResponse = urllib.request.urlopen(request, None, TIMEOUT_SECONDS)
        return response

    def _start_again(self, response: http.client.HTTPResponse) -> http.client.HTTPResponse:
        self.discard()
        self._version_file.write_text(Version.of(self.url, response).model_dump_json())
        return response

    def _rest(self) -> http.client.HTTPResponse | None:
        """A response that completes what has arrived, or None if that cannot be continued."""
        start, known = self.num_received, self._known_version()
        if known is None or known.url != self.url or not 0 < start < (known.size or 0):
            return None
        try:
            response = self._request({"Range": f"bytes={start}-"})
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
            return None
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            self.server_resumes = False
            return self._start_again(response)
        begins_there = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if begins_there and Version.of(self.url, response) == known:
            return response
        response.close()
        return None

    def _known_version(self) -> Version | None:
        with suppress(FileNotFoundError, ValidationError):
            return Version.model_validate_json(self._version_file.read_bytes())
        return None


def _fetch_with_retries(transfer: Transfer) -> None:
    pauses, furthest = iter(RETRY_SECONDS), transfer.num_received
    while True:
        try:
            return transfer.fetch()
        except NETWORK_ERRORS as error:
            if transfer.num_received > furthest:
                pauses, furthest = iter(RETRY_SECONDS), transfer.num_received
            reason = error.reason if type(error) is urllib.error.URLError else error
            if (pause := _pause_after(error, next(pauses, None))) is None:
                raise SignaError(str(reason)) from error
            say(f"The download stopped ({reason}). Trying again in {pause:g} s.")
            time.sleep(pause)
        except ValueError as error:
            # That is how urllib refuses an address, which may be one that a redirect gave.
            raise SignaError(str(error)) from error


def _pause_after(error: Exception, planned: float | None) -> float | None:
    """How long to wait before the next attempt, or None if there should be none."""
    if planned is None or not isinstance(error, urllib.error.HTTPError):
        return planned
    if error.code not in PASSING_STATUSES:
        return None
    asked = error.headers.get("Retry-After", "")
    return min(int(asked), MAX_RETRY_AFTER_SECONDS) if asked.isdecimal() else planned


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
