"""Finds the files of REAL-Colon's videos, and takes their fingerprints.

A video's frames and its annotations each come in several *forms*: as a folder, or as an archive.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from endostride.datasets.fingerprints import (
    FILES_SIZED,
    Fingerprints,
    evenly_spaced,
    holds_content,
    sampled_file,
    sampled_folder,
    whole_file,
)
from endostride.formats.dataset import Download

_FRAME_FORMS = ("_frames", "_frames.tar.gz")
# The authors' README spells the folder without its s.
_LABEL_FORMS = ("_annotations", "_annotation", "_annotations.tar.gz")


class Source(NamedTuple):
    """Where a video's frames or annotations are read, and their fingerprint."""

    path: Path
    fingerprint: str


@dataclass(frozen=True)
class Finder:
    """Looks for the sources of videos in the folder `root`."""

    root: Path
    fingerprints: Fingerprints
    download_of: Callable[[Path], Download | None]

    def frames(self, name: str, count: int) -> Source | None:
        """Returns the source of a video's `count` frames, or None if it has none.

        The form that was seen first keeps giving the fingerprint, so that unpacking or deleting
        an archive reruns nothing.
        """
        paths = [self.root / (name + form) for form in _FRAME_FORMS]
        found = self._first_source(self._known_first(paths), count)
        if found is None:
            return None
        readable = next(filter(holds_content, (found.path, *paths)), found.path)
        return Source(readable, found.fingerprint)

    def labels(self, name: str, count: int) -> Source | None:
        """Returns the source of a video's annotations, or None if it has none.

        Labels get corrected, so their fingerprint follows the form that is there.
        """
        paths = [self.root / (name + form) for form in _LABEL_FORMS]
        present = [path for path in paths if holds_content(path)]
        return self._first_source(present or self._known_first(paths), count)

    def _known_first(self, paths: Sequence[Path]) -> list[Path]:
        return sorted(paths, key=lambda path: not self.fingerprints.knows(path))

    def _first_source(self, paths: Sequence[Path], count: int) -> Source | None:
        """Returns the first of `paths` that is there, once was, or is to be downloaded."""
        measure = partial(measure_source, frames=count)
        for path in paths:
            if fingerprint := self.fingerprints.of(path, measure, self.download_of(path)):
                return Source(path, fingerprint)
        return None


def frame_number(video: str, suffix: str) -> Callable[[str], int | None]:
    """Returns a function that reads the frame number in the name of one of a video's files."""
    # One video numbers its files 0.0, 1.0, ...
    pattern = re.compile(rf"{video}_(\d+)(?:\.0)?\.{suffix}", re.IGNORECASE)

    def number_of(name: str) -> int | None:
        match = pattern.fullmatch(name)
        return int(match[1]) if match else None

    return number_of


def measure_source(path: Path, frames: int) -> str:
    """Returns the fingerprint of a folder or an archive, or of every byte of another file."""
    if path.is_dir():
        return _folder_fingerprint(path, frames)
    if path.name.endswith(".tar.gz"):
        return sampled_file(path)
    return whole_file(path)


def _folder_fingerprint(folder: Path, frames: int) -> str:
    """Returns the fingerprint of an unpacked folder of a video's frames or annotations."""
    video, _, _ = folder.name.partition("_")
    holds_frames = folder.name.endswith("_frames")
    suffix = ".jpg" if holds_frames else ".xml"
    if (folder / f"{video}_0.0{suffix}").exists():  # One video numbers its files 0.0, 1.0, ...
        suffix = f".0{suffix}"
    # Names are predicted, not listed: stored frames are named after this fingerprint.
    numbers = evenly_spaced(range(frames), FILES_SIZED // 2)
    names = [f"{video}_{number}{suffix}" for number in numbers]
    sampled = sampled_folder(folder, [name for name in names if (folder / name).exists()])
    if holds_frames:
        return sampled
    # Labels are cheap to redo, so any change to their folder counts.
    return f"{sampled}-{folder.stat().st_mtime_ns}"
