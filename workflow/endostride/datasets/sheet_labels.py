"""A user's labels, per frame or per interval."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from endostride.errors import StudyError, suggest
from endostride.formats.dataset import Box, Lesion
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag
from endostride.formats.sheets import Records, Row, Sheet, column_name, is_placeholder

_ROUNDING_SECONDS = 1.0
"""An interval may overshoot the end by this much, since people round the last time up."""
_CLOCK_TICK = 1e-3
"""Some containers keep times in whole milliseconds."""


class _Entry(NamedTuple):
    line: int
    start: float
    end: float | None
    """None if `start` is a frame number."""
    row: Row


class LabelSheet:
    def __init__(self, sheet: Sheet | Records) -> None:
        self.path, self.columns = sheet.path, sheet.columns
        if "frame" not in self.columns and not {"start", "end"} <= set(self.columns):
            raise StudyError(
                f"{self.path} needs a column 'frame' (from 0), or 'start' and 'end' (seconds)."
            )
        self.problems: list[str] = []
        self.lesions: dict[str, dict[str, Lesion]] = defaultdict(dict)
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        self._as_written: dict[str, str] = {}
        self._spellings: dict[str, dict[str, str]] = {}
        for row in sheet:
            try:
                self._add(row)
            except StudyError as error:
                self.problems.append(str(error))

    def _add(self, row: Row) -> None:
        name = row.required("video")
        start: float
        if row.text("frame") is not None or "start" not in self.columns:
            if row.text("start") is not None or row.text("end") is not None:
                raise row.error("it has both a frame and an interval. Keep one of them.")
            start, end = row.whole_number("frame"), None
        else:
            start, end = row.seconds("start"), row.seconds("end")
            if end <= start:
                raise row.error(f"it ends at {end:g} s, not after its start at {start:g} s.")
        if row.flag("polyp") and (polyp_id := row.text("polyp_id")):
            self._describe(self.lesions[name.casefold()], polyp_id, row)
        self._as_written.setdefault(name.casefold(), name)
        self._entries[name.casefold()].append(_Entry(row.line, start, end, row))

    @staticmethod
    def _describe(lesions: dict[str, Lesion], polyp_id: str, row: Row) -> None:
        known = lesions.get(polyp_id, Lesion()).model_dump()
        histology = row.text("histology")
        given = {"size_mm": row.number("size_mm"), "histology": histology and histology.lower()}
        for column, value in given.items():
            if value is not None and known[column] not in (None, value):
                raise row.error(
                    f"polyp {polyp_id} has {column} {value} here and {known[column]} above. "
                    "Make them agree."
                )
        lesions[polyp_id] = Lesion(**known | {k: v for k, v in given.items() if v is not None})

    def rows_of(self, video: str, with_box: bool) -> Iterator[Row]:
        rows = (entry.row for entry in self._entries.get(video.casefold(), ()))
        return (row for row in rows if not with_box or row.text("x1"))

    def unknown_videos(self, names: Sequence[str]) -> list[str]:
        known = {name.casefold() for name in names}
        return [
            f"{self.path}, row {self._entries[key][0].line}: video '{name}' is not in the "
            f"video sheet. {suggest(name, names)}"
            for key, name in self._as_written.items()
            if key not in known
        ]

    def flag(self, video: str, store: FrameStore, column: str, unlisted_is_negative: bool) -> Flag:
        values, ids = flag = Flag.unknown(len(store))
        set_by_line = np.zeros(len(store), int)
        listed = np.zeros(len(store), bool)
        for entry in self._entries.get(video.casefold(), ()):
            frames = self._frames(entry, video, store)
            listed[frames] = True
            if (value := entry.row.flag(column)) is None:
                continue
            if (clashes := values[frames] == (not value)).any():
                frame = frames.start + int(clashes.argmax())
                raise self._disagreement(
                    set_by_line[frame], entry.line, column, video, store, frame
                )
            values[frames], set_by_line[frames] = value, entry.line
            if value and (name := entry.row.text(f"{column}_id")):
                ids[frames] = [tuple(sorted({*others, name})) for others in ids[frames]]
        if unlisted_is_negative:
            values[~listed] = 0
        return flag

    def _class_of(self, entry: _Entry, task: str) -> str | None:
        """Names that differ only in letter case are one class, spelled as it first is."""
        column = column_name(task)
        if column == "polyp":
            return {None: None, False: "no polyp", True: "polyp"}[entry.row.flag(column)]
        if column not in self._spellings:
            cells = [e.row.cells.get(column) for each in self._entries.values() for e in each]
            self._spellings[column] = {cell.casefold(): cell for cell in reversed(cells) if cell}
        return self._spellings[column].get(entry.row.cells.get(column, "").casefold())

    def classes(self, video: str, store: FrameStore, task: str) -> list[str | None]:
        """A placeholder such as "none" is kept, since it may be a class; but any name beats it."""
        setters: list[_Entry | None] = [None] * len(store)
        names: list[str | None] = [None] * len(store)
        for entry in self._entries.get(video.casefold(), ()):
            if (name := self._class_of(entry, task)) is None:
                continue
            setter = None if is_placeholder(name) else entry
            for frame in range(len(store))[self._frames(entry, video, store)]:
                if not (earlier := setters[frame]):
                    names[frame], setters[frame] = name, setter
                elif setter and names[frame] != name:
                    raise self._disagreement(earlier.line, entry.line, task, video, store, frame)
        return names

    def boxes(self, video: str, task: str | None) -> list[Box]:
        boxes = []
        for entry in self._entries.get(video.casefold(), ()):
            corners = [entry.row.number(column, signed=True) for column in ("x1", "y1", "x2", "y2")]
            given = [value for value in corners if value is not None]
            if not given:
                continue
            if (
                len(given) < 4
                or entry.end is not None
                or given[0] >= given[2]
                or given[1] >= given[3]
            ):
                raise entry.row.error(
                    "a box needs a frame, x1 below x2, and y1 below y2, in pixels."
                )
            x1, y1, x2, y2 = given
            boxes.append(
                Box(int(entry.start), x1, y1, x2, y2, task and self._class_of(entry, task))
            )
        return boxes

    def _disagreement(
        self, first: int, second: int, task: str, video: str, store: FrameStore, frame: int
    ) -> StudyError:
        return StudyError(
            f"{self.path}, rows {first} and {second} disagree on '{task}' at frame {frame} "
            f"({store.times[frame]:.2f} s) of {video}. Correct one."
        )

    def _frames(self, entry: _Entry, video: str, store: FrameStore) -> slice:
        """An interval holds the frames from its start up to, but without, its end."""
        place = f"{self.path}, row {entry.line}"
        if entry.end is None:
            if entry.start >= len(store):
                raise StudyError(
                    f"{place}: frame {entry.start} is past the end of {video}, whose frames are "
                    f"0 to {len(store) - 1}. Frames count from 0."
                )
            return slice(int(entry.start), int(entry.start) + 1)
        if store.info.fps_assumed:
            raise StudyError(
                f"{place}: {video} is a folder of frames, so times need its frame rate. "
                "Give fps in the video sheet."
            )
        duration = store.times[-1] + 1 / store.fps
        if entry.start >= duration or entry.end > duration + _ROUNDING_SECONDS:
            raise StudyError(
                f"{place}: {entry.start:g} to {entry.end:g} s goes past the end of {video} "
                f"at {duration:.2f} s. Times are seconds or mm:ss."
            )
        first, after = np.searchsorted(store.times + _CLOCK_TICK, [entry.start, entry.end])
        if first == after:
            raise StudyError(
                f"{place}: no frame of {video} lies between {entry.start:g} and {entry.end:g} s. "
                "Widen the interval."
            )
        return slice(int(first), int(after))
