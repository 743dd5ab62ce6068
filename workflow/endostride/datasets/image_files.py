"""Sorts the files of a data set of still images into its images and their outlines.

An image's *name* is its path under the root folder, with forward slashes. An outline's file is
named as its image, perhaps with an ending such as _mask.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from endostride.datasets.file_hashes import FileHashes
from endostride.datasets.image_finder import ImageFinder
from endostride.datasets.image_folders import (
    is_image,
    place_of,
    without_mask_ending,
    without_suffix,
)
from endostride.errors import StudyError, listed

MOST_IMAGES = 500_000
_NOT_READ = (".gif", ".heic", ".heif", ".avif", ".jfif", ".jp2", ".ppm", ".pgm", ".dcm")
_MOST_NAMED = 3


def outlines_among(names: Sequence[str]) -> set[str]:
    """Returns the image files in folders such as masks, and each X_mask that lies beside an X."""
    outlines = {name for name in names if place_of(name).content == "outlines"}
    with_ending = {name: stem for name in names if (stem := without_mask_ending(name))}
    if with_ending:
        stems = set(map(without_suffix, names))
        outlines.update(name for name, stem in with_ending.items() if stem in stems)
    return outlines


class ImageFiles:
    """The images under `root`, and the file under `outlines` that each of them has."""

    def __init__(self, root: Path, outlines: Path | None, hashes: FileHashes) -> None:
        self.root = root
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self._outlines = outlines
        self._hashes = hashes
        self.names = self._images()

    @cached_property
    def finder(self) -> ImageFinder:
        """Returns what finds an image by the name that another file gives it."""
        return ImageFinder(self.root, self.names)

    @property
    def _outlines_surround_root(self) -> bool:
        """Tells whether the folder of outlines is the root, or one above it."""
        return bool(self._outlines and self.root.resolve().is_relative_to(self._outlines.resolve()))

    def _images(self) -> list[str]:
        files = self._hashes.files_under(self.root)
        if unread := [name for name in files if name.lower().endswith(_NOT_READ)]:
            self.warnings.append(
                f"{len(unread):,} file(s) under {self.root} are in a format that is not read, and "
                f"are left out: {listed(unread, _MOST_NAMED)}. Convert them to PNG."
            )
        names = list(filter(is_image, files))
        if self._outlines and not self._outlines_surround_root:
            outlines, root = self._outlines.resolve(), self.root.resolve()
            if outlines.is_relative_to(root):
                prefix = f"{outlines.relative_to(root).as_posix()}/"
                names = [name for name in names if not name.startswith(prefix)]

        like_outlines = outlines_among(names)
        if like_outlines and not self._outlines_surround_root:
            self.warnings.append(
                f"{len(like_outlines):,} file(s) under {self.root} are named like outlines, and "
                f"are not used: {listed(sorted(like_outlines), _MOST_NAMED)}. If they are "
                f"outlines, give the data set outlines: {self.root}. If they are images, rename "
                "them or their folder."
            )
        names = [name for name in names if name not in like_outlines]
        if len(names) > MOST_IMAGES:
            raise StudyError(
                f"{self.root} holds {len(names):,} images, and the limit is {MOST_IMAGES:,}. Name "
                "a folder with fewer, or give the frames of recordings as videos (kind: sheet)."
            )
        for name in names:
            if not name.isprintable() and not _is_text(name):
                raise StudyError(
                    f"The name of {str(self.root / name)!a} is not UTF-8 text. Rename the file."
                )
        return names

    @cached_property
    def outline_of(self) -> dict[str, str]:
        """Returns each image's outline file, as a path under `outlines`. It adds to `problems`."""
        if self._outlines is None or not self.names:
            return {}
        files = list(filter(is_image, self._hashes.files_under(self._outlines)))
        if self._outlines_surround_root:
            files = sorted(outlines_among(files))
        if not files:
            self.problems.append(
                f"{self._outlines} holds no outlines. Check the path: it is a folder of masks, "
                "each of which is named as its image."
            )
        found: dict[str, str] = {}
        for file in files:
            written = without_suffix(file)
            if not self.finder.fitting(written):
                written = without_mask_ending(file) or written
            images = self.finder.fitting(written)
            if len(images) != 1:
                why = self.finder.why_not(written, "Name the outline as its image, or remove it.")
                self.problems.append(f"{self._outlines / file}: {why}")
            elif found.setdefault(images[0], file) != file:
                self.problems.append(
                    f"{self._outlines / found[images[0]]} and {self._outlines / file} are both "
                    f"outlines of {images[0]}. Keep one. Several labels go into one file, each "
                    "with a value of its own."
                )
        return found


def _is_text(name: str) -> bool:
    """Tells whether a file's name has no bytes that the system could not decode."""
    return not any("\ud800" <= character <= "\udfff" for character in name)
