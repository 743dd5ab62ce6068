"""Gathers the exports of annotation tools by video, and gives their marks the cells of a sheet.

Each label becomes a yes/no column, and each attribute a column of its own. The column `label` has
the label's name, and `{label}_id` its track. `sheet_placing.py` then puts the rows on frames.
"""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from endostride.datasets.annotations.records import AnnotatedVideo, Attributes, Mark
from endostride.datasets.sheet_entries import PLACING
from endostride.errors import StudyError, listed
from endostride.formats.sheets import Row, column_name

LABEL = "label"
"""The column with the name of a row's label, which a task can take as its classes."""
READ_FROM = "read_from"
"""The column in which `endostride labels` writes where a row came from."""
MOST_COLUMNS = 1000
_RESERVED = (*PLACING, LABEL, READ_FROM)
_ABOUT_PEOPLE = re.compile(
    r"(?:^|[\W_])(?:annotator|label+er|author|user|username|owner|assignee|reviewer|rater|reader"
    r"|observer|e_?mail|comment|note|remark|by)s?(?:$|[\W_\d])"
)
"""Attributes of such names may name an annotator, and are not read."""
_ADDRESS = re.compile(r"\w@[\w-]+\.\w")


@dataclass(frozen=True, slots=True)
class ExportRow(Row):
    """A row that stands for marks of an export, which has no lines to name."""

    where: str = ""
    tool: str = ""

    def place(self, line: int | None = None) -> str:
        """Returns the file, and the task or the track in it."""
        return self.where


class Pass:
    """One annotator's pass through one video, with the names of its columns."""

    def __init__(
        self, annotated: AnnotatedVideo, path: Path, headings: Mapping[str, str], number: int
    ) -> None:
        """`headings` is the option `columns`. `number` counts the video's passes, from 1."""
        self.annotated = annotated
        self._path = path
        self._number = number
        self._renamed = {
            column_name(heading): column_name(name)
            for name, heading in headings.items()
            if column_name(name) not in PLACING
        }
        names = dict.fromkeys(name for mark in annotated.marks for name, _ in mark.attributes)
        if len(annotated.labels) + len(names) > MOST_COLUMNS:
            raise StudyError(
                f"{annotated.place} has over {MOST_COLUMNS:,} labels and attributes. Export fewer."
            )
        self.column_of = {label: self._label_column(label) for label in annotated.labels}
        self.flags = list(dict.fromkeys(self.column_of.values()))
        """The yes/no columns."""
        self._attribute_columns = {
            name: self._attribute_column(name)
            for name in names
            if _tidy_name(name) and not _ABOUT_PEOPLE.search(_tidy_name(name))
        }
        self.without_tracks: Collection[str] = ()
        """The yes/no columns whose ids come from elsewhere."""

    def _label_column(self, label: str) -> str:
        name = self._renamed.get(_tidy_name(label), _tidy_name(label))
        if not name:
            raise StudyError(f"{self.annotated.place}: a label has no name. Give it one.")
        # A spreadsheet would take a heading that starts with one of these signs for a formula.
        return f"is_{name}" if name in _RESERVED or name[0] in "=+@" else name

    def _attribute_column(self, attribute: str) -> str:
        name = self._renamed.get(_tidy_name(attribute), _tidy_name(attribute))
        is_taken = name in _RESERVED or name in self.flags or name[0] in "=+@"
        return f"attribute_{name}" if is_taken else name

    @cached_property
    def _kinds_of_mark(self) -> list[Mark]:
        """Returns one of each group of marks that have the same cells."""
        return list({kind_of(mark): mark for mark in self.annotated.marks}.values())

    @cached_property
    def columns(self) -> list[str]:
        """All the columns in which its rows have cells."""
        others = (column for mark in self._kinds_of_mark for column in self._cells(mark))
        return list(dict.fromkeys([*self.flags, LABEL, *others]))

    def marked(self, needs_outline: bool) -> set[str]:
        """Returns the yes/no columns that have boxes, or that have outlines."""
        return {
            self.column_of[mark.label]
            for mark in self.annotated.marks
            if mark.shape and (mark.shape.has_outline or not needs_outline)
        }

    def _cells(self, mark: Mark) -> dict[str, str]:
        cells = {}
        if mark.label:
            column = self.column_of[mark.label]
            cells = {column: "1", LABEL: _as_cell(mark.label)}
            id_column = f"{column}_id"
            if mark.track and column not in self.without_tracks and id_column not in self.flags:
                # Two exports of one video may both have a track 1.
                prefix = f"{self._number}." if self._number > 1 else ""
                cells[id_column] = f"track {prefix}{mark.track}"
        for name, value in mark.attributes:
            if name in self._attribute_columns and not _ADDRESS.search(value):
                cells[self._attribute_columns[name]] = _as_cell(value)
        return cells

    def row(self, mark: Mark | None, absent: Sequence[str] = ()) -> ExportRow:
        """Returns the row of a mark, or of none. It says no in the columns that are `absent`."""
        cells = dict.fromkeys(absent, "0")
        where = self.annotated.place
        if mark:
            cells |= self._cells(mark)
            where += f", track {mark.track}" if mark.track else ""
        return ExportRow(self._path, 1, cells, False, where=where, tool=self.annotated.tool)

    def rows(self, with_box: bool) -> Iterator[Row]:
        """Yields rows that between them have every cell of its rows, or of those with a box."""
        marks = [mark for mark in self._kinds_of_mark if mark.shape or not with_box]
        yield from map(self.row, marks)
        absent = self.flags
        if with_box:
            boxed = {self.column_of[mark.label] for mark in marks}
            absent = [column for column in self.flags if boxed - {column}]
        if absent:
            yield self.row(None, absent)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what it says. It leaves out the file's name, its date and its authors."""
        annotated = self.annotated
        facts = (self.column_of, self._attribute_columns, sorted(self.without_tracks))
        timing = (annotated.clock, annotated.seen, annotated.span, annotated.rate)
        digest = hashlib.sha256(repr((facts, timing)).encode())
        for mark in annotated.marks:
            digest.update(repr(mark).encode())
        return digest.hexdigest()[:20]


@lru_cache(maxsize=4 * MOST_COLUMNS)
def _tidy_name(name: str) -> str:
    return column_name(name)


def _as_cell(text: str) -> str:
    """Returns a text on one line, with its accents as a sheet's are read."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def kind_of(mark: Mark) -> tuple[str, Attributes, str, bool]:
    """Returns what is equal for marks whose rows differ only in their frames and boxes."""
    return mark.label, mark.attributes, mark.track, mark.shape is None


class Exports:
    """The passes of all the exports of a data set."""

    def __init__(self, headings: Mapping[str, str]) -> None:
        self._headings = headings
        self.passes: dict[str, list[Pass]] = {}
        """By the video's case-folded name."""
        self._names: dict[str, str] = {}

    def add(self, video: str, annotated: AnnotatedVideo, path: Path) -> None:
        """Adds a pass through the video with that name."""
        number = len(self.passes_of(video)) + 1
        added = Pass(annotated, path, self._headings, number)
        self.passes.setdefault(video.casefold(), []).append(added)
        self._names[video.casefold()] = video

    def passes_of(self, video: str) -> Sequence[Pass]:
        """Returns the passes through the video with that name, in the order of the files."""
        return self.passes.get(video.casefold(), ())

    def warnings(self) -> Iterator[str]:
        """Yields what may be meant, and may be an oversight."""
        empty = []
        twice = []
        for key, passes in self.passes.items():
            if not any(one.annotated.marks for one in passes):
                empty.append(self._names[key])
            if _overlap(passes):
                twice.append(self._names[key])
        if empty:
            yield (
                f"The exports have {listed(empty)} without any mark, so every label is absent "
                "there. If nobody has annotated them yet, leave them out of the exports."
            )
        if twice:
            yield (
                f"Some frames of {listed(twice)} were annotated twice for one label. They must "
                "agree on whether it is present, and the first export's shapes are used."
            )


def _overlap(passes: Sequence[Pass]) -> bool:
    """Tells whether two passes that count alike cover the same stretch for the same label."""
    stretches: dict[tuple[str, bool], list[tuple[float, float]]] = defaultdict(list)
    for one in passes:
        seen = one.annotated.seen
        stretch = (seen[0], seen[-1] + 1) if seen else one.annotated.span
        for column in one.flags:
            stretches[column, bool(seen)].append(stretch)
    return any(
        later[0] < earlier[1]
        for of_column in stretches.values()
        for earlier, later in pairwise(sorted(of_column))
    )
