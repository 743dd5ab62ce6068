"""Gives one video's labels for each of its frames, from the entries of all files of labels.

A *flag* is a yes/no label. A *layer* is what one file says about the video.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from endostride.datasets.sheet_entries import Entry, Layer, corners_of, covered_frames
from endostride.datasets.sheet_exports import LABEL, ExportRow
from endostride.datasets.sheet_footage import Footage
from endostride.datasets.sheet_regions import Region, regions_of
from endostride.errors import StudyError
from endostride.formats.dataset import Box, LabelColumns
from endostride.formats.labels import Flag
from endostride.formats.sheets import Row, column_name, is_placeholder

_WHOLE_FRAME = ""
"""Stands for the lesion of a row that has neither an id nor a box."""


class _Given(NamedTuple):
    """A number, and where it is written."""

    number: float
    row: Row
    line: int


class VideoLabels:
    """The labels of one video."""

    def __init__(
        self,
        footage: Footage,
        layers: Sequence[Layer],
        unlisted_is_negative: bool,
        class_of: Callable[[Row, str], str | None],
    ) -> None:
        """`class_of` gives a row's class in a column, as the data set spells it."""
        self.footage = footage
        self.layers = layers
        self.unlisted_is_negative = unlisted_is_negative
        self._class_of = class_of

    def entries(self, column: str | None = None) -> Iterator[Entry]:
        """Yields the entries of all layers, or of those that have that `column`."""
        for layer in self.layers:
            if column is None or column in layer.columns:
                yield from layer.entries

    def _covered(self, entry: Entry) -> tuple[np.ndarray, np.ndarray]:
        return covered_frames(entry, self.footage.video.name, self.footage.timeline)

    def covered(self, column: str | None = None) -> np.ndarray:
        """Returns bool [frames]: those that have a row, in any file or in one with `column`."""
        covered = np.zeros(len(self.footage.timeline), bool)
        for entry in self.entries(column):
            frames, _ = self._covered(entry)
            covered[frames] = True
        return covered

    def flag(self, column: str) -> Flag:
        """Returns a yes/no label of each frame, with the ids that the column `column`_id gives."""
        count = len(self.footage.timeline)
        flag = Flag.unknown(count)
        values = flag.values
        set_by_row = np.full(count, None)
        set_by_line = np.zeros(count, int)
        covered = np.zeros(count, bool)
        ids: dict[int, set[str]] = defaultdict(set)
        for entry in self.entries(column):
            frames, lines = self._covered(entry)
            covered[frames] = True
            value = entry.row.flag(column)
            if value is None:
                continue
            conflicts = np.flatnonzero(values[frames] == (not value))
            if conflicts.size:
                frame = frames[conflicts[0]]
                earlier = set_by_row[frame], set_by_line[frame]
                raise self._disagreement(earlier, (entry.row, lines[conflicts[0]]), column, frame)
            values[frames] = value
            set_by_row[frames] = entry.row
            set_by_line[frames] = lines
            finding_id = entry.row.text(f"{column}_id")
            if value and finding_id:
                for frame in frames.tolist():
                    ids[frame].add(finding_id)
        for frame, in_view in ids.items():
            flag.ids[frame] = tuple(sorted(in_view))
        if self.unlisted_is_negative:
            values[~covered] = 0
        return flag

    def classes(self, task: str) -> list[str | None]:
        """Returns each frame's class in the column `task`, with None where it has none.

        A placeholder such as "none" is kept, since it may be a class; but any name replaces it.
        """
        count = len(self.footage.timeline)
        names = np.full(count, None)
        set_by_row = np.full(count, None)
        set_by_line = np.zeros(count, int)
        for entry in self.entries():
            name = self._class_of(entry.row, task)
            if name is None:
                continue
            frames, lines = self._covered(entry)
            is_set = set_by_line[frames] > 0
            if not is_placeholder(name):
                conflicts = np.flatnonzero(is_set & (names[frames] != name))
                if conflicts.size:
                    frame = frames[conflicts[0]]
                    earlier = set_by_row[frame], set_by_line[frame]
                    raise self._disagreement(earlier, (entry.row, lines[conflicts[0]]), task, frame)
                set_by_row[frames[~is_set]] = entry.row
                set_by_line[frames[~is_set]] = lines[~is_set]
            names[frames[~is_set]] = name
        return names.tolist()

    def numbers(self, column: str) -> Flag:
        """Returns each frame's number in `column`, with the ids of the lesions in view.

        It is unknown if the frame shows lesions with different numbers, or one without a number
        beside one that has it.
        """
        id_columns = LabelColumns(number=column).id_columns
        given: dict[int, dict[object, _Given]] = defaultdict(dict)
        """By frame, and then by the lesion's id or else by its box."""
        in_view: dict[int, set[str]] = defaultdict(set)
        for entry in self.entries():
            row = entry.row
            number = row.number(column, signed=True)
            lesion_id = next(filter(None, map(row.text, id_columns)), None)
            if number is None and not (lesion_id and row.flag("polyp") is not False):
                continue
            # An annotation tool's track has its id in the column of its own label.
            lesion_id = lesion_id or row.text(f"{column_name(row.cells.get(LABEL, ''))}_id")
            frames, lines = self._covered(entry)
            for index, (frame, line) in enumerate(
                zip(frames.tolist(), lines.tolist(), strict=True)
            ):
                if lesion_id:
                    in_view[frame].add(lesion_id)
                if number is not None:
                    lesion = lesion_id or _box_key(entry, index)
                    self._add_number(given[frame], lesion, _Given(number, row, line), column, frame)
        flag = Flag.unknown(len(self.footage.timeline))
        for frame, by_lesion in given.items():
            numbers = {one.number for one in by_lesion.values()}
            has_ids = all(lesion and isinstance(lesion, str) for lesion in by_lesion)
            if len(numbers) == 1 and not (has_ids and in_view[frame] - by_lesion.keys()):
                flag.values[frame] = numbers.pop()
                flag.ids[frame] = tuple(sorted(in_view[frame]))
        return flag

    def _add_number(
        self, by_lesion: dict[object, _Given], lesion: object, new: _Given, column: str, frame: int
    ) -> None:
        """Adds a lesion's number to a frame's, and raises if that lesion has another there."""
        if lesion == _WHOLE_FRAME:
            rivals = list(by_lesion.values())
        else:
            rivals = [by_lesion[key] for key in (lesion, _WHOLE_FRAME) if key in by_lesion]
        for old in rivals:
            if old.number != new.number:
                raise self._disagreement((old.row, old.line), (new.row, new.line), column, frame)
        by_lesion[lesion] = new

    def boxes(self, task: str | None) -> list[Box]:
        """Returns the boxes by file and by line, with the classes in the column `task`."""
        boxes = []
        for layer in self.layers:
            with_lines = []
            for entry in layer.entries:
                regions = list(regions_of(entry, self.footage))
                label = self._class_of(entry.row, task) if task and regions else None
                with_lines += [
                    (Box(one.position, *one.corners, label), one.line) for one in regions
                ]
            boxes += [box for box, _ in sorted(with_lines, key=itemgetter(1))]
        return boxes

    def regions(self, column: str) -> Iterator[Region]:
        """Yields the boxes of the rows that say yes in `column`."""
        for entry in self.entries(column):
            if entry.row.flag(column):
                yield from regions_of(entry, self.footage)

    def _disagreement(
        self, earlier: tuple[Row, int], later: tuple[Row, int], task: str, frame: int
    ) -> StudyError:
        """Returns the error for two rows that label one frame differently.

        `earlier` and `later` are each a row of a table, and the line in that table.
        """
        row, line = earlier
        other_row, other_line = later
        seconds = self.footage.timeline.times[frame]
        where = f"'{task}' at frame {frame} ({seconds:.2f} s) of {self.footage.video.name}"
        places = f"{row.place(line)} and {other_row.place(other_line)}"
        if isinstance(row, ExportRow) or isinstance(other_row, ExportRow):
            if task == LABEL:
                return StudyError(
                    f"{row.place(line)}: there are two values of {where}. Where labels overlap, "
                    "give the task their yes/no columns."
                )
            if row.place(line) == other_row.place(other_line):
                return StudyError(f"{row.place()} gives two values of {where}. Correct one.")
        elif row.path == other_row.path and not (row.worksheet or other_row.worksheet):
            places = f"{row.path}, rows {min(line, other_line)} and {max(line, other_line)}"
        return StudyError(f"{places} disagree on {where}. Correct one.")


def _box_key(entry: Entry, index: int) -> object:
    """Returns what tells the lesion in one of an entry's frames from others, by its box."""
    if entry.drawn:
        return id(entry), index
    return corners_of(entry) or _WHOLE_FRAME
