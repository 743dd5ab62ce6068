"""The user's own videos, listed in a sheet."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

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
_PLACING = ("video", "frame", "start", "end", "x1", "y1", "x2", "y2")
_SPLIT_NAMES: dict[str, Split] = {
    **{split: split for split in SPLITS},
    "external": "external",
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


def _one_each(headings: dict[str, str]) -> dict[str, str]:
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
    videos: UserPath
    labels: UserPath | None = None
    unlisted: Annotated[Literal["unknown", "negative"], AnyCase] = "unknown"
    crop: Crop = None
    mask: Masks = ()
    columns: Annotated[dict[str, str], AfterValidator(_one_each)] = Field(default_factory=dict)
    worksheets: Worksheets | None = None


class SheetDataset(Dataset[SheetOptions]):
    Options: ClassVar[type[KindOptions]] = SheetOptions
    reader = "sheet"

    @property
    def _worksheets(self) -> Worksheets:
        return self.options.worksheets or Worksheets()

    def _video_rows(self) -> Sheet | Records:
        options = self.options
        return Sheet(options.videos, ("video", "path"), options.columns, self._worksheets.videos)

    def _label_rows(self) -> Sheet | Records | None:
        path = self.options.labels
        if not (path and path.is_file()):
            return None
        return Sheet(path, ("video",), self.options.columns, self._worksheets.labels)

    def videos_on_later_worksheets(self) -> list[str]:
        return [row.cells["video"] for row in self._rows.values() if row.worksheet]

    def unread_worksheets(self) -> list[str]:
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
        sheet = self._video_rows()
        self._spellings: dict[tuple[str, str], str] = {}
        self._respelled: dict[tuple[str, Level], dict[str, list[str]]] = {}
        self._without_patient: list[str] = []
        label_fingerprint = self._label_fingerprint()
        videos: dict[str, Video] = {}
        self._columns = sheet.columns
        self._rows: dict[str, Row] = {}
        rows = list(sheet)
        self.problems += [f"{sheet.path} {fault}" for fault in near_misses(sheet.columns, rows)]
        if self.options.columns:
            present = [*sheet.columns, *getattr(self._label_rows(), "columns", ())]
            self.problems += [
                f"columns: neither sheet has the heading '{heading}'. Correct it."
                for name, heading in self.options.columns.items()
                if column_name(name) not in present
            ]
        # A column that only marks the external videos leaves the others to be split.
        has_split = any(row.cells.get("split", "").lower() not in ("", "external") for row in rows)
        has_split |= "split" in sheet.columns and not any(row.cells.get("split") for row in rows)
        for row in rows:
            try:
                self._rows[row.required("video").casefold()] = row
                video = self._video(row, has_split, fingerprints, label_fingerprint)
                if videos.setdefault(video.name.casefold(), video) is not video:
                    raise row.error(f"video '{video.name}' is listed twice. Rename or remove one.")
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

    def unused_columns(self, used: Collection[str]) -> list[str]:
        unused = [
            name or "one without a heading"
            for name in dict.fromkeys(self._columns)
            if name not in (*OPTIONAL, *_ABOUT_THE_RECORDING, *used)
            if any(row.cells.get(name) for row in self._rows.values())
        ]
        return (
            [f"These columns of {self.options.videos} are not used: {listed(unused)}."]
            if unused
            else []
        )

    def _labels_as_read(self, path: Path) -> str:
        headings = json.dumps(self.options.columns, sort_keys=True) if self.options.columns else ""
        return whole_file(path) + headings + "/".join(self._worksheets.labels)

    def _label_fingerprint(self) -> str | None:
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
        try:
            fingerprint = fingerprints.of(source := self._locate(row.required("path")))
        except (OSError, RuntimeError) as error:
            reason = getattr(error, "strerror", None) or "there is no such user"
            raise row.error(f"{row.cells['path'][:200]} cannot be read: {reason}.") from error
        if fingerprint is None:
            raise row.error(f"{source} does not exist. Paths are relative to the sheet.")
        split = row.required("split").lower() if has_split or row.cells.get("split") else None
        if split is not None and split not in _SPLIT_NAMES:
            raise row.error(f"'split' is '{split}'. {suggest(split, [*SPLITS, 'external'])}")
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
            split=_SPLIT_NAMES[split] if split else None,
            fps=fps,
            picture=self._picture(row),
            reading=self._reading(row),
            source=source,
            fingerprint=fingerprint,
            label_source=self.options.labels if label_fingerprint else None,
            label_fingerprint=label_fingerprint,
        )

    def _picture(self, row: Row) -> Picture | None:
        """A row's crop replaces the data set's, and its masks are added to the data set's."""
        given = {}
        for column, parse in (
            ("crop", parse_crop),
            ("mask", parse_rectangles),
            ("exclude", parse_ranges),
        ):
            try:
                given[column] = parse(text) if (text := row.text(column)) else ()
            except ValueError as error:
                raise row.error(f"'{column}' is '{text}': {error}.") from error
        own = Picture(crop=given["crop"] or None, mask=given["mask"], exclude=given["exclude"])
        picture = Picture(crop=self.options.crop, mask=self.options.mask).with_own(own)
        return None if picture == Picture() else picture

    def _reading(self, row: Row) -> Reading:
        cells = {column: row.text(column) for column in READING_COLUMNS}
        try:
            return with_cells(reading_of(self.options), cells)
        except ValueError as error:
            raise row.error(str(error)) from error

    def _locate(self, written: str) -> Path:
        # Windows writes backslashes, and macOS stores accents apart from their letters.
        plain = written.replace("\\", "/")
        forms = (written, plain, unicodedata.normalize("NFD", plain))
        paths = [self.options.videos.parent / Path(form).expanduser() for form in forms]
        return next((path for path in paths if path.exists()), paths[1])

    def _one_spelling(self, row: Row, column: str) -> str | None:
        """p01 and P01 are one patient."""
        value = row.text(column)
        return value and self._spellings.setdefault((column, value.casefold()), value)

    @cached_property
    def _labels(self) -> LabelSheet | None:
        from endostride.datasets.sheet_labels import LabelSheet

        rows = self._label_rows()
        return LabelSheet(rows, self._video_rows()) if rows else None

    def measure(self, path: Path, expected_frames: int | None) -> str:
        is_labels = path == self.options.labels
        return self._labels_as_read(path) if is_labels else super().measure(path, expected_frames)

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        from endostride.data.decoding import decode_source

        picture = video.picture or Picture()
        return decode_source(video.source, video.fps, packer, picture, reading=video.reading)

    def label_columns(self, level: Level) -> list[str]:
        if level == "video":
            return [c for c in self._columns if c and c not in _ABOUT_THE_RECORDING]
        return [c for c in self._labels.columns if c and c not in _PLACING] if self._labels else []

    def _rows_of(self, name: str, level: Level) -> Iterator[Row]:
        if level == "video":
            yield self._rows[name.casefold()]
        elif self._labels:
            yield from self._labels.rows_of(name, with_box=level == "box")

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        rows = [row for name in self._rows for row in self._rows_of(name, level)]
        first = {row.cells.get(column, ""): row for row in reversed(rows)}
        return {cell: row.place() for cell, row in first.items() if cell}

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        if column not in self.label_columns(level):
            return None
        return {row.cells.get(column, "") for row in self._rows_of(video.name, level)} - {""}

    def labelled_frames(self, video: Video) -> set[int]:
        return self._labels.frames_of(video.name) if self._labels else set()

    def without_label_rows(self, videos: Sequence[Video]) -> list[str]:
        labels = self._labels
        return [v.name for v in videos if not any(labels.rows_of(v.name, False))] if labels else []

    def respelled_classes(self, column: str, level: Level) -> dict[str, list[str]]:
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
        return {v.name: self._labels.fingerprint(v.name) for v in videos} if self._labels else {}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return self._labels.lesions.get(video.name.casefold(), {}) if self._labels else {}

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        assert self._labels
        return self._labels.classes(video.name, _timeline(video, store), column)

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        if self._labels is None or not {"frame", "x1", "y1", "x2", "y2"} <= set(
            self._labels.columns
        ):
            raise StudyError(
                f"Boxes need labels with the columns frame, x1, y1, x2 and y2, which the data set "
                f"of {self.options.videos} lacks. Add them, or leave out the task on boxes "
                "(for EndoSSL, set msn.polyps to null)."
            )
        return self._labels.boxes(video.name, task, video.file_numbers)

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        if task and not (self._labels and column_name(task) in self._labels.columns):
            return [
                f"{self.options.labels or self.options.videos} gives no label '{task}'. Add that "
                "column to the labels; or under msn name another label, or set the task to null."
            ]
        if self._labels is None:
            return []
        return self._labels.problems

    def label_faults(self, video: Video, wanted: LabelColumns) -> list[str]:
        import numpy as np

        from endostride.data.decoding import estimate_times, start_time
        from endostride.datasets.sheet_labels import Timeline

        if not (labels := self._labels) or wanted.of_video:
            return []
        frames, rate = self.length(video)
        # By the header first, which is quick; and if that shows a fault, by the packets.
        times = start_time(video.source, video.reading) + np.arange(max(frames, 1)) / rate
        assumed = video.source.is_dir() and not video.fps
        timeline = Timeline(times, rate, assumed, video.file_numbers)
        if not labels.faults(video.name, timeline, wanted):
            return []
        times, assumed = estimate_times(video.source, video.fps, video.reading)
        timeline = Timeline(times, rate, assumed, video.file_numbers)
        return labels.faults(video.name, timeline, wanted)

    def misreading(self, video: Video, store: FrameStore) -> str | None:
        from endostride.data.misreadings import misreading

        return misreading(store, video.source, video.fps, video.picture or Picture())

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        if not (self._labels and column in self._labels.columns):
            return super().flag(video, store, column)
        unlisted_is_negative = self.options.unlisted == "negative"
        return self._labels.flag(video.name, _timeline(video, store), column, unlisted_is_negative)


def _timeline(video: Video, store: FrameStore) -> Timeline:
    from endostride.datasets.sheet_labels import Timeline

    return Timeline.of(store, video.file_numbers)
