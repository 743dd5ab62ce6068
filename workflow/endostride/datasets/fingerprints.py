"""Cheap fingerprints of sources, which depend on content but not on place or date."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.dataset import Download
from endostride.formats.versions import Document

_BLOCK = 1 << 16
_BLOCKS_READ = 16
SAMPLED_BYTES = _BLOCK * _BLOCKS_READ
FILES_SIZED = 512
_FILES_READ = 8


def evenly_spaced(items: Sequence, count: int) -> list:
    """At most `count` items, the first and the last among them."""
    if len(items) <= count:
        return list(items)
    return [items[i * (len(items) - 1) // (count - 1)] for i in range(count)]


def whole_file(path: Path) -> str:
    with path.open("rb") as file:
        return "file-" + hashlib.file_digest(file, "sha256").hexdigest()[:20]


def sampled_file(path: Path) -> str:
    """The size, and blocks from all over the file."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in evenly_spaced(range(0, size, _BLOCK), _BLOCKS_READ):
            digest.update(os.pread(file.fileno(), _BLOCK, offset))
    return "file-" + digest.hexdigest()[:20]


def sampled_folder(folder: Path, names: Sequence[str]) -> str:
    """All `names`, the sizes of many of those files and the content of a few."""
    digest = hashlib.sha256(os.fsencode("/".join(names)))
    for name in evenly_spaced(names, FILES_SIZED):
        digest.update(b"%d," % (folder / name).stat().st_size)
    for name in evenly_spaced(names, _FILES_READ):
        digest.update(sampled_file(folder / name).encode())
    return "folder-" + digest.hexdigest()[:20]


def measure(path: Path) -> str:
    if not path.is_dir():
        return sampled_file(path)
    from endostride.data.folders import image_names

    return sampled_folder(path, sorted(image_names(path)))


def holds_content(path: Path) -> bool:
    """False also for a file or a folder that has been emptied to free the space."""
    if not path.is_dir():
        return path.exists() and path.stat().st_size > 0
    from endostride.data.folders import IMAGE_SUFFIXES

    with os.scandir(path) as entries:
        names = (entry.name.lower() for entry in entries if not entry.name.startswith("."))
        return any(name.endswith((*IMAGE_SUFFIXES, ".xml")) for name in names)


def _published(download: Download) -> str:
    return f"published-{download.size}-{download.md5}-{download.name}"


def _is_published_copy(path: Path, fingerprint: str) -> bool:
    return fingerprint.startswith(f"published-{path.stat().st_size}-")


def still_matches(path: Path, recorded: str, measured: str) -> bool:
    # A folder cannot be compared with the archive that it was unpacked from.
    unpacked_since = path.is_dir() != recorded.startswith("folder-")
    return recorded == measured or unpacked_since or _is_published_copy(path, recorded)


class _Record(Document):
    KIND = "sources"

    fingerprints: dict[str, str]


def _remembered(record: Path) -> dict[str, str]:
    try:
        return dict(_Record.read(record).fingerprints) if record.exists() else {}
    except DamagedFile:
        return {}  # Sources that are there are measured again, and the others are asked for.


class Fingerprints:
    """Remembers each source's fingerprint, so that a finished study outlives its sources."""

    def __init__(self, record: Path) -> None:
        self._record = record
        self._known = _remembered(record)
        self._used: dict[str, str] = {}

    def knows(self, path: Path) -> bool:
        return str(path) in self._known

    def of(
        self,
        path: Path,
        measure: Callable[[Path], str] = measure,
        download: Download | None = None,
    ) -> str | None:
        """None if `path` is not there, never was, and is not to be downloaded."""
        known = self._known.get(str(path)) or (download and _published(download))
        there = holds_content(path) if known else path.exists()
        if there and not (known and _is_published_copy(path, known)):
            # A download that is there in part is still going to be the published file.
            incomplete = download and path.stat().st_size != download.size
            known = _published(download) if download and incomplete else measure(path)
        if known:
            self._known[str(path)] = self._used[str(path)] = known
        return known or None

    def save(self) -> None:
        if self._used:
            # Another data set of this study may have saved since.
            _Record(fingerprints=_remembered(self._record) | self._used).write(self._record)
