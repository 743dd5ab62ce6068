"""Describes the rows of a label sheet in a compact form, and finds the frames that they label.

An *entry* stands for one row or for many. The marks of an annotation tool become entries too.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from endostride.data.traits import Runs, numbers_of
from endostride.errors import StudyError
from endostride.formats.sheets import Row

if TYPE_CHECKING:
    from endostride.datasets.annotations.records import Mark
    from endostride.formats.frames import FrameStore

ROUNDING_SECONDS = 1.0
"""An interval may overshoot the end by this much, since people round the last time up."""
CLOCK_TICK = 1e-3
"""Some containers keep times in whole milliseconds."""
CORNERS = ("x1", "y1", "x2", "y2")
PLACING = ("video", "frame", "start", "end", *CORNERS)
"""The columns of a label sheet that say where a label applies."""


@dataclass(frozen=True)
class Timeline:
    """The times of a video's frames, which is as much of its store as labels need."""

    times: np.ndarray
    """[frames], in seconds."""
    fps: float
    fps_assumed: bool
    """Whether the video is a folder of images whose frame rate was not given."""
    file_numbers: Runs = ()
    """The numbers in the images' names, if the labels go by them."""

    @classmethod
    def of(cls, store: FrameStore, file_numbers: Runs = ()) -> Self:
        """Returns the timeline of the frames in `store`."""
        return cls(store.times, store.fps, store.info.fps_assumed, file_numbers)

    @cached_property
    def positions(self) -> dict[int, int]:
        """Returns each image's place in its folder, from 0, by the number in its name."""
        return positions_of(self.file_numbers)

    def __len__(self) -> int:
        return len(self.times)


def positions_of(file_numbers: Runs) -> dict[int, int]:
    """Returns each image's place in its folder, from 0, by the number in its name."""
    return {number: position for position, number in enumerate(numbers_of(file_numbers))}


class Entry(NamedTuple):
    """An interval; or all the rows that differ only in their frame, which may be millions."""

    row: Row
    """The first of its rows."""
    seconds: tuple[float, float] | None
    """The start and the end, if it is an interval."""
    frames: array[int]
    lines: array[int]
    """The line of the sheet on which each of the `frames` is written."""
    drawn: Sequence[tuple[Mark, float]] = ()
    """In place of a box in its row: the mark in each of the `frames`, and the moment of it."""

    def places(self, positions: dict[int, int]) -> list[tuple[int, int]]:
        """Returns each frame with its line.

        With `positions`, frames are looked up in them, and those without an image are left out.
        """
        written = zip(self.frames, self.lines, strict=True)
        if not positions:
            return list(written)
        return [(positions[frame], line) for frame, line in written if frame in positions]


class Layer(NamedTuple):
    """What one file, or one annotator's pass, says about one video."""

    columns: Sequence[str]
    """It says nothing about any other column."""
    entries: Sequence[Entry]


def corners_of(entry: Entry) -> tuple[float, float, float, float] | None:
    """Returns x1, y1, x2 and y2 of the entry's box, or None if it has no box."""
    cells = [entry.row.number(column, signed=True) for column in CORNERS]
    given = [value for value in cells if value is not None]
    if not given:
        return None
    if len(given) == len(CORNERS) and not entry.seconds:
        x1, y1, x2, y2 = given
        if x1 < x2 and y1 < y2:
            return x1, y1, x2, y2
    raise entry.row.error(
        "a box needs a frame, x1 below x2, and y1 below y2, in pixels. If x2 and y2 "
        "hold its width and height, add x1 and y1 to them."
    )


def covered_frames(entry: Entry, video: str, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Returns the frames that an entry labels, from 0, and the sheet's line for each of them."""
    if entry.seconds:
        start, end = entry.seconds
        frames = _frames_between(start, end, entry.row, video, timeline)
        return frames, np.full(len(frames), entry.row.line)
    if timeline.file_numbers:
        frames, lines = np.array(entry.places(timeline.positions), int).reshape(-1, 2).T
    else:
        frames = np.array(entry.frames)
        lines = np.array(entry.lines)
    past_the_end = np.flatnonzero(frames >= len(timeline))
    if past_the_end.size:
        first = past_the_end[0]
        raise StudyError(
            f"{entry.row.place(lines[first])}: frame {frames[first]} is past the end of "
            f"{video}, whose frames are 0 to {len(timeline) - 1}. Frames count from 0."
        )
    return frames, lines


def _frames_between(
    start: float, end: float, row: Row, video: str, timeline: Timeline
) -> np.ndarray:
    """Returns the frames from `start` to `end`, in seconds, without the frame at `end`."""
    if timeline.fps_assumed:
        raise row.error(
            f"{video} is a folder of frames, so times need its frame rate. "
            "Give fps in the video sheet."
        )
    duration = timeline.times[-1] + 1 / timeline.fps
    ends_too_late = math.isfinite(end) and end > duration + ROUNDING_SECONDS
    if start >= duration or ends_too_late:
        raise row.error(
            f"{start:g} to {end:g} s goes past the end of {video} "
            f"at {duration:.2f} s. Times are seconds or mm:ss."
        )
    first, after = np.searchsorted(timeline.times + CLOCK_TICK, [start, end])
    if after == 0 and timeline.times[0] > 0:
        raise row.error(
            f"the picture of {video} starts at {timeline.times[0]:.2f} s, after this "
            "interval. Remove the row; or if times count from the first picture, give the "
            "data set times_from: first_picture."
        )
    if first == after:
        raise row.error(
            f"no frame of {video} lies between {start:g} and {end:g} s. Widen the interval."
        )
    return np.arange(first, after)
