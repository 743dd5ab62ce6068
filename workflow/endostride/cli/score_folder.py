"""For endostride score: names each video's files in the folder of --out, and keeps their receipts.

A video with the name A has A.html, A.csv and the folder A_files. Its receipt is written before any
of those, and so marks them as ours. It is completed once they are all there.
"""

import hashlib
import re
import shutil
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from endostride.cli import destinations
from endostride.data.folders import image_names
from endostride.datasets.fingerprints import measure
from endostride.errors import StudyError
from endostride.formats.atomic import PARTIAL_SUFFIX, replacing
from endostride.formats.damage import checksum
from endostride.formats.versions import Document
from endostride.report.review import media_folder, movie_of

_RESERVED = ("index", "summary")
_LONGEST_NAME_BYTES = 120
_UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]|^[\s.=+@\'-]+')
"""What some file systems refuse, and beginnings that hide a file or make a cell a formula."""


class Receipt(Document):
    """Says whose the files of one name are, and what they were made from."""

    KIND = "scored"

    source: str
    fingerprint: str = ""
    dates: str = ""
    """A hash of the sizes and dates of the source's files, which spares reading them."""
    content: str = ""
    """A hash of all their bytes."""
    identity: str = ""
    """Of the model and of what is hidden. It is empty until the video is finished."""
    checksums: dict[str, str] = Field(default_factory=dict)
    """Of the tables, which a user may have added to, by their paths within the folder."""
    cells: dict[str, Any] = Field(default_factory=dict)


def _files_of(video: Path) -> list[Path]:
    return [video / name for name in sorted(image_names(video))] if video.is_dir() else [video]


def _dates(video: Path) -> str:
    states = [(file.name, file.stat()) for file in _files_of(video)]
    facts = [(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _content(video: Path) -> str:
    facts = [(file.name, checksum(file)) for file in _files_of(video)]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _folded(name: str) -> str:
    """Returns a name in the form in which some file systems compare it."""
    return unicodedata.normalize("NFC", name).casefold()


class ScoreFolder:
    """The folder of --out. Only the process that has locked `records` may change it."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.records = out / ".endostride"
        self.scratch = self.records / "frames"
        self._names: dict[Path, str] = {}
        self._receipts: dict[str, Receipt] = {}

    def open(self, videos: Sequence[Path]) -> None:
        """Gives each video a name: the one that it had before, or else a free one."""
        shutil.rmtree(self.scratch, ignore_errors=True)  # A killed run leaves a video's frames.
        for path in sorted(self.records.glob("*.json")):
            with suppress(StudyError):  # Its files then count as a stranger's, and stay.
                self._receipts[path.stem] = Receipt.read(path)
        owners = {receipt.source: name for name, receipt in self._receipts.items()}
        moved = {
            receipt.fingerprint: name
            for name, receipt in self._receipts.items()
            if not Path(receipt.source).exists()
        }
        taken = {*_RESERVED, *map(_folded, self._receipts)}
        for path in self._out.iterdir():
            if match := re.fullmatch(r"(.*)(\.html|\.csv|_files)", _folded(path.name), re.DOTALL):
                taken.add(match[1])
        for video in videos:
            name = owners.get(str(video))
            if not name and moved:
                with suppress(OSError):
                    name = moved.pop(measure(video), None)
            self._names[video] = name or self._free_name(video, taken)
            taken.add(_folded(self._names[video]))

    def _free_name(self, video: Path, taken: set[str]) -> str:
        """Returns the video's own name, with a number if that is taken."""
        stem = _UNSAFE.sub("_", video.name if video.is_dir() else video.stem)
        stem = stem.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore") or "video"
        for number in count(1):
            name = stem if number == 1 else f"{stem}-{number}"
            if _folded(name) in taken:
                continue
            with suppress(StudyError):
                for suffix in (".html", ".csv"):
                    destinations.require_outside_studies(self._out / f"{name}{suffix}")
                return name
        raise AssertionError

    def _page(self, video: Path) -> Path:
        return self._out / f"{self._names[video]}.html"

    def _tables(self, video: Path) -> tuple[Path, Path]:
        """Returns the table in the page's folder, and its copy beside the page."""
        page = self._page(video)
        return media_folder(page) / "scores.csv", page.with_suffix(".csv")

    def _save(self, video: Path, receipt: Receipt) -> None:
        name = self._names[video]
        self._receipts[name] = receipt
        receipt.write(self.records / f"{name}.json")

    def finished(self, video: Path, identity: str) -> dict[str, object] | None:
        """Returns the video's cells in summary.csv if its files are up to date, and else None."""
        receipt = self._receipts.get(self._names[video])
        if not receipt or receipt.identity != identity:
            return None
        page = self._page(video)
        if not all(path.is_file() for path in (page, movie_of(page), *self._tables(video))):
            return None
        dates = _dates(video)
        if dates != receipt.dates and _content(video) != receipt.content:
            return None
        self._save(video, receipt.model_copy(update={"source": str(video), "dates": dates}))
        return receipt.cells

    def clear(self, video: Path) -> None:
        """Removes the video's files. Raises a StudyError rather than lose an edited table."""
        receipt = self._receipts.get(self._names[video])
        if not receipt:
            return
        self._save(video, receipt.model_copy(update={"identity": ""}))
        page = self._page(video)
        media = media_folder(page)
        for path in (page, movie_of(page), *media.glob(f".*{PARTIAL_SUFFIX}")):
            path.unlink(missing_ok=True)
        for table in self._tables(video):
            written = receipt.checksums.get(table.relative_to(self._out).as_posix())
            if written and table.is_file() and checksum(table) != written:
                raise StudyError(f"{table} is out of date, but was edited. Move it, and try again.")
            table.unlink(missing_ok=True)
        with suppress(OSError):
            media.rmdir()

    def begin(self, video: Path) -> Path:
        """Notes the video as it is before it is read, and returns the path of its page."""
        receipt = Receipt(
            source=str(video),
            fingerprint=measure(video),
            dates=_dates(video),
            content=_content(video),
        )
        self._save(video, receipt)
        return self._page(video)

    def finish(self, video: Path, identity: str, cells: dict[str, object]) -> dict[str, object]:
        """Completes the video's files and its receipt. Returns `cells` with the files' names."""
        table, copy = self._tables(video)
        with replacing(copy) as temporary:
            shutil.copyfile(table, temporary)
        cells = {name: np.asarray(value).item() for name, value in cells.items()}  # For JSON.
        cells = {"page": self._page(video).name, "table": copy.name, **cells}
        names = (path.relative_to(self._out).as_posix() for path in (table, copy))
        changes = {
            "identity": identity,
            "checksums": dict.fromkeys(names, checksum(copy)),
            "cells": cells,
        }
        self._save(video, self._receipts[self._names[video]].model_copy(update=changes))
        return cells
