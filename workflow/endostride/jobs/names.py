"""What the names in one results folder stand for, where their hash alone does not settle it.

Some hashes leave a fact out, such as the reader of a video or most bytes of a weights file. They
cannot change without orphaning finished work, so the first content to use such a name keeps it,
and any other content gets a name that includes the fact.
"""

import os
from collections.abc import Callable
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
    stores: dict[str, str]
    checksums: dict[str, tuple[str, str]]
    readings: dict[str, tuple[str, Any]] = Field(default_factory=dict)
    firsts: dict[str, str] = Field(default_factory=dict)
    readers: int = 1


class Names:
    def __init__(self) -> None:
        self._record = _Record(owners={}, stores={}, checksums={})
        if paths.NAMES.exists():
            with suppress(DamagedFile):  # The stored files themselves are then asked.
                self._record = _Record.read(paths.NAMES)
        self.is_of_earlier_readers = self._record.readers < _READERS
        """Whether any labels that are stored here come from an earlier release."""
        if self.is_of_earlier_readers:
            self._record = self._record.model_copy(update={"readings": {}, "readers": _READERS})
        self.notices: list[str] = []
        """Stored work that turned out not to be what its name says."""

    def owns(self, name: str, content: str, objection: Callable[[], str | None]) -> bool:
        """`objection` says why files that are already stored under `name` are of other content."""
        owners, refusal = self._record.owners, f"{name} is not {content}"
        if name not in owners and refusal not in owners:
            # After an objection the name stays free, for the content that is stored under it.
            reason = objection()
            owners[refusal if reason else name] = content
            self.notices += [reason] if reason else []
        return owners.get(name) == content

    @cached_property
    def _stored(self) -> dict[str, str]:
        files = sorted(os.listdir(paths.FRAMES)) if paths.FRAMES.exists() else ()  # noqa: PTH208
        stems = (file.removesuffix(".arrow") for file in files if file.endswith(".arrow"))
        return {stem.rpartition("-")[2]: stem for stem in stems} | self._record.stores

    def store(self, label: str, content: str) -> Path:
        """A renamed video keeps its store, and with it the files that are named after that."""
        path = paths.store(f"{label}-{content}")
        if not path.exists() and content in self._stored:
            path = paths.store(self._stored[content])
        self._record.stores.setdefault(content, path.stem)
        return path

    @property
    def has_stores(self) -> bool:
        return bool(self._stored)

    def has_store(self, content: str) -> bool:
        return content in self._stored and paths.store(self._stored[content]).exists()

    def first(self, content: str, name: str) -> str:
        """The name that `content` got when it first came, for names that hash more than it."""
        return self._record.firsts.setdefault(content, name)

    def checksum(self, file: Path) -> str:
        """Of every byte. It is remembered until the file is written again."""
        found = file.stat()
        state = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"
        if self._record.checksums.get(str(file), ("", ""))[0] != state:
            self._record.checksums[str(file)] = state, checksum(file)
        return self._record.checksums[str(file)][1]

    def reading(self, what: str, state: str, read: Callable[[], Any]) -> Any:
        """What `read` gives, as JSON. It is remembered for as long as `state` stays the same."""
        if self._record.readings.get(what, ("", None))[0] != state:
            self._record.readings[what] = state, read()
        return self._record.readings[what][1]

    def save(self) -> None:
        self._record.write(paths.NAMES)
