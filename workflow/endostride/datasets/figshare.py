"""Downloads from Figshare that resume, verify themselves and give up with a reason."""

import hashlib
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import requests

from endostride.errors import StudyError
from endostride.formats.atomic import write_text
from endostride.formats.dataset import Download
from endostride.progress import Progress

log = logging.getLogger(__name__)
Result = TypeVar("Result")

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 1.0
_TIMEOUT_SECONDS = 60
_MEGABYTE = 1_000_000


class _Refused(Exception):
    """Asking again would not help."""


class _Failed(Exception):
    """Asking again may help."""


def published_files(url: str, cache: Path) -> dict[str, Download]:
    """The article's files by name. The answer is kept in `cache`, and asked for only once."""
    if not cache.exists():

        def ask() -> str:
            with _get(url, {}) as response:
                return json.dumps({"files": response.json()["files"]}, indent=1)

        write_text(cache, _with_retries(ask, "The list of files", url, cache.parent))
    return {
        file["name"]: Download(
            name=file["name"], size=file["size"], md5=file["computed_md5"], url=file["download_url"]
        )
        for file in json.loads(cache.read_bytes())["files"]
    }


def fetch(download: Download, path: Path) -> None:
    """Leaves a verified copy at `path`. Until then the bytes are in `path`.part."""
    if path.exists():
        if fault := _fault(path, download):
            raise StudyError(f"{path} {fault}. Delete it, and it is downloaded again.")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(path.name + ".part")
    part.touch()

    def attempt() -> None:
        # A connection that broke after bringing new bytes does not use up an attempt.
        while (before := part.stat().st_size) < download.size:
            try:
                _append(download, part)
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
                log.warning("%s: the connection broke (%s)", download.name, error)
            if part.stat().st_size <= before:
                raise _Failed(f"it is truncated at {before:,} of {download.size:,} bytes")
        if fault := _fault(part, download):
            part.write_bytes(b"")
            raise _Failed(f"what arrived {fault}")

    _with_retries(attempt, download.name, download.url, path.parent)
    part.replace(path)


def _append(download: Download, part: Path) -> None:
    have = part.stat().st_size
    # Always from the published address: the signed one that it redirects to expires.
    with _get(download.url, {"Range": f"bytes={have}-"} if have else {}) as response:
        resumed = response.status_code == 206
        progress = Progress(f"MB of {download.name}", (download.size - have) // _MEGABYTE)
        with part.open("ab" if resumed else "wb") as file:
            for chunk in response.iter_content(_MEGABYTE):
                file.write(chunk)
                progress.advance()
                if file.tell() > download.size:
                    return


def _get(url: str, headers: dict[str, str]) -> requests.Response:
    headers = {"Accept-Encoding": "identity", **headers}
    response = requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    status = response.status_code
    if status in (200, 206):
        return response
    response.close()
    if status == 202:
        raise _Failed("the server sent an empty HTTP 202 in place of the file")
    temporary = status >= 500 or status in (408, 429)
    raise (_Failed if temporary else _Refused)(f"the server answered HTTP {status}")


def _fault(path: Path, download: Download) -> str | None:
    if (size := path.stat().st_size) != download.size:
        word = "truncated" if size < download.size else "too long"
        return f"is {word}: {size:,} bytes, where {download.size:,} are published"
    with path.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if md5 == download.md5 else f"has MD5 {md5}, where {download.md5} is published"


def _with_retries(action: Callable[[], Result], what: str, url: str, folder: Path) -> Result:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return action()
        except (_Refused, _Failed, requests.RequestException) as error:
            reason = str(error)
            if isinstance(error, _Refused) or attempt == ATTEMPTS:
                break
            log.warning("%s: %s; trying again", what, reason)
            time.sleep(FIRST_WAIT_SECONDS * 2 ** (attempt - 1))
    raise StudyError(
        f"{what} could not be downloaded from {url} in {attempt} attempt(s): {reason}. "
        f"Try later, or place the files in {folder} by hand and set download: false."
    )
