"""The user's own videos, listed in a sheet."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from endostride.config.base import MOST_FPS, SPLITS, AnyCase, Split, UserPath
from endostride.config.parts import Level
from endostride.config.picture import (
    Crop,
    Masks,
    Picture,
    parse_crop,
    parse_ranges,
    parse_rectangles,
)
from endostride.config.sources import KindOptions
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import Fingerprints, whole_file
from endostride.datasets.sheet_columns import OPTIONAL, near_misses
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Box, LabelColumns, Lesion, Video
from endostride.formats.sheets import Records, Row, Sheet, column_name

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.datasets.sheet_labels import LabelSheet
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

_ABOUT_THE_RECORDING = ("video", "path", "split", "fps", "crop", "mask", "exclude")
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


class SheetOptions(KindOptions):
    videos: UserPath
    labels: UserPath | None = None
    unlisted: Annotated[Literal["unknown", "negative"], AnyCase] = "unknown"
    crop: Crop = None
    mask: Masks = ()
    columns: Annotated[dict[str, str], AfterValidator(_one_each)] = Field(default_factory=dict)


class SheetDataset(Dataset[SheetOptions]):
    Options: ClassVar[type[KindOptions]] = SheetOptions
    reader = "sheet"

    def _video_rows(self) -> Sheet | Records:
        return Sheet(self.options.videos, ("video", "path"), self.options.columns)

    def _label_rows(self) -> Sheet | Records | None:
        path = self.options.labels
        return Sheet(path, ("video",), self.options.columns) if path and path.is_file() else None

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        sheet = self._video_rows()
        self._spellings: dict[tuple[str, str], str] = {}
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
        return whole_file(path) + headings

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
        crop, mask = given["crop"] or self.options.crop, (*self.options.mask, *given["mask"])
        picture = Picture(crop=crop, mask=mask, exclude=given["exclude"])
        return None if picture == Picture() else picture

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

        return decode_source(video.source, video.fps, packer, video.picture or Picture())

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
        return {cell: f"{row.path}, row {row.line}" for cell, row in first.items() if cell}

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        if column not in self.label_columns(level):
            return None
        return {row.cells.get(column, "") for row in self._rows_of(video.name, level)} - {""}

    def own_label_fingerprints(self, videos: Sequence[Video]) -> dict[str, str]:
        return {v.name: self._labels.fingerprint(v.name) for v in videos} if self._labels else {}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return self._labels.lesions.get(video.name.casefold(), {}) if self._labels else {}

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        from endostride.datasets.sheet_labels import Timeline

        assert self._labels
        return self._labels.classes(video.name, Timeline.of(store), column)

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        if self._labels is None or not {"frame", "x1", "y1", "x2", "y2"} <= set(
            self._labels.columns
        ):
            raise StudyError(
                f"Boxes need labels with the columns frame, x1, y1, x2 and y2, which the data set "
                f"of {self.options.videos} lacks. Add them, or leave out the task on boxes "
                "(for EndoSSL, set msn.polyps to null)."
            )
        return self._labels.boxes(video.name, task)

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

        from endostride.data.decoding import estimate_times
        from endostride.datasets.sheet_labels import Timeline

        if not (labels := self._labels) or wanted.of_video:
            return []
        frames, rate = self.length(video)
        # By the header first, which is quick; and if that shows a fault, by the packets.
        timeline = Timeline(
            np.arange(max(frames, 1)) / rate, rate, video.source.is_dir() and not video.fps
        )
        if not labels.faults(video.name, timeline, wanted):
            return []
        times, assumed = estimate_times(video.source, video.fps)
        return labels.faults(video.name, Timeline(times, rate, assumed), wanted)

    def misreading(self, video: Video, store: FrameStore) -> str | None:
        from endostride.data.misreadings import misreading

        return misreading(store, video.source, video.fps, video.picture or Picture())

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        from endostride.datasets.sheet_labels import Timeline

        if not (self._labels and column in self._labels.columns):
            return super().flag(video, store, column)
        return self._labels.flag(
            video.name, Timeline.of(store), column, self.options.unlisted == "negative"
        )
