"""Reads the user's own videos and labels from sheets, which are CSV files or Excel workbooks.

The *video sheet* has a row for each video. The optional *label sheet* has a row for each labelled
frame, interval or box, and is read by `sheet_labels.py`. `base.py` explains the other terms.
"""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from endostride.config.base import MOST_FPS, SPLITS, AnyCase, Names, Record, Split, UserPath
from endostride.config.parts import Level
from endostride.config.picture import (
    Crop,
    Masks,
    Picture,
    parse_crop,
    parse_ranges,
    parse_rectangles,
)
from endostride.config.reading import (
    READING_COLUMNS,
    Reading,
    ReadingOptions,
    reading_of,
    with_cells,
)
from endostride.config.sources import KindOptions
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import Fingerprints, whole_file
from endostride.datasets.sheet_columns import OPTIONAL, near_misses
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Box, LabelColumns, Lesion, Video
from endostride.formats.sheets import Records, Row, Sheet, class_key, column_name

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.datasets.sheet_labels import LabelSheet, Timeline
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

_ABOUT_THE_RECORDING = (
    "video",
    "path",
    "split",
    "fps",
    "crop",
    "mask",
    "exclude",
    *READING_COLUMNS,
)
"""The columns of the video sheet that cannot be labels."""
_PLACING = ("video", "frame", "start", "end", "x1", "y1", "x2", "y2")
"""The columns of the label sheet that say where a label applies."""
_BOX_COLUMNS = {"frame", "x1", "y1", "x2", "y2"}
_LONGEST_PATH_SHOWN = 200
_SPLIT_NAMES: dict[str, Split] = {
    **{split: split for split in SPLITS},
    "external": "external",
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


def _require_distinct(headings: dict[str, str]) -> dict[str, str]:
    if len(set(map(column_name, headings.values()))) < len(headings):
        raise ValueError("two columns have the same heading; give each its own")
    return headings


def _as_list(titles: object) -> object:
    return [titles] if isinstance(titles, str | int) else titles


class Worksheets(Record):
    """The titles of the worksheets to read, where a sheet is a workbook."""

    videos: Annotated[Names, BeforeValidator(_as_list)] = ()
    labels: Annotated[Names, BeforeValidator(_as_list)] = ()


class SheetOptions(ReadingOptions, KindOptions):
    """The settings of a data set of the kind sheet."""

    videos: UserPath
    labels: UserPath | None = None
    unlisted: Annotated[Literal["unknown", "negative"], AnyCase] = "unknown"
    """What a yes/no label is in the frames that no row of the label sheet covers."""
    crop: Crop = None
    mask: Masks = ()
    columns: Annotated[dict[str, str], AfterValidator(_require_distinct)] = Field(
        default_factory=dict
    )
    """The sheets' own heading for any of our columns."""
    worksheets: Worksheets | None = None


class SheetDataset(Dataset[SheetOptions]):
    """The videos that a video sheet lists, with the labels of a label sheet."""

    Options: ClassVar[type[KindOptions]] = SheetOptions
    reader = "sheet"

    @property
    def _worksheets(self) -> Worksheets:
        return self.options.worksheets or Worksheets()

    def _video_rows(self) -> Sheet | Records:
        """Opens the video sheet anew, since its rows can be walked only once."""
        options = self.options
        return Sheet(options.videos, ("video", "path"), options.columns, self._worksheets.videos)

    def _label_rows(self) -> Sheet | Records | None:
        """Opens the label sheet anew, or returns None if there is none."""
        path = self.options.labels
        if not (path and path.is_file()):
            return None
        return Sheet(path, ("video",), self.options.columns, self._worksheets.labels)

    def videos_on_later_worksheets(self) -> list[str]:
        """Returns the names of the videos that a workbook lists after its first worksheet."""
        return [row.cells["video"] for row in self._rows.values() if row.worksheet]

    def unread_worksheets(self) -> list[str]:
        """Returns a warning for each workbook that has worksheets which neither sheet reads."""
        sheets = {"videos": self._video_rows(), "labels": self._label_rows()}
        books = {role: sheet for role, sheet in sheets.items() if isinstance(sheet, Sheet)}
        # One workbook may hold both the videos and the labels.
        read = {(book.path, title) for book in books.values() for title in book.read_worksheets}
        warnings = []
        for role, book in books.items():
            unread = [title for title in book.unread_worksheets if (book.path, title) not in read]
            if unread:
                warnings.append(
                    f"These worksheets of {book.path} are not read, since they are hidden or lack "
                    f"a heading of '{book.read_worksheets[0]}': {listed(unread)}. Say which hold "
                    f"the {role}, with the data set's option worksheets: "
                    f"{{{role}: {json.dumps(book.read_worksheets, ensure_ascii=False)}}}."
                )
        return warnings

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns a video for each valid row, and notes the other rows in `problems`.

        Call it first: the methods that read the video sheet use the rows that it keeps.
        """
        sheet = self._video_rows()
        self._columns = sheet.columns
        self._rows: dict[str, Row] = {}
        """The rows of the video sheet, by the video's case-folded name."""
        self._spellings: dict[tuple[str, str], str] = {}
        self._respelled: dict[tuple[str, Level], dict[str, list[str]]] = {}
        self._without_patient: list[str] = []

        label_fingerprint = self._label_fingerprint()
        rows = list(sheet)
        self.problems += [f"{sheet.path} {fault}" for fault in near_misses(sheet.columns, rows)]
        self.problems += self._missing_headings()
        has_split = _gives_split(sheet.columns, rows)
        videos: dict[str, Video] = {}
        for row in rows:
            try:
                key = row.required("video").casefold()
                self._rows[key] = row
                video = self._video(row, has_split, fingerprints, label_fingerprint)
                if key in videos:
                    raise row.error(f"video '{video.name}' is listed twice. Rename or remove one.")
                videos[key] = video
            except StudyError as error:
                self.problems.append(str(error))

        self.knows_patients = not self._without_patient
        if self._without_patient:
            self.warnings.append(
                f"{sheet.path} gives no patient for {listed(self._without_patient)}, so each "
                "counts as a patient of its own. If a patient has several videos, the splits can "
                "leak: fill in the column patient."
            )
        if not videos and not self.problems:
            self.problems.append(f"{sheet.path} lists no videos. Add a row for each.")
        return list(videos.values())

    def _missing_headings(self) -> list[str]:
        """Returns a problem for each heading under the option `columns` that no sheet has."""
        if not self.options.columns:
            return []
        present = list(self._columns)
        if label_rows := self._label_rows():
            present += label_rows.columns
        return [
            f"columns: neither sheet has the heading '{heading}'. Correct it."
            for name, heading in self.options.columns.items()
            if column_name(name) not in present
        ]

    def unused_columns(self, used: Collection[str]) -> list[str]:
        """Returns a warning about the video sheet's filled columns that nothing reads."""
        unused = [
            name or "one without a heading"
            for name in dict.fromkeys(self._columns)
            if name not in (*OPTIONAL, *_ABOUT_THE_RECORDING, *used)
            if any(row.cells.get(name) for row in self._rows.values())
        ]
        if not unused:
            return []
        return [f"These columns of {self.options.videos} are not used: {listed(unused)}."]

    def _labels_as_read(self, path: Path) -> str:
        """Returns a fingerprint of the label file and of the options that say how to read it."""
        headings = json.dumps(self.options.columns, sort_keys=True) if self.options.columns else ""
        return whole_file(path) + headings + "/".join(self._worksheets.labels)

    def _label_fingerprint(self) -> str | None:
        """Returns the label sheet's fingerprint, or None. A missing file is a problem."""
        labels = self.options.labels
        if labels and labels.is_file():
            return self._labels_as_read(labels)
        if labels:
            self.problems.append(f"The labels file {labels} is missing. Check the path.")
        return None

    def _video(
        self, row: Row, has_split: bool, fingerprints: Fingerprints, label_fingerprint: str | None
    ) -> Video:
        name = row.required("video")
        source, fingerprint = self._source(row, fingerprints)
        split = _split_of(row, is_required=has_split)
        fps = row.number("fps")
        if fps is not None and not 0 < fps <= MOST_FPS:
            raise row.error(f"'fps' is {fps:g}. Write the frames per second, or leave it empty.")
        patient = self._one_spelling(row, "patient")
        if patient is None:
            self._without_patient.append(name)
        return Video(
            name=name,
            patient=patient or name,
            site=self._one_spelling(row, "site"),
            split=split,
            fps=fps,
            picture=self._picture(row),
            reading=self._reading(row),
            source=source,
            fingerprint=fingerprint,
            label_source=self.options.labels if label_fingerprint else None,
            label_fingerprint=label_fingerprint,
        )

    def _source(self, row: Row, fingerprints: Fingerprints) -> tuple[Path, str]:
        """Returns the file or the folder that the row names, and its fingerprint."""
        try:
            source = self._locate(row.required("path"))
            fingerprint = fingerprints.of(source)
        except (OSError, RuntimeError) as error:
            # The RuntimeError is that of expanding ~name.
            reason = getattr(error, "strerror", None) or "there is no such user"
            written = row.cells["path"][:_LONGEST_PATH_SHOWN]
            raise row.error(f"{written} cannot be read: {reason}.") from error
        if fingerprint is None:
            raise row.error(f"{source} does not exist. Paths are relative to the sheet.")
        return source, fingerprint

    def _picture(self, row: Row) -> Picture | None:
        """Returns the row's crop, masks and excluded stretches, or None if there are none.

        A row's crop replaces the data set's, and its masks are added to the data set's.
        """
        own = Picture(
            crop=_parsed(row, "crop", parse_crop) or None,
            mask=_parsed(row, "mask", parse_rectangles),
            exclude=_parsed(row, "exclude", parse_ranges),
        )
        picture = Picture(crop=self.options.crop, mask=self.options.mask).with_own(own)
        return None if picture == Picture() else picture

    def _reading(self, row: Row) -> Reading:
        """Returns how to decode the row's video: by its cells, or else by the options."""
        cells = {column: row.text(column) for column in READING_COLUMNS}
        try:
            return with_cells(reading_of(self.options), cells)
        except ValueError as error:
            raise row.error(str(error)) from error

    def _locate(self, written: str) -> Path:
        """Returns the path that a cell means. A relative one starts at the video sheet."""
        # Windows writes backslashes, and macOS stores accents apart from their letters.
        with_slashes = written.replace("\\", "/")
        folder = self.options.videos.parent
        forms = (written, with_slashes, unicodedata.normalize("NFD", with_slashes))
        paths = {form: folder / Path(form).expanduser() for form in forms}
        return next((path for path in paths.values() if path.exists()), paths[with_slashes])

    def _one_spelling(self, row: Row, column: str) -> str | None:
        """Returns the cell as its column first spells it, so that p01 and P01 are one patient."""
        value = row.text(column)
        if value is None:
            return None
        return self._spellings.setdefault((column, value.casefold()), value)

    @cached_property
    def _labels(self) -> LabelSheet | None:
        from endostride.datasets.sheet_labels import LabelSheet

        rows = self._label_rows()
        return LabelSheet(rows, self._video_rows()) if rows else None

    def measure(self, path: Path, expected_frames: int | None) -> str:
        """Returns the fingerprint of a video's source, or of the label sheet."""
        if path == self.options.labels:
            return self._labels_as_read(path)
        return super().measure(path, expected_frames)

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Returns the video's frames, cropped and masked as its row and the options say."""
        from endostride.data.decoding import decode_source

        picture = video.picture or Picture()
        return decode_source(video.source, video.fps, packer, picture, reading=video.reading)

    def label_columns(self, level: Level) -> list[str]:
        """Returns the video sheet's label columns at the level video, or else the label sheet's."""
        if level == "video":
            return [name for name in self._columns if name and name not in _ABOUT_THE_RECORDING]
        if self._labels is None:
            return []
        return [name for name in self._labels.columns if name and name not in _PLACING]

    def _rows_of(self, name: str, level: Level) -> Iterator[Row]:
        """Yields the rows that hold the labels of the video `name` at this level."""
        if level == "video":
            yield self._rows[name.casefold()]
        elif self._labels:
            yield from self._labels.rows_of(name, with_box=level == "box")

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        """Returns each different value of a label, with the file and the row that first has it."""
        rows = [row for name in self._rows for row in self._rows_of(name, level)]
        # In reverse, so that an earlier row replaces a later one.
        first = {row.cells.get(column, ""): row for row in reversed(rows)}
        return {cell: row.place() for cell, row in first.items() if cell}

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        """Returns a label's values in the video's rows, or None if there is no such column."""
        if column not in self.label_columns(level):
            return None
        return {row.cells.get(column, "") for row in self._rows_of(video.name, level)} - {""}

    def labelled_frames(self, video: Video) -> set[int]:
        """Returns the frame numbers in the video's rows of the label sheet."""
        return self._labels.frames_of(video.name) if self._labels else set()

    def without_label_rows(self, videos: Sequence[Video]) -> list[str]:
        """Returns the names of those `videos` that the label sheet, if any, does not mention."""
        labels = self._labels
        if labels is None:
            return []
        return [
            video.name for video in videos if not any(labels.rows_of(video.name, with_box=False))
        ]

    def respelled_classes(self, column: str, level: Level) -> dict[str, list[str]]:
        """Returns, by video, its classes that the sheet also writes with other spaces."""
        if (column, level) not in self._respelled:
            self._respelled[column, level] = self._find_respelled(column, level)
        return self._respelled[column, level]

    def _find_respelled(self, column: str, level: Level) -> dict[str, list[str]]:
        spellings: dict[str, set[str]] = {}
        by_video: dict[str, set[str]] = {}
        for name, video_row in self._rows.items():
            cells = {row.cells.get(column, "") for row in self._rows_of(name, level)} - {""}
            by_video[video_row.cells["video"]] = set(map(class_key, cells))
            for cell in cells:
                spellings.setdefault(class_key(cell), set()).add(cell.casefold())
        several = {key for key, written in spellings.items() if len(written) > 1}
        return {name: sorted(keys & several) for name, keys in by_video.items() if keys & several}

    def own_label_fingerprints(self, videos: Sequence[Video]) -> dict[str, str]:
        """Returns a fingerprint of each video's rows in the label sheet, by the video's name."""
        if self._labels is None:
            return {}
        return {video.name: self._labels.fingerprint(video.name) for video in videos}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        """Returns the polyps that the label sheet describes for the video, by their ids."""
        return self._labels.lesions.get(video.name.casefold(), {}) if self._labels else {}

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Returns each stored frame's class in the label sheet, with None where it has none."""
        assert self._labels
        return self._labels.classes(video.name, _timeline(video, store), column)

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        """Returns the video's boxes in the label sheet, with their classes in the column `task`."""
        if self._labels is None or not _BOX_COLUMNS.issubset(self._labels.columns):
            raise StudyError(
                f"Boxes need labels with the columns frame, x1, y1, x2 and y2, which the data set "
                f"of {self.options.videos} lacks. Add them, or leave out the task on boxes "
                "(for EndoSSL, set msn.polyps to null)."
            )
        return self._labels.boxes(video.name, task, video.file_numbers)

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Returns the problems in the label sheet's rows, or that it lacks the column `task`."""
        if task and not (self._labels and column_name(task) in self._labels.columns):
            return [
                f"{self.options.labels or self.options.videos} gives no label '{task}'. Add that "
                "column to the labels; or under msn name another label, or set the task to null."
            ]
        if self._labels is None:
            return []
        return self._labels.problems

    def label_faults(self, video: Video, wanted: LabelColumns) -> list[str]:
        """Returns the faults in the labels that show from the video's length and times."""
        import numpy as np

        from endostride.data.decoding import estimate_times, start_time
        from endostride.datasets.sheet_labels import Timeline

        labels = self._labels
        if labels is None or wanted.of_video:
            return []
        frames, rate = self.length(video)
        # By the header first, which is quick; and if that shows a fault, by the packets.
        times = start_time(video.source, video.reading) + np.arange(max(frames, 1)) / rate
        fps_assumed = video.source.is_dir() and not video.fps
        timeline = Timeline(times, rate, fps_assumed, video.file_numbers)
        if not labels.faults(video.name, timeline, wanted):
            return []
        times, fps_assumed = estimate_times(video.source, video.fps, video.reading)
        timeline = Timeline(times, rate, fps_assumed, video.file_numbers)
        return labels.faults(video.name, timeline, wanted)

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns a yes/no label of each stored frame, all unknown if there is no such column."""
        if not (self._labels and column in self._labels.columns):
            return super().flag(video, store, column)
        unlisted_is_negative = self.options.unlisted == "negative"
        return self._labels.flag(video.name, _timeline(video, store), column, unlisted_is_negative)


def _gives_split(columns: Sequence[str], rows: Sequence[Row]) -> bool:
    """Tells whether the video sheet is meant to give every video's split."""
    written = {row.cells.get("split", "").lower() for row in rows} - {""}
    if not written:
        return "split" in columns
    # A column that only marks the external videos leaves the others to be split.
    return written != {"external"}


def _split_of(row: Row, is_required: bool) -> Split | None:
    """Returns the split that the row gives, or None if it leaves that to the study."""
    if not is_required and not row.cells.get("split"):
        return None
    written = row.required("split").lower()
    if written not in _SPLIT_NAMES:
        raise row.error(f"'split' is '{written}'. {suggest(written, [*SPLITS, 'external'])}")
    return _SPLIT_NAMES[written]


def _parsed(row: Row, column: str, parse: Callable[[str], Any]) -> Any:
    """Returns what `parse` makes of the row's cell, or () if the cell is empty."""
    text = row.text(column)
    if not text:
        return ()
    try:
        return parse(text)
    except ValueError as error:
        raise row.error(f"'{column}' is '{text}': {error}.") from error


def _timeline(video: Video, store: FrameStore) -> Timeline:
    from endostride.datasets.sheet_labels import Timeline

    return Timeline.of(store, video.file_numbers)
