"""Reads one label sheet, each row of which labels a frame, an interval or a box.

The *video sheet* is the other table of the data set, with a row for each video.
"""

import hashlib
import math
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import PurePosixPath

from endostride.datasets.sheet_entries import Entry
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Lesion
from endostride.formats.sheets import REREAD, Records, Row, Sheet, Table

_MOST_DIGITS = 12
"""No frame number is longer than this."""
_MOST_SUGGESTIONS = 30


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
        if name.startswith("'") and name[1:].casefold() in self._names:
            return name[
                1:
            ].casefold()  # That is how a name such as =a is kept from being a formula.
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


class Lesions:
    """Gathers the size and the histology of each polyp, from all the rows that show it."""

    def __init__(self) -> None:
        self.by_video: dict[str, dict[str, Lesion]] = defaultdict(dict)
        """By the video's case-folded name, and then by the polyp's id."""
        self._conflicts: dict[str, list[str]] = defaultdict(list)
        """By column, each row that describes a polyp otherwise than the rows above."""

    def add(self, video: str, row: Row) -> None:
        """Adds the row's size and histology to its polyp's, or notes that they conflict."""
        polyp_id = row.text("polyp_id") if row.flag("polyp") else None
        if not polyp_id:
            return
        lesions = self.by_video[video]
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

    def problems(self) -> Iterator[str]:
        """Yields a problem for each column in which the rows of some polyp disagree."""
        for column, conflicts in self._conflicts.items():
            more = f" The same holds for {len(conflicts) - 1:,} more." if len(conflicts) > 1 else ""
            yield f"{conflicts[0]}{more} Make them agree: a polyp has one {column} in all its rows."


def places_labels(sheet: Sheet | Records) -> bool:
    """Tells whether a table has the columns that say which frames a row is about."""
    return "frame" in sheet.columns or {"start", "end"} <= set(sheet.columns)


class LabelSheet:
    """The rows of a label sheet, by video. Rows that cannot be read are noted in `problems`."""

    def __init__(self, sheet: Sheet | Records, videos: Iterable[Row], lesions: Lesions) -> None:
        """`videos` are the rows of the video sheet. The sheet's polyps are added to `lesions`."""
        self.columns = sheet.columns
        if not places_labels(sheet):
            raise StudyError(
                f"{sheet.path} needs a column 'frame' (from 0), or 'start' and 'end' (seconds)."
            )
        self.problems: list[str] = []
        self.entries: dict[str, list[Entry]] = {}
        """By the video's case-folded name."""
        self._lesions = lesions
        self._names = _VideoNames(videos)
        self._unknown_videos: set[str] = set()
        for table in sheet.tables:
            self._read(table)

    def _read(self, table: Table | Records) -> None:
        """Adds the table's rows to the entries, and their faults to `problems`."""
        frame_column = table.columns.index("frame") if "frame" in table.columns else sys.maxsize
        by_other_cells: dict[tuple[str, ...], Entry] = {}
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

    def _add(self, row: Row) -> Entry:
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
        self._lesions.add(key, row)
        self.entries.setdefault(key, []).append(entry)
        return entry

    def entries_of(self, video: str) -> Sequence[Entry]:
        """Returns the entries of the video with that name, in the order of the sheet."""
        return self.entries.get(video.casefold(), ())

    def fingerprint(self, video: str) -> str:
        """Returns a hash of this video's rows alone."""
        entries = self.entries_of(video)
        digest = hashlib.sha256()
        for entry in entries:
            digest.update(repr((entry.row.cells, len(entry.frames))).encode())
            digest.update(entry.frames.tobytes())
        is_reread = any(entry.row.is_reread for entry in entries)
        return digest.hexdigest()[:20] + (REREAD if is_reread else "")


def _frame_entry(row: Row) -> Entry:
    """Returns the entry of a row that labels one frame."""
    if row.text("start") is not None or row.text("end") is not None:
        raise row.error("it has both a frame and an interval. Keep one of them.")
    frame = row.whole_number("frame")
    if frame >= 10**_MOST_DIGITS:
        raise row.error(f"frame {frame} is past the end of any video. Correct it.")
    return Entry(row, seconds=None, frames=array("q", [frame]), lines=array("q", [row.line]))


def _interval_entry(row: Row) -> Entry:
    """Returns the entry of a row that labels an interval. Its end may be the word "end"."""
    start = row.seconds("start")
    runs_to_the_end = row.cells.get("end", "").lower() == "end"
    end = math.inf if runs_to_the_end else row.seconds("end")
    if end <= start:
        raise row.error(f"it ends at {end:g} s, not after its start at {start:g} s.")
    return Entry(row, seconds=(start, end), frames=array("q"), lines=array("q"))
