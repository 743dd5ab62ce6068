"""Puts the marks of annotation tools on a video's frames, as the entries of a label sheet.

A *pass* is what one annotator did in one video. Each frame that it saw has a *moment* on the tool's
own clock. A mark is in the frames whose moments lie between its start and its stop.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from endostride.datasets.annotations.records import AnnotatedVideo, Mark
from endostride.datasets.sheet_entries import (
    CLOCK_TICK,
    ROUNDING_SECONDS,
    Entry,
    Layer,
    Timeline,
)
from endostride.datasets.sheet_exports import Pass, kind_of
from endostride.datasets.sheet_footage import Footage, is_folder
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.formats.sheets import Row

MOST_ROWS = 5_000_000
"""For one video: the frames that were seen, and each mark once for each frame that it is in."""
_CELLS_IN_A_ROW = 4
"""Rows that differ only in frame and box share their cells. Of others, so many count as a row."""
_FRAMES_OF_DOUBT = 2
"""A tool may take a video to be this many frames shorter than it is."""


class _Seen(NamedTuple):
    """The frames that a pass saw, in their order."""

    frames: Sequence[int]
    """As a label sheet writes them."""
    moments: Sequence[float]
    bounds: Sequence[float] = ()
    """If the rows can be intervals: the time at which each frame begins, and the last ends."""


def counts_frames(annotated: AnnotatedVideo, video: Video) -> bool:
    """Tells whether a pass gives frames as the column `frame` of a label sheet does."""
    if annotated.clock == "samples":  # A folder holds those samples, unless it has more frames.
        return is_folder(video) and (video.fps or 0) <= annotated.rate
    return annotated.clock == "frames"


def layers_of(passes: Sequence[Pass], footage: Footage) -> list[Layer]:
    """Returns the entries of each of a video's passes."""
    placing = _Placing(footage, has_several=len(passes) > 1)
    return [Layer(one.columns, placing.entries(one)) for one in passes]


def skipped_frames(passes: Sequence[Pass], footage: Footage) -> list[Layer]:
    """Returns entries without cells, for the frames that a tool stepped over between those seen.

    With them those frames stay unknown, even if unlisted ones are negative.
    """
    layers = []
    for one in passes:
        if one.annotated.clock not in ("frames", "samples"):
            continue
        seen = _seen(one.annotated, footage).frames
        if seen and len(seen) <= seen[-1] - seen[0]:
            skipped = np.setdiff1d(np.arange(seen[0], seen[-1]), seen, assume_unique=True)
            layers.append(Layer(one.columns, [frames_entry(one.row(None), skipped.tolist())]))
    return layers


def frames_entry(row: Row, frames: Sequence[int]) -> Entry:
    """Returns the entry that has this `row` for each of the `frames`."""
    return Entry(row, None, array("q", frames), array("q", [row.line]) * len(frames))


def _interval_entry(row: Row, start: float, end: float) -> Entry:
    return Entry(row, (start, end), array("q"), array("q"))


class _Placing:
    """Makes the entries of one video's passes, and keeps count of their size."""

    def __init__(self, footage: Footage, has_several: bool) -> None:
        self._footage = footage
        self._has_several = has_several
        self._rows = 0
        self._drawn_earlier: dict[str, set[int]] = defaultdict(set)
        """By column, the frames in which an earlier pass has a shape."""

    def _count(self, rows: int, one: Pass) -> None:
        self._rows += rows
        if self._rows > MOST_ROWS:
            raise StudyError(
                f"{one.annotated.place}: the labels of {self._footage.video.name} come to over "
                f"{MOST_ROWS:,} rows. Export fewer labels, or cut the video into parts."
            )

    def entries(self, one: Pass) -> list[Entry]:
        """Returns a pass's entries. A label is 0 in each frame that was seen and lacks it."""
        seen = _seen(one.annotated, self._footage)
        self._count(len(seen.frames), one)
        placed = [(mark, _indices(mark, seen.moments)) for mark in one.annotated.marks]
        self._count(sum(len(indices) for _, indices in placed), one)
        bits = {column: 1 << number for number, column in enumerate(one.flags)}
        present = [0] * len(seen.frames)
        """For each frame, a bit for each yes/no column."""
        for mark, indices in placed:
            bit = bits[one.column_of[mark.label]] if mark.label else 0
            for index in indices:
                present[index] |= bit
        if seen.bounds:
            return list(self._intervals(one, placed, seen, present))
        return self._frames(one, placed, seen, present)

    def _row(self, one: Pass, mark: Mark | None, present: int) -> Row:
        """Returns a row that says no to each column whose bit is not in `present`."""
        absent = [column for number, column in enumerate(one.flags) if not present >> number & 1]
        self._count(len(absent) // _CELLS_IN_A_ROW, one)
        return one.row(mark, absent)

    def _frames(
        self, one: Pass, placed: list[tuple[Mark, range]], seen: _Seen, present: list[int]
    ) -> list[Entry]:
        """Returns a row for each mark in each of its frames, and one for each frame without any."""
        entries: dict[tuple, Entry] = {}
        drawn: dict[tuple, list[tuple[Mark, float]]] = defaultdict(list)
        drawn_now: dict[str, set[int]] = defaultdict(set)
        has_row = bytearray(len(seen.frames))
        for mark, indices in placed:
            column = one.column_of.get(mark.label, "")
            kind = kind_of(mark)
            for index in indices:
                frame = seen.frames[index]
                if mark.shape and self._has_several:
                    if frame in self._drawn_earlier[column]:
                        continue
                    drawn_now[column].add(frame)
                key = kind, present[index]
                if key not in entries:
                    row = self._row(one, mark, present[index])
                    entries[key] = frames_entry(row, ())._replace(drawn=drawn[key])
                entries[key].frames.append(frame)
                entries[key].lines.append(1)
                if mark.shape:
                    drawn[key].append((mark, seen.moments[index]))
                has_row[index] = True
        for column, frames in drawn_now.items():
            self._drawn_earlier[column] |= frames
        without_row: dict[int, list[int]] = defaultdict(list)
        for frame, bits, is_done in zip(seen.frames, present, has_row, strict=True):
            if not is_done:
                without_row[bits].append(frame)
        negatives = [
            frames_entry(self._row(one, None, bits), frames) for bits, frames in without_row.items()
        ]
        return [*entries.values(), *negatives]

    def _intervals(
        self, one: Pass, placed: list[tuple[Mark, range]], seen: _Seen, present: list[int]
    ) -> Iterator[Entry]:
        """Yields a row for each event, and one for each stretch in which some labels are absent."""
        for mark, indices in placed:
            if not indices:
                continue
            if mark.start <= seen.moments[indices[0]] < mark.stop:
                yield _interval_entry(one.row(mark), mark.start, mark.stop)
            else:
                yield frames_entry(one.row(mark), [seen.frames[indices[0]]])
        first = 0
        for bits, stretch in groupby(present):
            after = first + sum(1 for _ in stretch)
            row = self._row(one, None, bits)
            if row.cells:
                yield _interval_entry(row, seen.bounds[first], seen.bounds[after])
            first = after


def _indices(mark: Mark, moments: Sequence[float]) -> range:
    """Returns which of the rising `moments` a mark is in.

    One that falls between two frames is in the frame that is on screen. But a track has its own
    box for that frame.
    """
    indices = range(bisect_left(moments, mark.start), bisect_left(moments, mark.stop))
    if indices or mark.track or not moments:
        return indices
    on_screen = max(bisect_right(moments, mark.start + 2 * CLOCK_TICK) - 1, 0)
    return range(on_screen, on_screen + 1)


def _seen(annotated: AnnotatedVideo, footage: Footage) -> _Seen:
    if counts_frames(annotated, footage.video):
        return _Seen(annotated.seen, annotated.seen)
    if annotated.clock == "positions":
        return _Seen(footage.as_written(list(annotated.seen)), annotated.seen)
    if annotated.clock == "samples":
        return _samples(annotated, footage)
    return _watched(annotated, footage)


def _require_fit(
    annotated: AnnotatedVideo, last_second: float, timeline: Timeline, video: Video
) -> float:
    """Returns when the video ends, or raises a StudyError if the annotated one was longer."""
    if timeline.fps_assumed:
        raise StudyError(
            f"{annotated.place}: {video.name} is a folder of frames, so times need its frame rate. "
            "Give fps in the video sheet."
        )
    end = float(timeline.times[-1] + 1 / timeline.fps)
    if last_second > end + ROUNDING_SECONDS:
        raise StudyError(
            f"{annotated.place} goes on to {last_second:.2f} s, but {video.name} ends at "
            f"{end:.2f} s. Give the video that was annotated."
        )
    return end


def _samples(annotated: AnnotatedVideo, footage: Footage) -> _Seen:
    """Returns the frame that is nearest to the time of each sample."""
    timeline = footage.timeline
    seconds = timeline.times[0] + np.array(annotated.seen) / annotated.rate
    _require_fit(annotated, seconds.max(initial=0), timeline, footage.video)
    positions = np.searchsorted((timeline.times[:-1] + timeline.times[1:]) / 2, seconds)
    if len(np.unique(positions)) < len(positions):
        raise StudyError(
            f"{annotated.place} has more frames than {footage.video.name}, at {annotated.rate:g} "
            "a second. Give the video that was annotated."
        )
    return _Seen(footage.as_written(positions.tolist()), annotated.seen)


def _watched(annotated: AnnotatedVideo, footage: Footage) -> _Seen:
    """Returns the frames that began while the annotator watched the video in a player."""
    timeline = footage.played
    rate = annotated.rate
    start, stop = annotated.span
    # The tool shows its last tick until the next would begin, which may be after the video's end.
    allowance = 1 / rate if annotated.clock == "ticks" else 0
    ends = [stop, *(mark.stop / rate for mark in annotated.marks)]
    last_second = max(filter(math.isfinite, ends), default=0) - allowance
    end = _require_fit(annotated, last_second, timeline, footage.video)
    if annotated.clock == "seconds" and stop >= end - _FRAMES_OF_DOUBT / timeline.fps - CLOCK_TICK:
        stop = math.inf
    times = timeline.times + CLOCK_TICK
    first, after = np.searchsorted(times, [start, stop]).tolist()
    frames = footage.as_written(list(range(first, after)))
    if annotated.clock == "ticks":
        return _Seen(frames, np.floor(times[first:after] * rate).tolist())
    bounds: list[float] = []
    if timeline is footage.timeline:
        bounds = np.append(timeline.times, end)[first : after + 1].round(6).tolist()
    return _Seen(frames, times[first:after].tolist(), bounds)
