"""Downloads files from Figshare. A download resumes, verifies itself and gives up with a reason."""

import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import requests
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from endostride.errors import StudyError
from endostride.formats.atomic import write_text
from endostride.formats.dataset import Download
from endostride.progress import Progress

log = logging.getLogger(__name__)
Result = TypeVar("Result")

ATTEMPTS = 20
"""How often a job tries. The waits add up to about an hour."""
ATTEMPTS_WHILE_PLANNING = 5
"""Fewer, since someone is waiting at the terminal."""
FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 300
_LONGEST_ASKED_WAIT_SECONDS = 3600
_TIMEOUT_SECONDS = 60
_RETRIED_STATUSES = frozenset(
    {
        HTTPStatus.ACCEPTED,
        HTTPStatus.REQUEST_TIMEOUT,
        HTTPStatus.TOO_MANY_REQUESTS,
        *range(500, 1000),
    }
)
"""Figshare at times answers 202 (accepted) with no content, and sends the file later."""
_MEGABYTE = 1_000_000
_MOST_WRONG_COPIES = 3
"""Each can cost the whole file, so fewer are tried than `ATTEMPTS`."""


class _Refused(Exception):
    """Asking again would not help."""


class _Failed(Exception):
    """Asking again may help, after `wait` seconds if the server said so."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Listing:
    """The files of the Figshare article at `url`.

    The list is kept in the file `cache`. It is asked for again, once, if it lacks a name.
    """

    def __init__(self, url: str, cache: Path) -> None:
        self._url = url.rstrip("/")
        self._cache = cache
        self._asked = False
        self._files = self._by_name(json.loads(cache.read_bytes())) if cache.exists() else {}

    def get(self, name: str) -> Download | None:
        """Returns the file with this name, or None if the article lists none.

        A name such as ".zip" stands for the first file with that ending.
        """
        if not self._find(name) and not self._asked:
            self._asked = True
            try:
                self._refresh()
            except StudyError as error:
                if not self._files:
                    raise
                log.warning("%s The list in %s is used.", error, self._cache)
        return self._find(name)

    def _find(self, name: str) -> Download | None:
        if name in self._files:
            return self._files[name]
        return next((file for file in self._files.values() if Path(file.name).suffix == name), None)

    def _refresh(self) -> None:
        """Asks the server for the list, and keeps it unless it is shorter than the known one."""

        def ask(url: str) -> dict[str, Any]:
            with _get(url, {}) as response:
                answer = response.json()
            return {"files": answer if isinstance(answer, list) else answer["files"]}

        # The article itself comes second, since it need not list more than ten files.
        urls = (f"{self._url}/files?page_size=1000", self._url)
        answer = _with_retries(
            ask, "The list of files", urls, self._cache.parent, ATTEMPTS_WHILE_PLANNING
        )
        files = self._by_name(answer)
        if len(files) >= len(self._files):
            self._files = files
            write_text(self._cache, json.dumps(answer, indent=1))

    def _by_name(self, answer: dict[str, Any]) -> dict[str, Download]:
        api, _, _ = self._url.rpartition("/articles/")
        return {
            file["name"]: Download(
                name=file["name"],
                size=file["size"],
                md5=(file.get("computed_md5") or file.get("supplied_md5") or "").lower(),
                url=file["download_url"],
                other_url=f"{api}/file/download/{file['id']}" if api and "id" in file else None,
            )
            for file in answer["files"]
        }


def fetch(download: Download, path: Path, attempts: int = ATTEMPTS) -> None:
    """Leaves a verified copy of the file at `path`, or raises a StudyError.

    Until then the bytes are in `path`.part, and no answer of the server can take away what earlier
    answers have brought.
    """
    if path.exists():
        if fault := _fault(path, download):
            raise StudyError(f"{path} {fault}. Delete it, and it is downloaded again.")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _PartialFile(download, path)
    urls = [url for url in (download.url, download.other_url) if url]
    _with_retries(partial.complete, download.name, urls, path.parent, attempts)
    partial.move_to(path)


class _PartialFile:
    """The bytes of a download that have arrived so far.

    They are in a first copy. If the whole file is wrong twice, a second copy is begun beside it.
    """

    def __init__(self, download: Download, path: Path) -> None:
        self._download = download
        self._first_copy = path.with_name(path.name + ".part")
        self._second_copy = path.with_name(path.name + ".again.part")
        self._part = self._second_copy if self._second_copy.exists() else self._first_copy
        self._part.touch()
        self._wrong_copies = 0

    def complete(self, url: str) -> None:
        """Makes one attempt to get the missing bytes from `url`, and verifies the whole file."""
        size_before_last_answer = self._receive(url)
        fault = _fault(self._part, self._download)
        if not fault:
            return
        os.truncate(self._part, size_before_last_answer)  # That answer is the first suspect.
        self._wrong_copies += 1
        if self._wrong_copies > 1 and size_before_last_answer > 0:
            # Either the earlier bytes are wrong, or the server is. A fresh copy will tell.
            self._part = self._second_copy
            self._part.write_bytes(b"")
        if self._wrong_copies < _MOST_WRONG_COPIES:
            raise _Failed(f"what arrived {fault}")
        raise _Refused(f"what arrived {fault}")

    def _receive(self, url: str) -> int:
        """Asks until the file has its full size. Returns its size before the last answer."""
        download = self._download
        before = self._size()
        # A connection that broke after bringing new bytes does not use up an attempt.
        while self._size() < download.size:
            before = self._size()
            try:
                _append(url, download, self._part)
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
                log.warning("%s: the connection broke (%s)", download.name, error)
            if self._size() <= before:
                raise _Failed(f"it is truncated at {before:,} of {download.size:,} bytes")
        return before

    def _size(self) -> int:
        return self._part.stat().st_size

    def move_to(self, path: Path) -> None:
        """Gives the verified copy its final name, and removes a first copy that was given up."""
        self._part.replace(path)
        self._first_copy.unlink(missing_ok=True)


def _append(url: str, download: Download, part: Path) -> None:
    """Adds the bytes that `part` lacks, as far as one answer brings them."""
    have = part.stat().st_size
    headers = {"Range": f"bytes={have}-"} if have else {}
    # Always from a published address: the signed one that it redirects to expires.
    with _get(url, headers) as response:
        position = _first_byte(response, download, have)
        progress = Progress(f"MB of {download.name}", (download.size - position) // _MEGABYTE)
        with part.open("ab") as file:
            for chunk in response.iter_content(_MEGABYTE):
                already_there = max(have - position, 0)
                file.write(chunk[already_there:])
                position += len(chunk)
                progress.advance()
                if position > download.size:
                    break
        states_its_length = "Content-Length" in response.headers
    if position > download.size or (position < download.size and not states_its_length):
        os.truncate(part, have)
        raise _Failed("the server sent something of another length in place of the file")


def _first_byte(response: requests.Response, download: Download, have: int) -> int:
    """Returns where in the file the answer begins.

    Fails if its headers show that it is not the file, or that it leaves a gap after the `have`
    bytes that are there.
    """
    headers = response.headers
    if "html" in headers.get("Content-Type", "").lower():
        raise _Failed("the server sent a web page in place of the file")
    # A server may ignore the range, and send the whole file.
    start = 0
    stop = download.size
    total = download.size
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        start = have
        if stated := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", "")):
            start, last, total = map(int, stated.groups())
            stop = last + 1
    length = headers.get("Content-Length", str(stop - start))
    if start > have or total != download.size or length != str(stop - start):
        raise _Failed(f"the server sent {length} bytes that are not the file's next ones")
    return start


def _retry_policy(attempts: int = ATTEMPTS) -> Retry:
    """Returns which statuses are tried again, how often, and after what waits.

    It is not mounted on a session. There it would repeat a request at the signed address of a
    redirect, which expires, and would never turn to the second address.
    """
    return Retry(
        total=attempts - 1,
        status_forcelist=_RETRIED_STATUSES,
        backoff_factor=FIRST_WAIT_SECONDS,
        backoff_max=_LONGEST_WAIT_SECONDS,
    )


def _get(url: str, headers: dict[str, str]) -> requests.Response:
    """Returns the streamed response to one request, or raises if it brings no content."""
    headers = {"Accept-Encoding": "identity", **headers}
    response = requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    status = response.status_code
    if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return response
    response.close()
    if status == HTTPStatus.ACCEPTED:
        reason = "the server sent an empty HTTP 202 in place of the file"
    else:
        reason = f"the server answered HTTP {status}"
    policy = _retry_policy()
    if not policy.is_retry("GET", status):
        raise _Refused(reason)
    try:
        asked_wait = policy.get_retry_after(response.raw) or 0
    except InvalidHeader:
        asked_wait = 0
    raise _Failed(reason, min(asked_wait, _LONGEST_ASKED_WAIT_SECONDS))


def _fault(path: Path, download: Download) -> str | None:
    """Returns how the file at `path` differs from the published one, or None if it does not."""
    size = path.stat().st_size
    if size != download.size:
        word = "truncated" if size < download.size else "too long"
        return f"is {word}: {size:,} bytes, where {download.size:,} are published"
    if not download.md5:
        return None  # Figshare publishes none for a few files.
    with path.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if md5 == download.md5 else f"has MD5 {md5}, where {download.md5} is published"


def _with_retries(
    action: Callable[[str], Result], what: str, urls: Sequence[str], folder: Path, attempts: int
) -> Result:
    """Returns the result of `action` for the first address at which it succeeds.

    It takes the `urls` in turn, and drops one that refuses. `what` and `folder` are for messages.
    """
    remaining = list(urls)
    retry = _retry_policy(attempts)
    while True:
        url = remaining.pop(0)
        try:
            return action(url)
        except (_Refused, _Failed, requests.RequestException) as error:
            failure = error
        if not isinstance(failure, _Refused):
            remaining.append(url)
        if not remaining:
            break
        try:
            retry = retry.increment("GET", url)
        except MaxRetryError:
            break
        wait = _wait_after(failure, retry)
        log.warning("%s: %s; trying again in %.0f s", what, failure, wait)
        time.sleep(wait)
    attempts_made = len(retry.history) + 1
    raise StudyError(
        f"{what} could not be downloaded from {urls[0]} in {attempts_made} attempt(s): {failure}. "
        f"Start again later: what has arrived is kept. If you have the files from elsewhere, "
        f"place them in {folder} by hand and set download: false."
    )


def _wait_after(failure: Exception, retry: Retry) -> float:
    """Returns the seconds to wait before the next attempt."""
    if isinstance(failure, _Refused):
        return 0  # The next attempt goes to another address.
    # urllib3 would make the first retry at once.
    back_off = max(retry.get_backoff_time(), FIRST_WAIT_SECONDS)
    if isinstance(failure, _Failed):
        return max(back_off, failure.wait)
    return back_off
