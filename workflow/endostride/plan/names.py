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

from endostride.errors import DamagedFile
from endostride.formats.damage import checksum
from endostride.formats.versions import Document
from endostride.plan import paths


class _Record(Document):
    KIND = "names"

    owners: dict[str, str]
    stores: dict[str, str]
    checksums: dict[str, tuple[str, str]]


class Names:
    def __init__(self) -> None:
        self._record = _Record(owners={}, stores={}, checksums={})
        if paths.NAMES.exists():
            with suppress(DamagedFile):  # The stored files themselves are then asked.
                self._record = _Record.read(paths.NAMES)
        self.notices: list[str] = []
        """Stored work that turned out not to be what its name says."""

    def owns(self, name: str, content: str, objection: Callable[[], str | None]) -> bool:
        """`objection` says why files that are already stored under `name` are of other content."""
        if name not in self._record.owners:
            reason = objection()
            self._record.owners[name] = "other" if reason else content
            self.notices += [reason] if reason else []
        return self._record.owners[name] == content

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

    def checksum(self, file: Path) -> str:
        """Of every byte. It is remembered until the file is written again."""
        found = file.stat()
        state = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"
        if self._record.checksums.get(str(file), ("", ""))[0] != state:
            self._record.checksums[str(file)] = state, checksum(file)
        return self._record.checksums[str(file)][1]

    def save(self) -> None:
        self._record.write(paths.NAMES)
