"""Looks through a folder for `endostride init`, and tells videos, still images and masks apart.

A folder of images is a video if its files are numbered and of one size, unless the folders around
it show that it is a class or a split.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from endostride.data.folders import image_names
from endostride.data.images import decode_image, image_size
from endostride.datasets.fingerprints import evenly_spaced
from endostride.datasets.image_files import outlines_among
from endostride.datasets.image_folders import Place, first_bytes, place_in, without_suffix
from endostride.errors import StudyError

_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mkv", ".mov", ".avi", ".wmv", ".asf", ".mpg", ".mpeg", ".vob", ".webm"),
    *(".ts", ".mts", ".m2ts", ".mxf", ".flv", ".dv", ".m2v", ".h264", ".264", ".hevc", ".h265"),
)
_FEWEST_IMAGES = 4
"""A folder with fewer images is not taken for a video."""
_LEAST_NUMBERED = 0.8
"""The share of a video's images that are named alike. It may have a cover or a thumbnail."""
_SAMPLES = 4
_LARGEST_MASK_BYTES = 5_000_000
_CLASS_WORDS = re.compile(
    "polyp|normal|bleed|adenoma|hyperplas|lesion|ulcer|cancer|tumou?r|benign|malign|healthy"
    "|positive|negative|itis"
)


class Survey:
    """What lies under a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.video_files: list[Path] = []
        self.dicom_files = 0
        self.has_masks_beside_images = False
        found: dict[Path, list[str]] = {}
        for parent, folders, names in os.walk(root):
            # In place, so that the walk does not enter hidden folders.
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            names = [name for name in names if not name.startswith(".")]
            videos = [name for name in names if name.lower().endswith(_VIDEO_SUFFIXES)]
            self.video_files += [Path(parent, name) for name in videos]
            self.dicom_files += sum(name.lower().endswith((".dcm", "dicomdir")) for name in names)
            if not videos and (images := image_names(Path(parent))):
                masks = outlines_among(images)
                self.has_masks_beside_images |= bool(masks)
                found[Path(parent)] = sorted(set(images) - masks)

        self.mask_folders = [folder for folder in found if self.place(folder).content == "outlines"]
        self.mask_folders += self._unnamed_mask_folders(found)
        masks_in = set(self.mask_folders)
        self.images = {folder: names for folder, names in found.items() if folder not in masks_in}
        """The names in each folder of images that are no masks."""

    def place(self, folder: Path) -> Place:
        """Returns what the path from the root to `folder` says."""
        return place_in(folder.relative_to(self.root).as_posix())

    def _unnamed_mask_folders(self, found: dict[Path, list[str]]) -> list[Path]:
        """Returns the folders that look like masks, and are named as some video or its images."""
        videos = {video.stem for video in self.video_files}
        others = [folder for folder in found if self.place(folder).content != "outlines"]
        mask_like = [folder for folder in others if _look_like_masks(folder, found[folder])]
        if not mask_like:
            return []
        stems = {folder: set(map(without_suffix, found[folder])) for folder in others}
        pictured = {stem for folder in set(others) - set(mask_like) for stem in stems[folder]}
        return [
            folder for folder in mask_like if folder.name in videos or stems[folder] <= pictured
        ]

    @cached_property
    def sources(self) -> list[Path]:
        """Returns the video files, and the folders that would be videos."""
        folders = [folder for folder, names in self.images.items() if len(names) >= _FEWEST_IMAGES]
        return [*self.video_files, *folders]

    @property
    def holds_stills(self) -> bool:
        """Tells whether its images are separate ones, and not the frames of videos."""
        if self.video_files or sum(map(len, self.images.values())) < _FEWEST_IMAGES:
            return False
        places = [self.place(folder) for folder in self.images]
        splits_of_class = defaultdict(set)
        for place in places:
            splits_of_class[place.classes[-1].casefold() if place.classes else ""].add(place.split)
        # A video lies in one split, and a class in all.
        if any(len(splits - {None}) > 1 for splits in splits_of_class.values()):
            return True
        has_masks = self.mask_folders or self.has_masks_beside_images
        if self.has_masks_beside_images or (has_masks and len(places) == 1):
            return True
        classes = "/".join(splits_of_class)
        if (
            len(splits_of_class) > 1
            and _CLASS_WORDS.search(classes)
            and not re.search(r"\d", classes)
        ):
            return True
        sampled = evenly_spaced(sorted(self.images), 2 * _SAMPLES)
        are_frames = Counter(_look_like_frames(folder, self.images[folder]) for folder in sampled)
        return are_frames[False] > are_frames[True]

    @property
    def outlines(self) -> Path | None:
        """Returns the folder that holds the folders of all videos' masks."""
        if not self.mask_folders:
            return None
        return Path(os.path.commonpath([folder.parent for folder in self.mask_folders]))


def _look_like_frames(folder: Path, names: Sequence[str]) -> bool:
    """Tells whether the images differ only in a number of their names, and have one size."""
    patterns = Counter(re.sub(r"\d+(\.\d+)?", "0", without_suffix(name)) for name in names)
    ((pattern, count),) = patterns.most_common(1)
    # Windows numbers any files that are renamed together as "name (1)", "name (2)".
    if count < _LEAST_NUMBERED * len(names) or "(0)" in pattern:
        return False
    try:
        return len({image_size(folder / name) for name in evenly_spaced(names, _SAMPLES)}) == 1
    except StudyError:
        return True  # The check of the video tells what is wrong with it.


def _look_like_masks(folder: Path, names: Sequence[str]) -> bool:
    """Tells whether some samples all have just two values, of which one is black."""
    with suppress(StudyError):
        files = (folder / name for name in evenly_spaced(names, _SAMPLES))
        images = (decode_image(first_bytes(file, _LARGEST_MASK_BYTES), "", 64) for file in files)
        return all(map(_has_two_values, images))
    return False


def _has_two_values(image: np.ndarray) -> bool:
    """Tells whether nearly all of an RGB image is dark, or else has one other level."""
    levels = np.bincount((image[::4, ::4].max(axis=2) // 32).astype(int).clip(0, 8).ravel())
    shares = levels / levels.sum()
    return bool(shares[0] > 0.1 and shares[0] + np.sort(shares[1:])[-1:].sum() > 0.97)
