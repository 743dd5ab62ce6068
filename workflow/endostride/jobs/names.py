"""Remembers what the names in one results folder stand for, where their hash does not settle it.

Some hashes leave a fact out, such as the reader of a video or most bytes of a weights file. They
cannot change without orphaning finished work, so the first content to use such a name keeps it, and
any other content gets a name that includes the fact.

A frame store is the file of one video's decoded frames, and a sheet is a user's table of videos or
of labels.
"""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from endostride.errors import DamagedFile
from endostride.formats.damage import checksum
from endostride.formats.versions import Document
from endostride.jobs import paths

_READERS = 2
"""Raise it when a sheet is read otherwise than before, so that what is remembered is read anew."""


class _Record(Document):
    KIND = "names"

    owners: dict[str, str]
    """The content that has claimed each name. A refusal is kept under "NAME is not CONTENT"."""
    stores: dict[str, str]
    """The name of each frame store, by the hash of its content."""
    checksums: dict[str, tuple[str, str]]
    """By file: its size and times when it was last read, and its SHA-256."""
    readings: dict[str, tuple[str, Any]] = Field(default_factory=dict)
    """The cache of `Names.reading`: each result, after the state that it holds for."""
    firsts: dict[str, str] = Field(default_factory=dict)
    """The name that each content first got."""
    readers: int = 1


class Names:
    """The content of results/names.json. It also remembers what is slow to read at every start."""

    def __init__(self) -> None:
        self._record = _Record(owners={}, stores={}, checksums={})
        if paths.NAMES.exists():
            with suppress(DamagedFile):  # The stored files themselves are then asked.
                self._record = _Record.read(paths.NAMES)
        self.is_of_earlier_readers = self._record.readers < _READERS
        """Whether the sheets were last read otherwise than they are now."""
        if self.is_of_earlier_readers:
            self._record = self._record.model_copy(update={"readings": {}, "readers": _READERS})
        self.notices: list[str] = []
        """Warnings for the user, mostly about stored work that has to be done again."""

    def owns(self, name: str, content: str, objection: Callable[[], str | None]) -> bool:
        """Tells whether `content` has the `name`, and claims that for it if it is free.

        `objection` says why files that are already stored under `name` are of other content.
        """
        owners = self._record.owners
        refusal = f"{name} is not {content}"
        if name not in owners and refusal not in owners:
            if reason := objection():
                # The name stays free, for the content that is stored under it.
                owners[refusal] = content
                self.notices.append(reason)
            else:
                owners[name] = content
        return owners.get(name) == content

    @cached_property
    def _stored(self) -> dict[str, str]:
        """The name of each video's frame store, by the hash of its content."""
        files = sorted(os.listdir(paths.FRAMES)) if paths.FRAMES.exists() else ()  # noqa: PTH208
        stems = (file.removesuffix(".arrow") for file in files if file.endswith(".arrow"))
        return {stem.rpartition("-")[2]: stem for stem in stems} | self._record.stores

    def store(self, label: str, content: str) -> Path:
        """Returns a video's frame store. A renamed video keeps the one that it has."""
        path = paths.store(f"{label}-{content}")
        if not path.exists() and content in self._stored:
            path = paths.store(self._stored[content])
        self._record.stores.setdefault(content, path.stem)
        return path

    @property
    def has_stores(self) -> bool:
        """Whether any frames have been stored here."""
        return bool(self._stored)

    def has_store(self, content: str) -> bool:
        """Tells whether the frames with that hash are stored."""
        return content in self._stored and paths.store(self._stored[content]).exists()

    def first(self, content: str, name: str) -> str:
        """Returns the name that `content` got when it first came, which is `name` if it is new."""
        return self._record.firsts.setdefault(content, name)

    def checksum(self, file: Path) -> str:
        """Returns the SHA-256 of a file. It is remembered until the file is written again."""
        found = file.stat()
        state = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"
        known_state, value = self._record.checksums.get(str(file), ("", ""))
        if known_state != state:
            value = checksum(file)
            self._record.checksums[str(file)] = state, value
        return value

    def reading(self, what: str, state: str, read: Callable[[], Any]) -> Any:
        """Returns what `read` gives, as JSON. It is remembered until `state` changes."""
        known_state, value = self._record.readings.get(what, ("", None))
        if known_state != state:
            value = read()
            self._record.readings[what] = state, value
        return value

    def save(self) -> None:
        """Writes results/names.json."""
        self._record.write(paths.NAMES)


def changed_since(files: Collection[Path], results: Iterable[Path]) -> str | None:
    """Returns an objection if one of the `files` is newer than one of the stored `results`."""
    for result in results:
        for file in files:
            if file.stat().st_mtime > result.stat().st_mtime:
                return f"{file} is newer than {result.parent}, so what rests on it is redone."
    return None
