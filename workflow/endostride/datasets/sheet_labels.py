"""Reads a user's label sheet, each row of which labels a frame, an interval or a box.

The *video sheet* is the other table of the data set, with a row for each video. A *flag* is a
yes/no label. A *store* is the file of a video's decoded frames.
"""

import hashlib
import math
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from operator import itemgetter
from pathlib import PurePosixPath
from typing import NamedTuple, Self

import numpy as np

from endostride.data.traits import Runs, numbers_of
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Box, LabelColumns, Lesion
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag
from endostride.formats.sheets import (
    REREAD,
    Records,
    Row,
    Sheet,
    Table,
    class_key,
    column_name,
    is_placeholder,
)

_ROUNDING_SECONDS = 1.0
"""An interval may overshoot the end by this much, since people round the last time up."""
_MOST_DIGITS = 12
"""No frame number is longer than this."""
_MOST_SUGGESTIONS = 30
_CORNERS = ("x1", "y1", "x2", "y2")
_POLYP_CLASSES = {None: None, False: "no polyp", True: "polyp"}
_CLOCK_TICK = 1e-3
"""Some containers keep times in whole milliseconds."""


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
        return _positions(self.file_numbers)

    def __len__(self) -> int:
        return len(self.times)


def _positions(file_numbers: Runs) -> dict[int, int]:
    """Returns each image's place in its folder, from 0, by the number in its name."""
    return {number: position for position, number in enumerate(numbers_of(file_numbers))}


class _VideoNames:
    """Finds the video that a label means, by the video's name or by its file."""

    def __init__(self, videos: Iterable[Row]) -> None:
        self._names: dict[str, str] = {}
        self._by_file: dict[str, set[str]] = defaultdict(set)
        for row in videos:
            name = row.cells.get("video", "")
            path = _as_path(row.cells.get("path", ""))
            self._names[name.casefold()] = name
            for form in (str(path), path.name, path.stem):
                self._by_file[form].add(name.casefold())
        self._suggestions = 0

    def key(self, row: Row) -> str:
        """Returns the case-folded name of the row's video, or raises a StudyError."""
        name = row.required("video")
        if name.casefold() in self._names:
            return name.casefold()
        path = _as_path(name)
        found = self._by_file.get(str(path)) or self._by_file.get(path.name, set())
        if len(found) == 1:
            return next(iter(found))
        if found:
            raise row.error(
                f"'{name}' is the file of {listed(sorted(found))}. Write the video's name."
            )
        raise row.error(f"video '{name}' is not in the video sheet. {self._advice(name)}")

    def _advice(self, name: str) -> str:
        """Returns a sentence on how to fix a name that the video sheet lacks."""
        # Each suggestion looks at every name, and only the first problems are shown.
        self._suggestions += 1
        if self._suggestions <= _MOST_SUGGESTIONS:
            # A name with another number is another video.
            numbers = _numbers_in(_as_path(name).stem)
            alike = [known for known in self._names.values() if _numbers_in(known) == numbers]
            if alike and numbers:
                return suggest(name, alike)
            if nearest := get_close_matches(name, alike, n=1):
                return f"Did you mean '{nearest[0]}'?"
        return "Add it there, or correct the name."


def _numbers_in(name: str) -> list[str]:
    """Returns the numbers in a name, without their leading zeros."""
    return re.findall(r"[1-9]\d*", name)


def _as_path(written: str) -> PurePosixPath:
    return PurePosixPath(written.replace("\\", "/").casefold())


class _Entry(NamedTuple):
    """An interval; or all the rows that differ only in their frame, which may be millions."""

    row: Row
    """The first of its rows."""
    seconds: tuple[float, float] | None
    """The start and the end, if it is an interval."""
    frames: "array[int]"
    lines: "array[int]"
    """The line of the sheet on which each of the `frames` is written."""

    def places(self, positions: dict[int, int]) -> list[tuple[int, int]]:
        """Returns each frame with its line.

        With `positions`, frames are looked up in them, and those without an image are left out.
        """
        written = zip(self.frames, self.lines, strict=True)
        if not positions:
            return list(written)
        return [(positions[frame], line) for frame, line in written if frame in positions]


class LabelSheet:
    """The rows of a label sheet, by video. Rows that cannot be read are noted in `problems`."""

    def __init__(self, sheet: Sheet | Records, videos: Iterable[Row]) -> None:
        """`videos` are the rows of the video sheet."""
        self.path = sheet.path
        self.columns = sheet.columns
        if "frame" not in self.columns and not {"start", "end"} <= set(self.columns):
            raise StudyError(
                f"{self.path} needs a column 'frame' (from 0), or 'start' and 'end' (seconds)."
            )
        self.problems: list[str] = []
        self.lesions: dict[str, dict[str, Lesion]] = defaultdict(dict)
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        """By the video's case-folded name, as `lesions` is."""
        self._names = _VideoNames(videos)
        self._unknown_videos: set[str] = set()
        self._spellings: dict[str, dict[str, str]] = {}
        self._conflicts: dict[str, list[str]] = defaultdict(list)
        """By column, each row that describes a polyp otherwise than the rows above."""
        for table in sheet.tables:
            self._read(table)
        for column, conflicts in self._conflicts.items():
            more = f" The same holds for {len(conflicts) - 1:,} more." if len(conflicts) > 1 else ""
            self.problems.append(
                f"{conflicts[0]}{more} Make them agree: a polyp has one {column} in all its rows."
            )

    def _read(self, table: Table | Records) -> None:
        """Adds the table's rows to the entries, and their faults to `problems`."""
        frame_column = table.columns.index("frame") if "frame" in table.columns else sys.maxsize
        by_other_cells: dict[tuple[str, ...], _Entry] = {}
        for line, raw in table.lines:
            frame = raw[frame_column] if frame_column < len(raw) else ""
            other_cells = None
            # There may be millions of rows. One that repeats another but for its frame is not
            # parsed, and only adds its frame to the other's entry.
            if frame.isdecimal() and len(frame) < _MOST_DIGITS:
                other_cells = (*raw[:frame_column], *raw[frame_column + 1 :])
                if entry := by_other_cells.get(other_cells):
                    entry.frames.append(int(frame))
                    entry.lines.append(line)
                    continue
            row = table.row(line, raw)
            # An unknown video is reported at its first row only.
            if row is None or row.cells.get("video") in self._unknown_videos:
                continue
            try:
                entry = self._add(row)
            except StudyError as error:
                self.problems.append(str(error))
                continue
            if other_cells:
                by_other_cells[other_cells] = entry

    def _add(self, row: Row) -> _Entry:
        """Checks a row, and returns the entry that it adds to its video's."""
        video = row.required("video")
        try:
            key = self._names.key(row)
        except StudyError:
            self._unknown_videos.add(video)
            raise
        if row.text("frame") is not None or "start" not in self.columns:
            entry = _frame_entry(row)
        else:
            entry = _interval_entry(row)
        polyp_id = row.text("polyp_id") if row.flag("polyp") else None
        if polyp_id:
            self._describe(self.lesions[key], polyp_id, row)
        self._entries[key].append(entry)
        return entry

    def _entries_of(self, video: str) -> Sequence[_Entry]:
        return self._entries.get(video.casefold(), ())

    def fingerprint(self, video: str) -> str:
        """Returns a hash of this video's rows alone."""
        entries = self._entries_of(video)
        digest = hashlib.sha256()
        for entry in entries:
            digest.update(repr((entry.row.cells, len(entry.frames))).encode())
            digest.update(entry.frames.tobytes())
        is_reread = any(entry.row.is_reread for entry in entries)
        return digest.hexdigest()[:20] + (REREAD if is_reread else "")

    def _describe(self, lesions: dict[str, Lesion], polyp_id: str, row: Row) -> None:
        """Adds the row's size and histology to a polyp's, or notes that they conflict."""
        known = lesions.get(polyp_id, Lesion()).model_dump()
        histology = row.text("histology")
        cells = {
            "size_mm": row.number("size_mm"),
            "histology": histology.lower() if histology else None,
        }
        given = {column: value for column, value in cells.items() if value is not None}
        for column, value in given.items():
            if known[column] not in (None, value):
                conflict = f"polyp {polyp_id} has {column} {value} here and {known[column]} above."
                self._conflicts[column].append(f"{row.place()}: {conflict}")
                return
        lesions[polyp_id] = Lesion(**(known | given))

    def rows_of(self, video: str, with_box: bool) -> Iterator[Row]:
        """Yields the video's rows, or only those with a box.

        Of rows that differ only in their frame, the first stands for all.
        """
        rows = (entry.row for entry in self._entries_of(video))
        return (row for row in rows if not with_box or row.text("x1"))

    def frames_of(self, video: str) -> set[int]:
        """Returns the numbers in the column frame, as they are written."""
        return {frame for entry in self._entries_of(video) for frame in entry.frames}

    def faults(self, video: str, timeline: Timeline, wanted: LabelColumns) -> list[str]:
        """Returns the first fault that reading the `wanted` labels meets, if there is one."""
        try:
            for column in set(wanted.flags) & set(self.columns):
                self.flag(video, timeline, column, unlisted_is_negative=False)
            if wanted.classes in self.columns:
                self.classes(video, timeline, str(wanted.classes))
        except StudyError as error:
            return [str(error)]
        return []

    def flag(self, video: str, timeline: Timeline, column: str, unlisted_is_negative: bool) -> Flag:
        """Returns a yes/no label of each frame, with the ids that the column `column`_id gives.

        With `unlisted_is_negative`, a frame that no row covers is a no rather than unknown.
        """
        flag = Flag.unknown(len(timeline))
        values = flag.values
        set_by_row = np.full(len(timeline), None)
        set_by_line = np.zeros(len(timeline), int)
        covered = np.zeros(len(timeline), bool)
        for entry in self._entries_of(video):
            frames, lines = _covered_frames(entry, video, timeline)
            covered[frames] = True
            value = entry.row.flag(column)
            if value is None:
                continue
            conflicts = np.flatnonzero(values[frames] == (not value))
            if conflicts.size:
                frame = frames[conflicts[0]]
                earlier = set_by_row[frame], set_by_line[frame]
                later = entry.row, lines[conflicts[0]]
                raise self._disagreement(earlier, later, column, video, timeline, frame)
            values[frames] = value
            set_by_row[frames] = entry.row
            set_by_line[frames] = lines
            finding_id = entry.row.text(f"{column}_id")
            if value and finding_id:
                for frame in frames.tolist():
                    flag.ids[frame] = tuple(sorted({*flag.ids[frame], finding_id}))
        if unlisted_is_negative:
            values[~covered] = 0
        return flag

    def _class_of(self, entry: _Entry, task: str) -> str | None:
        """Returns the entry's class. Names that differ only in case or spacing are one class."""
        column = column_name(task)
        if column == "polyp":
            return _POLYP_CLASSES[entry.row.flag(column)]
        if column not in self._spellings:
            self._spellings[column] = self._spellings_in(column)
        return self._spellings[column].get(entry.row.cells.get(column, ""))

    def _spellings_in(self, column: str) -> dict[str, str]:
        """Returns the class of each cell, spelled as it first is with the fewest spaces."""
        rows = (entry.row for entries in self._entries.values() for entry in entries)
        cells = list(dict.fromkeys(row.cells[column] for row in rows if row.cells.get(column)))
        names: dict[str, str] = {}
        for cell in sorted(cells, key=lambda cell: len(cell.casefold())):
            names.setdefault(class_key(cell), cell)
        return {cell: names[class_key(cell)] for cell in cells}

    def classes(self, video: str, timeline: Timeline, task: str) -> list[str | None]:
        """Returns each frame's class in the column `task`, with None where it has none.

        A placeholder such as "none" is kept, since it may be a class; but any name replaces it.
        """
        names = np.full(len(timeline), None)
        set_by_row = np.full(len(timeline), None)
        set_by_line = np.zeros(len(timeline), int)
        for entry in self._entries_of(video):
            name = self._class_of(entry, task)
            if name is None:
                continue
            frames, lines = _covered_frames(entry, video, timeline)
            is_set = set_by_line[frames] > 0
            if not is_placeholder(name):
                conflicts = np.flatnonzero(is_set & (names[frames] != name))
                if conflicts.size:
                    frame = frames[conflicts[0]]
                    earlier = set_by_row[frame], set_by_line[frame]
                    later = entry.row, lines[conflicts[0]]
                    raise self._disagreement(earlier, later, task, video, timeline, frame)
                set_by_row[frames[~is_set]] = entry.row
                set_by_line[frames[~is_set]] = lines[~is_set]
            names[frames[~is_set]] = name
        return names.tolist()

    def boxes(self, video: str, task: str | None, file_numbers: Runs = ()) -> list[Box]:
        """Returns the video's boxes, ordered by their lines, with the classes in column `task`.

        `file_numbers` are the numbers in the images' names, if the labels go by them.
        """
        boxes_with_lines = []
        positions = _positions(file_numbers)
        for entry in self._entries_of(video):
            corners = _corners(entry)
            if corners is None:
                continue
            label = self._class_of(entry, task) if task else None
            for frame, line in entry.places(positions):
                boxes_with_lines.append((Box(frame, *corners, label), line))
        boxes_with_lines.sort(key=itemgetter(1))
        return [box for box, _ in boxes_with_lines]

    def _disagreement(
        self,
        earlier: tuple[Row, int],
        later: tuple[Row, int],
        task: str,
        video: str,
        timeline: Timeline,
        frame: int,
    ) -> StudyError:
        """Returns the error for two rows that label one frame differently.

        `earlier` and `later` are each a row of a table, and the line in that table.
        """
        row, line = earlier
        other_row, other_line = later
        places = f"{row.place(line)} and {other_row.place(other_line)}"
        if not (row.worksheet or other_row.worksheet):
            places = f"{self.path}, rows {min(line, other_line)} and {max(line, other_line)}"
        return StudyError(
            f"{places} disagree on '{task}' at frame {frame} ({timeline.times[frame]:.2f} s) of "
            f"{video}. Correct one."
        )


def _frame_entry(row: Row) -> _Entry:
    """Returns the entry of a row that labels one frame."""
    if row.text("start") is not None or row.text("end") is not None:
        raise row.error("it has both a frame and an interval. Keep one of them.")
    frame = row.whole_number("frame")
    if frame >= 10**_MOST_DIGITS:
        raise row.error(f"frame {frame} is past the end of any video. Correct it.")
    return _Entry(row, seconds=None, frames=array("q", [frame]), lines=array("q", [row.line]))


def _interval_entry(row: Row) -> _Entry:
    """Returns the entry of a row that labels an interval. Its end may be the word "end"."""
    start = row.seconds("start")
    runs_to_the_end = row.cells.get("end", "").lower() == "end"
    end = math.inf if runs_to_the_end else row.seconds("end")
    if end <= start:
        raise row.error(f"it ends at {end:g} s, not after its start at {start:g} s.")
    return _Entry(row, seconds=(start, end), frames=array("q"), lines=array("q"))


def _corners(entry: _Entry) -> tuple[float, float, float, float] | None:
    """Returns x1, y1, x2 and y2 of the entry's box, or None if it has no box."""
    cells = [entry.row.number(column, signed=True) for column in _CORNERS]
    given = [value for value in cells if value is not None]
    if not given:
        return None
    if len(given) == len(_CORNERS) and not entry.seconds:
        x1, y1, x2, y2 = given
        if x1 < x2 and y1 < y2:
            return x1, y1, x2, y2
    raise entry.row.error(
        "a box needs a frame, x1 below x2, and y1 below y2, in pixels. If x2 and y2 "
        "hold its width and height, add x1 and y1 to them."
    )


def _covered_frames(entry: _Entry, video: str, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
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
    ends_too_late = math.isfinite(end) and end > duration + _ROUNDING_SECONDS
    if start >= duration or ends_too_late:
        raise row.error(
            f"{start:g} to {end:g} s goes past the end of {video} "
            f"at {duration:.2f} s. Times are seconds or mm:ss."
        )
    first, after = np.searchsorted(timeline.times + _CLOCK_TICK, [start, end])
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
