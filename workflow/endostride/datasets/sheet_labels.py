"""A user's labels, per frame or per interval."""

import hashlib
import math
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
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
_MOST_DIGITS, _MOST_SUGGESTIONS = 12, 30
_CLOCK_TICK = 1e-3
"""Some containers keep times in whole milliseconds."""


@dataclass(frozen=True)
class Timeline:
    """As much of a frame store as labels need."""

    times: np.ndarray
    fps: float
    fps_assumed: bool
    file_numbers: Runs = ()
    """Those in the images' names, if the labels go by them."""

    @classmethod
    def of(cls, store: FrameStore, file_numbers: Runs = ()) -> Self:
        return cls(store.times, store.fps, store.info.fps_assumed, file_numbers)

    @cached_property
    def positions(self) -> dict[int, int]:
        return _positions(self.file_numbers)

    def __len__(self) -> int:
        return len(self.times)


def _positions(file_numbers: Runs) -> dict[int, int]:
    """Returns each image's place in its folder, from 0, by the number in its name."""
    return {number: position for position, number in enumerate(numbers_of(file_numbers))}


class _VideoNames:
    """A label may name a video by its name, or by its file."""

    def __init__(self, videos: Iterable[Row]) -> None:
        self._names: dict[str, str] = {}
        self._by_file: dict[str, set[str]] = defaultdict(set)
        for row in videos:
            name, path = row.cells.get("video", ""), _as_path(row.cells.get("path", ""))
            self._names[name.casefold()] = name
            for form in (str(path), path.name, path.stem):
                self._by_file[form].add(name.casefold())
        self._suggestions = 0

    def key(self, row: Row) -> str:
        if (name := row.required("video")).casefold() in self._names:
            return name.casefold()
        path = _as_path(name)
        found = self._by_file.get(str(path)) or self._by_file.get(path.name, set())
        if len(found) == 1:
            return next(iter(found))
        if found:
            raise row.error(
                f"'{name}' is the file of {listed(sorted(found))}. Write the video's name."
            )
        # Each suggestion looks at every name, and only the first problems are shown.
        self._suggestions += 1
        names = list(self._names.values()) if self._suggestions <= _MOST_SUGGESTIONS else []
        # A name with another number is another video.
        digits = re.findall(r"[1-9]\d*", path.stem)
        alike = [each for each in names if re.findall(r"[1-9]\d*", each) == digits]
        fix = suggest(name, alike) if alike else "Add it there, or correct the name."
        raise row.error(f"video '{name}' is not in the video sheet. {fix}")


def _as_path(written: str) -> PurePosixPath:
    return PurePosixPath(written.replace("\\", "/").casefold())


class _Entry(NamedTuple):
    """An interval; or all the rows that differ only in their frame, which may be millions."""

    row: Row
    """The first."""
    seconds: tuple[float, float] | None
    frames: "array[int]"
    lines: "array[int]"
    """Of each frame."""

    def places(self, positions: dict[int, int]) -> list[tuple[int, int]]:
        """Returns each frame with its line. With `positions`, frames are looked up in them, and
        those that have no image are left out."""
        written = zip(self.frames, self.lines, strict=True)
        if not positions:
            return list(written)
        return [(positions[frame], line) for frame, line in written if frame in positions]


class LabelSheet:
    def __init__(self, sheet: Sheet | Records, videos: Iterable[Row]) -> None:
        """`videos` are the rows of the video sheet."""
        self.path, self.columns = sheet.path, sheet.columns
        if "frame" not in self.columns and not {"start", "end"} <= set(self.columns):
            raise StudyError(
                f"{self.path} needs a column 'frame' (from 0), or 'start' and 'end' (seconds)."
            )
        self.problems: list[str] = []
        self.lesions: dict[str, dict[str, Lesion]] = defaultdict(dict)
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        self._names, self._unknown = _VideoNames(videos), set[str]()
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
        at = table.columns.index("frame") if "frame" in table.columns else sys.maxsize
        alike: dict[tuple[str, ...], _Entry] = {}
        for line, raw in table.lines:
            frame, key = raw[at] if at < len(raw) else "", None
            if frame.isdecimal() and len(frame) < _MOST_DIGITS:
                key = (*raw[:at], *raw[at + 1 :])
                if entry := alike.get(key):
                    entry.frames.append(int(frame))
                    entry.lines.append(line)
                    continue
            if row := table.row(line, raw):
                try:
                    if row.cells.get("video") in self._unknown:
                        continue  # Its first row has said so.
                    entry = self._add(row)
                    alike |= {key: entry} if key else {}
                except StudyError as error:
                    self.problems.append(str(error))

    def _add(self, row: Row) -> _Entry:
        self._unknown.add(row.required("video"))
        key = self._names.key(row)
        self._unknown.remove(row.cells["video"])
        if row.text("frame") is not None or "start" not in self.columns:
            if row.text("start") is not None or row.text("end") is not None:
                raise row.error("it has both a frame and an interval. Keep one of them.")
            if (frame := row.whole_number("frame")) >= 10**_MOST_DIGITS:
                raise row.error(f"frame {frame} is past the end of any video. Correct it.")
            entry = _Entry(row, None, array("q", [frame]), array("q", [row.line]))
        else:
            to_the_end = row.cells.get("end", "").lower() == "end"
            start, end = row.seconds("start"), math.inf if to_the_end else row.seconds("end")
            if end <= start:
                raise row.error(f"it ends at {end:g} s, not after its start at {start:g} s.")
            entry = _Entry(row, (start, end), array("q"), array("q"))
        if row.flag("polyp") and (polyp_id := row.text("polyp_id")):
            self._describe(self.lesions[key], polyp_id, row)
        self._entries[key].append(entry)
        return entry

    def fingerprint(self, video: str) -> str:
        """Of this video's rows alone."""
        digest = hashlib.sha256()
        for entry in self._entries.get(video.casefold(), ()):
            digest.update(
                repr((entry.row.cells, len(entry.frames))).encode() + entry.frames.tobytes()
            )
        reread = any(entry.row.is_reread for entry in self._entries.get(video.casefold(), ()))
        return digest.hexdigest()[:20] + (REREAD if reread else "")

    def _describe(self, lesions: dict[str, Lesion], polyp_id: str, row: Row) -> None:
        known = lesions.get(polyp_id, Lesion()).model_dump()
        histology = row.text("histology")
        given = {"size_mm": row.number("size_mm"), "histology": histology and histology.lower()}
        for column, value in given.items():
            if value is not None and known[column] not in (None, value):
                conflict = f"polyp {polyp_id} has {column} {value} here and {known[column]} above."
                self._conflicts[column].append(f"{row.place()}: {conflict}")
                return
        lesions[polyp_id] = Lesion(**known | {k: v for k, v in given.items() if v is not None})

    def rows_of(self, video: str, with_box: bool) -> Iterator[Row]:
        rows = (entry.row for entry in self._entries.get(video.casefold(), ()))
        return (row for row in rows if not with_box or row.text("x1"))

    def frames_of(self, video: str) -> set[int]:
        """Returns the numbers in the column frame, as they are written."""
        entries = self._entries.get(video.casefold(), ())
        return {frame for entry in entries for frame in entry.frames}

    def faults(self, video: str, timeline: Timeline, wanted: LabelColumns) -> list[str]:
        try:
            for column in set(wanted.flags) & set(self.columns):
                self.flag(video, timeline, column, False)
            if wanted.classes in self.columns:
                self.classes(video, timeline, str(wanted.classes))
        except StudyError as error:
            return [str(error)]
        return []

    def flag(self, video: str, store: Timeline, column: str, unlisted_is_negative: bool) -> Flag:
        values, ids = flag = Flag.unknown(len(store))
        rows = np.full(len(store), None)
        set_by_line = np.zeros(len(store), int)
        covered = np.zeros(len(store), bool)
        for entry in self._entries.get(video.casefold(), ()):
            frames, lines = self._frames(entry, video, store)
            covered[frames] = True
            if (value := entry.row.flag(column)) is None:
                continue
            for place in np.flatnonzero(values[frames] == (not value))[:1]:
                earlier = rows[frames[place]], set_by_line[frames[place]]
                later = entry.row, lines[place]
                raise self._disagreement(earlier, later, column, video, store, frames[place])
            values[frames] = value
            rows[frames] = entry.row
            set_by_line[frames] = lines
            if value and (name := entry.row.text(f"{column}_id")):
                for frame in frames.tolist():
                    ids[frame] = tuple(sorted({*ids[frame], name}))
        if unlisted_is_negative:
            values[~covered] = 0
        return flag

    def _class_of(self, entry: _Entry, task: str) -> str | None:
        """Names that differ only in letter case or spacing are one class."""
        column = column_name(task)
        if column == "polyp":
            return {None: None, False: "no polyp", True: "polyp"}[entry.row.flag(column)]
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

    def classes(self, video: str, store: Timeline, task: str) -> list[str | None]:
        """A placeholder such as "none" is kept, since it may be a class; but any name beats it."""
        names, set_by_line = np.full(len(store), None), np.zeros(len(store), int)
        rows = np.full(len(store), None)
        for entry in self._entries.get(video.casefold(), ()):
            if (name := self._class_of(entry, task)) is None:
                continue
            frames, lines = self._frames(entry, video, store)
            is_set = set_by_line[frames] > 0
            if not is_placeholder(name):
                for place in np.flatnonzero(is_set & (names[frames] != name))[:1]:
                    earlier = rows[frames[place]], set_by_line[frames[place]]
                    later = entry.row, lines[place]
                    raise self._disagreement(earlier, later, task, video, store, frames[place])
                rows[frames[~is_set]] = entry.row
                set_by_line[frames[~is_set]] = lines[~is_set]
            names[frames[~is_set]] = name
        return names.tolist()

    def boxes(self, video: str, task: str | None, file_numbers: Runs = ()) -> list[Box]:
        boxes = []
        positions = _positions(file_numbers)
        for entry in self._entries.get(video.casefold(), ()):
            corners = [entry.row.number(column, signed=True) for column in ("x1", "y1", "x2", "y2")]
            given = [value for value in corners if value is not None]
            if not given:
                continue
            if len(given) < 4 or entry.seconds or given[0] >= given[2] or given[1] >= given[3]:
                raise entry.row.error(
                    "a box needs a frame, x1 below x2, and y1 below y2, in pixels. If x2 and y2 "
                    "hold its width and height, add x1 and y1 to them."
                )
            x1, y1, x2, y2 = given
            label = task and self._class_of(entry, task)
            places = entry.places(positions)
            boxes += [(line, Box(frame, x1, y1, x2, y2, label)) for frame, line in places]
        return [box for _, box in sorted(boxes, key=lambda pair: pair[0])]

    def _disagreement(
        self,
        earlier: tuple[Row, int],
        later: tuple[Row, int],
        task: str,
        video: str,
        store: Timeline,
        frame: int,
    ) -> StudyError:
        """Each side is a row of its table, and the line there."""
        (row, line), (other_row, other_line) = earlier, later
        places = f"{row.place(line)} and {other_row.place(other_line)}"
        if not (row.worksheet or other_row.worksheet):
            places = f"{self.path}, rows {min(line, other_line)} and {max(line, other_line)}"
        return StudyError(
            f"{places} disagree on '{task}' at frame {frame} ({store.times[frame]:.2f} s) of "
            f"{video}. Correct one."
        )

    def _frames(self, entry: _Entry, video: str, store: Timeline) -> tuple[np.ndarray, np.ndarray]:
        """With the line of each. An interval leaves out the frame at its end."""
        if not entry.seconds:
            frames, lines = np.array(entry.frames), np.array(entry.lines)
            if store.file_numbers:
                frames, lines = np.array(entry.places(store.positions), int).reshape(-1, 2).T
            for past in np.flatnonzero(frames >= len(store))[:1]:
                raise StudyError(
                    f"{entry.row.place(lines[past])}: frame {frames[past]} is past the end of "
                    f"{video}, whose frames are 0 to {len(store) - 1}. Frames count from 0."
                )
            return frames, lines
        place = entry.row.place()
        start, end = entry.seconds
        if store.fps_assumed:
            raise StudyError(
                f"{place}: {video} is a folder of frames, so times need its frame rate. "
                "Give fps in the video sheet."
            )
        duration = store.times[-1] + 1 / store.fps
        if start >= duration or math.inf > end > duration + _ROUNDING_SECONDS:
            raise StudyError(
                f"{place}: {start:g} to {end:g} s goes past the end of {video} "
                f"at {duration:.2f} s. Times are seconds or mm:ss."
            )
        first, after = np.searchsorted(store.times + _CLOCK_TICK, [start, end])
        if after == 0 and store.times[0] > 0:
            raise StudyError(
                f"{place}: the picture of {video} starts at {store.times[0]:.2f} s, after this "
                "interval. Remove the row; or if times count from the first picture, give the "
                "data set times_from: first_picture."
            )
        if first == after:
            raise StudyError(
                f"{place}: no frame of {video} lies between {start:g} and {end:g} s. "
                "Widen the interval."
            )
        return np.arange(first, after), np.full(after - first, entry.row.line)
