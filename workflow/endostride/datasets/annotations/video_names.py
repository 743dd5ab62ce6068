"""Finds the video of a study that an export means, and the frames that its images are."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from endostride.data.folders import IMAGE_SUFFIXES, image_names, in_frame_order
from endostride.datasets.annotations.records import MOST_FRAMES
from endostride.errors import StudyError, listed

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?-")
"""What Label Studio puts before the name of an uploaded file."""
_ROBOFLOW_ENDING = re.compile(r"_(?:jpe?g|png|bmp|tiff?|webp)\.rf\.\w+$")
_LONGEST_NAME_SHOWN = 100
_FOLDERS_LOOKED_AT = 3
"""A video's name may stand this far above an image, as in seq1/train/labels/0001."""


class ListedVideo(NamedTuple):
    """A row of the video sheet."""

    name: str
    source: Path


class FrameOfVideo(NamedTuple):
    """The frame that an image is."""

    video: ListedVideo
    frame: int
    is_position: bool
    """Whether `frame` counts a folder's images. If not, it is the number in the image's name."""


def file_name(written: str) -> str:
    """Returns a path's last part, for a message. The folders above it may name a person."""
    return re.split(r"[/\\]", written.rstrip("/\\"))[-1][:_LONGEST_NAME_SHOWN]


def _as_path(written: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", written).replace("\\", "/").casefold())


def _as_uploaded(name: str) -> str:
    """Returns a file's name as a web server keeps it, without spaces and most signs."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _shared_ending(one: PurePosixPath, other: PurePosixPath) -> int:
    """Returns how many of the last folders two files' paths have in common."""
    pairs = zip(reversed(one.parent.parts), reversed(other.parent.parts), strict=False)
    count = 0
    for ours, theirs in pairs:
        if ours != theirs:
            break
        count += 1
    return count


def _image_key(name: str) -> str:
    """Returns an image's file name without what tools change in it."""
    stem, dot, suffix = name.rpartition(".")
    return _ROBOFLOW_ENDING.sub("", stem if dot + suffix in IMAGE_SUFFIXES else name)


class VideoFinder:
    """Looks videos up by their files' names and by their own, in any letter case."""

    def __init__(self, videos: Iterable[ListedVideo]) -> None:
        self.videos = list({video.name.casefold(): video for video in videos}.values())
        self._by_file: dict[str, list[ListedVideo]] = defaultdict(list)
        self._by_name: dict[str, list[ListedVideo]] = defaultdict(list)
        self._by_stem: dict[str, list[ListedVideo]] = defaultdict(list)
        self._by_upload: dict[str, list[ListedVideo]] = defaultdict(list)
        for video in self.videos:
            path = _as_path(str(video.source))
            self._by_file[path.name].append(video)
            self._by_name[unicodedata.normalize("NFC", video.name).casefold()].append(video)
            self._by_stem[path.stem].append(video)
            self._by_upload[_as_uploaded(path.stem)].append(video)

    def find(self, names: Iterable[str], place: str) -> ListedVideo | None:
        """Returns the video that the first fitting one of the `names` means, if any fits.

        Raises a StudyError if the only names that fit mean several videos.
        """
        ambiguous = None
        for name in names:
            found = self._candidates(name)
            if len(found) == 1:
                return found[0]
            if found and not ambiguous:
                ambiguous = StudyError(
                    f"{place}: '{file_name(name)}' may be {listed([one.name for one in found])}. "
                    "Give the export the name of its video, or rename the videos' files."
                )
        if ambiguous:
            raise ambiguous
        return None

    def _candidates(self, written: str) -> list[ListedVideo]:
        """Returns the videos that fit a path best."""
        path = _as_path(written)
        if not path.name:
            return []
        prefix = _UPLOAD_PREFIX.match(path.name)
        forms = [path, PurePosixPath(path.name[prefix.end() :])] if prefix else [path]
        for form in forms:
            found = (
                self._by_file.get(form.name)
                or self._by_name.get(form.name)
                or self._by_stem.get(form.stem)
                or self._by_name.get(form.stem)
                or self._by_upload.get(_as_uploaded(form.stem) or "/")
            )
            if found:
                scores = [_shared_ending(path, _as_path(str(video.source))) for video in found]
                best = max(scores)
                return [video for video, score in zip(found, scores, strict=True) if score == best]
        return []

    @cached_property
    def _images(self) -> dict[str, dict[ListedVideo, int]]:
        """By an image's key: its position in each folder that has it."""
        images: dict[str, dict[ListedVideo, int]] = defaultdict(dict)
        for video in self.videos:
            with suppress(OSError):  # It is no folder.
                for position, name in enumerate(in_frame_order(image_names(video.source))):
                    images[_image_key(_as_path(name).name)][video] = position
        return images

    def find_frame(self, image: str, hints: Sequence[str], place: str) -> FrameOfVideo | None:
        """Returns the frame that an image's path means. `hints` may be the name of its video."""
        path = _as_path(image)
        key = _image_key(path.name)
        holders = self._images.get(key, {})
        folders = (self._candidates(str(folder)) for folder in path.parents[:_FOLDERS_LOOKED_AT])
        in_folder: list[ListedVideo] = next(filter(None, folders), [])
        candidates = [video for video in in_folder or holders if video in holders]
        if len(candidates) != 1:
            named = in_folder[0] if len(in_folder) == 1 else self.find(hints, place)
            # CVAT gives the frames of a video file such names, whichever format it exports.
            numbered = re.fullmatch(r"frame_(\d{1,9})", key)
            if named and numbered and named.source.is_file() and int(numbered[1]) <= MOST_FRAMES:
                return FrameOfVideo(named, int(numbered[1]), is_position=False)
            if named in candidates:
                candidates = [named]
        if len(candidates) > 1:
            raise StudyError(
                f"{place}: {listed([video.name for video in candidates])} all have an image "
                f"'{file_name(image)}'. Export each video by itself, and give the export the name "
                "of its video."
            )
        if not candidates:
            return None
        return FrameOfVideo(candidates[0], holders[candidates[0]], is_position=True)
