"""Whatever a server answers, what has arrived of a download stays."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from endostride.datasets import figshare
from endostride.errors import StudyError
from endostride.formats.dataset import Download

DATA = np.random.default_rng(0).bytes(5000)
MD5 = hashlib.md5(DATA).hexdigest()
HAVE = 2000
PART = Path("file.part")
WRONG_ANSWERS = {
    "page": (200, {"Content-Type": "text/html", "Content-Length": 5000}, b"x" * 5000),
    "short": (200, {"Content-Length": 2}, b"{}"),
    "short, of no stated length": (206, {}, b"{}"),
    "long, of no stated length": (200, {}, b"x" * 9000),
    "from the start, cut": (200, {"Content-Length": 5000}, DATA[:100]),
    "a later range": (206, {"Content-Range": "bytes 3000-4999/5000"}, DATA[3000:]),
    "another file": (206, {"Content-Range": "bytes 2000-4999/7000"}, b"x" * 3000),
    "garbled": (206, {"Content-Length": 3000}, b"x" * 3000),
    "accepted": (202, {"Content-Length": 0}, b""),
    "accepted, with a body": (202, {"Content-Length": 3000}, b"x" * 3000),
    "busy, for no valid time": (503, {"Retry-After": "soon"}, b""),
    "refused": (403, {}, b"no"),
    "range not satisfiable": (416, {}, b""),
}


@pytest.fixture
def fetch(here, monkeypatch):
    """Fetches from a server that gives these answers, and after them the right ones."""
    monkeypatch.setattr(figshare, "FIRST_WAIT_SECONDS", 0)
    waiting = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            right = 206, {"Content-Length": len(DATA) - start}, DATA[start:]
            status, headers, body = waiting.pop(0) if waiting else right
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def with_answers(*answers, md5=MD5, attempts=4):
        waiting[:] = answers
        url = f"http://127.0.0.1:{server.server_port}/"
        download = Download(name="file", size=len(DATA), md5=md5, url=url)
        figshare.fetch(download, Path("file"), attempts)
        assert Path("file").read_bytes() == DATA
        assert not list(here.glob("*.part"))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield with_answers
        server.shutdown()


@pytest.mark.parametrize("answer", WRONG_ANSWERS)
def test_a_partial_download_survives(fetch, answer):
    PART.write_bytes(DATA[:HAVE])
    with pytest.raises(StudyError, match="what has arrived is kept"):
        fetch(*[WRONG_ANSWERS[answer]] * 4)
    assert PART.read_bytes() == DATA[:HAVE]
    fetch()


def test_waits_double_up_to_a_limit_and_heed_the_server(fetch, monkeypatch):
    waits = []
    monkeypatch.setattr(figshare, "FIRST_WAIT_SECONDS", 1)
    monkeypatch.setattr(figshare.time, "sleep", waits.append)
    accepted = (202, {}, b"")
    asking = [(202, {"Retry-After": seconds}, b"") for seconds in (1, 400, 99999)]
    fetch(*[accepted] * 10, *asking, attempts=14)
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 400, 3600]


@pytest.mark.parametrize(
    ("statuses", "attempts", "made"), [([202], 1, 1), ([202] * 3, 3, 3), ([503, 404], 4, 2)]
)
def test_giving_up_counts_the_attempts(fetch, statuses, attempts, made):
    with pytest.raises(StudyError, match=rf"in {made} attempt\(s\): .*HTTP {statuses[-1]}"):
        fetch(*[(status, {}, b"") for status in statuses], attempts=attempts)


def test_an_answer_that_begins_too_early_is_used_from_the_right_byte(fetch):
    PART.write_bytes(DATA[:HAVE])
    fetch((206, {"Content-Range": "bytes 500-4999/5000"}, DATA[500:]), attempts=1)


def test_a_partial_download_that_is_itself_wrong_is_replaced(fetch):
    PART.write_bytes(b"<html>Please wait</html>")
    fetch()


@pytest.mark.parametrize(
    ("computed", "supplied", "expected"), [(MD5, "0", MD5), ("", MD5, MD5), ("", "", "")]
)
def test_a_file_without_a_computed_checksum_downloads(fetch, computed, supplied, expected):
    file = {"name": "file", "size": len(DATA), "download_url": ""}
    file |= {"computed_md5": computed, "supplied_md5": supplied}
    Path("listing.json").write_text(json.dumps({"files": [file]}))
    md5 = figshare.Listing("", Path("listing.json")).get("file").md5
    assert md5 == expected
    fetch(md5=md5)
