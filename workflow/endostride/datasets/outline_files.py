"""The options for a folder of outlines, and the outlines of videos in such a folder.

An outline is a label's true mask, in an image file that is named as its image or its frame. A
*value* is a grey level, a palette index or a colour in such a file.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from endostride.config.base import AnyCase, Record, UserPath
from endostride.data.folders import image_names, in_frame_order
from endostride.data.traits import numbers_of
from endostride.datasets.fingerprints import Fingerprints, holds_content
from endostride.datasets.image_finder import key_of
from endostride.datasets.image_folders import (
    files_under,
    is_image,
    place_in,
    without_mask_ending,
    without_suffix,
)
from endostride.datasets.markings import MarkedFrame
from endostride.datasets.outline_reader import BACKGROUND, OutlineReader, parsed_value
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Video
from endostride.formats.sheets import column_name

if TYPE_CHECKING:
    from endostride.formats.frames import FrameStore

_FRAME_NUMBER = re.compile(r"(?:frame[ _-]?)?([0-9]{1,12})")
MOST_LABELS = 200
_BRIGHTEST = 65_535
_HOW_TO_WRITE = (
    "write a grey level or a palette index such as 255, a colour such as [255, 0, 0] or "
    "'#ff0000' with its quotes, or a list of those"
)


def _written_values(written: Any) -> Iterator[str]:
    """Yields each value as a number or as #rrggbb. Three bare numbers are a colour."""
    from PIL import ImageColor

    values = written if isinstance(written, list | tuple) and not _is_colour(written) else [written]
    for value in values:
        if _is_colour(value):
            yield "#" + bytes(value).hex()
        elif not isinstance(value, int | str) or isinstance(value, bool):
            raise ValueError(_HOW_TO_WRITE)
        elif str(value).isdecimal() and int(value) <= _BRIGHTEST:
            yield str(int(value))
        else:
            try:
                yield "#" + bytes(ImageColor.getrgb(str(value))[:3]).hex()
            except ValueError:
                raise ValueError(_HOW_TO_WRITE) from None


def _is_colour(value: Any) -> bool:
    is_triple = isinstance(value, list | tuple) and len(value) == 3
    return is_triple and all(type(part) is int and 0 <= part <= 255 for part in value)


def _as_values(written: Any) -> tuple[str, ...]:
    values = tuple(_written_values(written))
    if not values:
        raise ValueError(_HOW_TO_WRITE)
    return values


_Values = Annotated[
    tuple[str, ...], BeforeValidator(_as_values, json_schema_input_type=int | str | list[Any])
]


class OutlineOptions(Record):
    """The options of a data set that may have a folder of outlines."""

    outlines: UserPath | None = None
    outline_values: Annotated[dict[str, _Values], Field(max_length=MOST_LABELS)] | None = None
    """The values of each label, and under background those that are none. Black needs no entry."""
    outlines_are: Annotated[Literal["as_stored", "upright"], AnyCase] | None = None
    """Whether an outline gets its frame's turn (as_stored), where its shape does not tell."""

    @model_validator(mode="after")
    def _check_outline_values(self) -> Self:
        if (self.outline_values or self.outlines_are) and not self.outlines:
            raise ValueError("outline_values and outlines_are need outlines; give that folder")
        owners: dict[object, str] = {}
        for label, values in (self.outline_values or {}).items():
            for value in map(parsed_value, values):
                colour = (value,) * 3 if isinstance(value, int) else value
                if owners.setdefault(colour, label) != label:
                    raise ValueError(
                        f"outline_values gives {owners[colour]} and {label} the same value; "
                        "give each its own"
                    )
        if owners and set(map(column_name, owners.values())) == {BACKGROUND}:
            raise ValueError("outline_values names only the background; add a label and its value")
        return self


class VideoOutlines:
    """The outlines of a data set's videos, as {outlines}/{video}/{frame}.png.

    A folder is named as its video, or as the video's file. A file is named by its frame's number
    from 0, or as the frame's own image.
    """

    def __init__(self, options: OutlineOptions, warnings: list[str] | None = None) -> None:
        """`problems` and `markings` add their doubts to `warnings`, such as the data set's list."""
        self.warnings = [] if warnings is None else warnings
        self._root = options.outlines
        self._reader = OutlineReader(options, self.warnings)

    def labels(self) -> list[str]:
        """Returns the labels that have outlines. There are none without the option outlines."""
        return self._reader.labels()

    @cached_property
    def _folders(self) -> dict[tuple[str, ...], list[Path]]:
        """Returns the folders that hold image files, by the parts of their paths that count."""
        found = defaultdict(list)
        if self._root:
            files = filter(is_image, files_under(self._root))
            for folder in dict.fromkeys(name.rpartition("/")[0] for name in files):
                if place_in(folder).content != "images":
                    found[key_of(f"{folder}/")].append(self._root / folder)
        return dict(found)

    def _folders_of(self, video: Video) -> list[Path]:
        """Returns the folders that fit the video. It should have one, or none."""
        source = video.source
        names = [video.name, source.name, source.stem]
        if self._root and source.absolute().is_relative_to(self._root.absolute()):
            names.append(source.absolute().relative_to(self._root.absolute()).as_posix())
        for name in names:
            fitting = self._folders.get(key_of(f"{name}/"), ())
            if folders := [folder for folder in fitting if folder.resolve() != source.resolve()]:
                return folders
        return []

    def problems(self, videos: Sequence[Video]) -> list[str]:
        """Returns what is wrong with the names of the folders and the files. It opens no file."""
        if self._root is None:
            return []
        if not self._root.is_dir():
            return [f"The folder of outlines {self._root} is missing. Check the path."]
        problems = []
        owners: dict[Path, Video] = {}
        for video in videos:
            folders = self._folders_of(video)
            for folder in folders:
                if owners.setdefault(folder, video) is not video:
                    problems.append(
                        f"{folder} fits the videos {owners[folder].name} and {video.name}. Give "
                        "each a folder of its own, named as in the column video."
                    )
            try:
                if holds_content(video.source):  # The names of its frames went with it.
                    self._files_of(video)
            except StudyError as error:
                problems.append(str(error))
        if not owners:
            return [
                f"{self._root} has the outlines of no video. Save them as "
                f"{self._root}/{{video}}/{{frame}}.png, with frames counted from 0."
            ]

        outlined = {video.name for video in owners.values()}
        if lacking := [video.name for video in videos if video.name not in outlined]:
            self.warnings.append(
                f"{self._root} has no outlines for {len(lacking):,} video(s): {listed(lacking)}. "
                "Their outlines are unknown, and not empty. A frame without a finding needs a "
                "black file."
            )
        return [*problems, *self._left_over(videos, set(owners))]

    def _left_over(self, videos: Sequence[Video], used: set[Path]) -> Iterator[str]:
        """Yields a problem for each folder of a video that does not exist, and warns of others."""
        sources = {video.source.resolve() for video in videos}
        folders = (folder for fitting in self._folders.values() for folder in fitting)
        unused = [folder for folder in folders if folder not in used]
        unused = [folder for folder in unused if folder.resolve() not in sources]
        if not unused:
            return
        # A sheet may list only some of the videos in a folder.
        parents = {source.parent for source in sources if source.parent.is_dir()}
        beside = [path for parent in parents - {self._root} for path in parent.iterdir()]
        names = {name.casefold() for path in beside for name in (path.name, path.stem)}
        passed_over = []
        for folder in unused:
            if folder.parent == self._root and folder.name.casefold() not in names:
                yield (
                    f"{folder} holds outlines, and there is no such video. Name it as its video, "
                    f"or move it out of {self._root}."
                )
            else:
                passed_over.append(str(folder))
        if passed_over:
            self.warnings.append(
                f"The files in these folders are of no listed video, and are not used as "
                f"outlines: {listed(passed_over)}."
            )

    def _files_of(self, video: Video) -> dict[int, Path]:
        """Returns the video's outline files by the numbers of their frames, from 0."""
        folders = self._folders_of(video)
        if not folders:
            return {}
        if len(folders) > 1:
            raise StudyError(
                f"{folders[0]} and {folders[1]} both fit the video {video.name}. Move one away."
            )
        names = sorted(image_names(folders[0]))
        files: dict[int, Path] = {}
        for name, frame in zip(names, _frames_named(names, folders[0], video), strict=True):
            if frame in files:
                raise StudyError(
                    f"{files[frame]} and {name} beside it are outlines of one frame. Remove one."
                )
            files[frame] = folders[0] / name
        return dict(sorted(files.items()))

    def fingerprint(self, video: Video, fingerprints: Fingerprints) -> str | None:
        """Returns a fingerprint of the video's outlines as they are read. None if it has none."""
        folders = self._folders_of(video)
        if not folders:
            return None
        facts = f"{fingerprints.of(folders[0])} {self._reader.settings}"
        return hashlib.sha256(facts.encode()).hexdigest()[:20]

    def markings(
        self, video: Video, store: FrameStore, columns: Sequence[str]
    ) -> Iterator[MarkedFrame]:
        """Yields each stored frame that has an outline file, in order."""
        from endostride.data.frame_sizes import sizes_and_turns

        if not self._folders_of(video):
            return
        if not holds_content(video.source):
            raise StudyError(
                f"{video.source} is missing, and its outlines cannot be fitted to it. Put it back."
            )
        files = self._files_of(video)
        positions = {number: position for position, number in enumerate(store.numbers.tolist())}
        last = max(positions)
        if max(files) > last:
            raise StudyError(
                f"{files[max(files)]} is past the end of {video.name}, whose frames are 0 to "
                f"{last}. Frames count from 0: rename the outlines, or remove this one."
            )
        size_and_turn = sizes_and_turns(video.source)
        for frame, file in files.items():
            if frame in positions:
                size, turn = size_and_turn(frame)
                of = f"frame {frame} of {video.name}"
                if labels := self._reader.read(file, columns, size, turn, of):
                    yield MarkedFrame(positions[frame], *size, labels)


def _frames_named(names: Sequence[str], folder: Path, video: Video) -> list[int]:
    """Returns the frame, from 0, of each of the outline files `names` in `folder`."""
    stems = [(without_mask_ending(name) or without_suffix(name)).casefold() for name in names]
    images = in_frame_order(image_names(video.source)) if video.source.is_dir() else []
    by_name = {without_suffix(name).casefold(): frame for frame, name in enumerate(images)}
    unmatched = [name for name, stem in zip(names, stems, strict=True) if stem not in by_name]
    if not unmatched:
        return [by_name[stem] for stem in stems]

    matches = [_FRAME_NUMBER.fullmatch(stem) for stem in stems]
    numbers = [int(match[1]) for match in matches if match]
    # If some are named as images, only a number 0 shows that all count the frames.
    counts_frames = len(unmatched) == len(names) or (0 in numbers and "0" not in by_name)
    if len(numbers) < len(names) or not counts_frames:
        pairs = zip(names, stems, matches, strict=True)
        no_number = [name for name, stem, match in pairs if not match and stem not in by_name]
        raise StudyError(
            f"{folder / (no_number or unmatched)[0]} is the outline of no frame of {video.name}. "
            "Name all by their frames' numbers from 0, as in 0.png, or all as their frames' images."
        )
    if not video.file_numbers:
        return numbers
    by_number = {number: frame for frame, number in enumerate(numbers_of(video.file_numbers))}
    return (
        [by_number[number] for number in numbers] if by_number.keys() >= set(numbers) else numbers
    )
