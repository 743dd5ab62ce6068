"""Takes a fingerprint of every byte of many small files, and remembers it by their size and dates.

`fingerprints.py` does the same for videos, by samples. Its record would be slow for 100,000 images.
"""

import hashlib
import logging
import os
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from pydantic import Field

from endostride.data.prefetch import map_ahead
from endostride.datasets.image_folders import files_under
from endostride.errors import DamagedFile, StudyError, raise_all
from endostride.formats.versions import Document

log = logging.getLogger(__name__)
_MANY_FILES = 5000
"""Reading more than this is announced."""
_FILES_AT_ONCE = 256
_THREADS = 4


def fingerprint_of(content: bytes) -> str:
    """Returns what `fingerprints.whole_file` gives for a file with this content."""
    return "file-" + hashlib.sha256(content).hexdigest()[:20]


class _Record(Document):
    """What a study remembers of its images and their outlines."""

    KIND = "files"

    folders: dict[str, dict[str, str]] = Field(default_factory=dict)
    """By folder and then by name: the file's size and two dates, and its fingerprint."""


class FileHashes:
    """Reads a file only when it is new, or its size or dates have changed."""

    def __init__(self, record: Path | None = None) -> None:
        """`record` is the file that `save` writes. Without one, nothing is remembered."""
        self._record = record
        self._gone: set[Path] = set()
        self._has_changed = False

    @cached_property
    def _known(self) -> dict[str, dict[str, str]]:
        if self._record is None or not self._record.exists():
            return {}
        try:
            return _Record.read(self._record).folders
        except DamagedFile:
            return {}  # The files are read again.

    def files_under(self, folder: Path) -> list[str]:
        """Returns the names of the files under `folder`, as `image_folders.files_under` does.

        If it is gone or empty, they are those that it had. So a finished study outlives its images.
        """
        names = files_under(folder)
        known = self._known.get(str(folder), {})
        if not names:
            self._gone.add(folder)
            return sorted(known)
        for name in known.keys() - names:
            del known[name]
            self._has_changed = True
        return names

    def of(self, folder: Path, names: Sequence[str]) -> dict[str, str]:
        """Returns the fingerprint of each of these files under `folder`, by its name."""
        known = self._known.setdefault(str(folder), {})
        if folder not in self._gone:
            self._update(folder, names, known)
        return {name: known[name].rpartition(" ")[2] for name in names}

    def _update(self, folder: Path, names: Sequence[str], known: dict[str, str]) -> None:
        """Reads those files whose entry in `known` is missing or out of date."""
        problems = []
        states = {}
        for name in names:
            try:
                found = os.stat(f"{folder}/{name}")  # noqa: PTH116  (a Path each is far slower)
            except OSError as error:
                problems.append(str(_unreadable(error)))
                continue
            # The second date changes even if the first is set back.
            state = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} "
            if not known.get(name, "").startswith(state):
                states[name] = state
        raise_all(problems)

        if len(states) > _MANY_FILES:
            log.warning(
                "Reading %s files under %s, which a run does once.", f"{len(states):,}", folder
            )
        paths = [f"{folder}/{name}" for name in states]
        parts = (paths[at : at + _FILES_AT_ONCE] for at in range(0, len(paths), _FILES_AT_ONCE))
        fingerprints = chain.from_iterable(map_ahead(_read, parts, _THREADS))
        for (name, state), fingerprint in zip(states.items(), fingerprints, strict=True):
            known[name] = state + fingerprint
            self._has_changed = True

    def save(self) -> None:
        """Writes the record, if there is anything new in it."""
        if self._record and self._has_changed:
            _Record(folders=self._known).write(self._record)
            self._has_changed = False


def _read(paths: Sequence[str]) -> list[str]:
    fingerprints = []
    for path in paths:
        try:
            with open(path, "rb") as file:  # noqa: PTH123
                fingerprints.append(fingerprint_of(file.read()))
        except OSError as error:
            raise _unreadable(error) from error
    return fingerprints


def _unreadable(error: OSError) -> StudyError:
    return StudyError(f"{error.filename} cannot be read: {error.strerror}. Restore or remove it.")
