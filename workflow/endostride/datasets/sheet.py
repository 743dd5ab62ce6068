"""A data set of the user's own videos, which a sheet lists, with their labels.

The *video sheet* has a row for each video, and is read by `sheet_videos.py`. A *label sheet* has a
row for each labelled frame, interval or box. An *export* is the file of an annotation tool, whose
marks become such rows. `sheet_label_set.py` holds both. `base.py` explains the other terms.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from endostride.config.parts import Level
from endostride.config.sources import KindOptions
from endostride.datasets.box_faults import BoxFindings, box_messages, examine_boxes
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.markings import MarkedFrame
from endostride.datasets.outline_files import VideoOutlines
from endostride.datasets.sheet_files import label_fingerprint, label_tables, open_sheet
from endostride.datasets.sheet_options import SheetOptions
from endostride.datasets.sheet_videos import VideoSheetDataset
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Box, LabelColumns, Lesion, Shape, Video
from endostride.formats.sheets import Records, Row, Sheet, class_key, column_name

if TYPE_CHECKING:
    from endostride.datasets.sheet_entries import Timeline
    from endostride.datasets.sheet_label_set import LabelSet
    from endostride.datasets.sheet_video_labels import VideoLabels
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag


class SheetDataset(VideoSheetDataset):
    """The videos that a video sheet lists, with the labels of sheets, exports and outlines."""

    Options: ClassVar[type[KindOptions]] = SheetOptions
    reader = "sheet"

    def __init__(self, options: SheetOptions) -> None:
        super().__init__(options)
        self._outlines = VideoOutlines(options, self.warnings) if options.outlines else None
        self._listed: list[Video] = []
        self._respelled: dict[tuple[str, Level], dict[str, list[str]]] = {}
        self._last_read: tuple[Video, Path, VideoLabels] | None = None
        """The labels of the last video and store that were asked for, one column after another."""

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns a video for each valid row of the video sheet."""
        self._listed = super().videos(fingerprints)
        return self._listed

    @property
    def _label_origin(self) -> str:
        """Returns the files of labels, as a message names them."""
        return listed(list(map(str, self.options.label_paths))) or str(self.options.videos)

    def _label_records(self) -> Records | None:
        """Returns the labels that a program gives in place of files, if any does."""
        return None

    def _label_sheets(self) -> list[Sheet]:
        """Opens each label sheet. The check of the labels tells of a table that is none."""
        sheets = []
        for path in label_tables(self.options):
            with suppress(StudyError):
                sheets.append(open_sheet(path, self.options))
        return sheets

    @cached_property
    def _labels(self) -> LabelSet | None:
        """All its labels but the files of outlines. None if it has none, or a file is missing."""
        from endostride.datasets.annotations.video_names import ListedVideo, VideoFinder
        from endostride.datasets.sheet_label_set import LabelSet

        records = self._label_records()
        paths = self.options.label_paths
        if not (records or (paths and all(path.exists() for path in paths))):
            return None
        rows = list(self._video_rows())
        videos = []
        for row in rows:
            with suppress(StudyError, OSError, RuntimeError):  # Listing the videos tells of it.
                videos.append(
                    ListedVideo(row.required("video"), self._locate(row.required("path")))
                )
        labels = LabelSet(self.options, rows, VideoFinder(videos), records)
        self.warnings += labels.warnings
        return labels

    def _label_fingerprint(self) -> str | None:
        """Returns the labels' fingerprint, or None. A missing file is a problem."""
        try:
            return label_fingerprint(self.options) if self.options.labels else None
        except StudyError as error:
            self.problems.append(str(error))
            return None

    def _lacking_in_labels(self, columns: set[str]) -> set[str]:
        # The sheets' headers are quick to read, and the exports are not.
        lacking = columns - {name for sheet in self._label_sheets() for name in sheet.columns}
        return lacking - set(self._labels.columns) if lacking and self._labels else lacking

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """Raises a StudyError if a video's source, or any file of labels, is gone or changed."""
        if fingerprint != video.label_fingerprint or path != video.label_source:
            super().require_unchanged(video, path, fingerprint)
        elif label_fingerprint(self.options) != fingerprint:
            raise StudyError(
                f"{self._label_origin} has changed since this run began. Start the workflow again."
            )

    def unread_worksheets(self) -> list[str]:
        """Returns a warning for each workbook that has worksheets which no sheet reads."""
        sheets = [
            ("videos", self._video_rows()),
            *(("labels", one) for one in self._label_sheets()),
        ]
        books = [(role, sheet) for role, sheet in sheets if isinstance(sheet, Sheet)]
        # One workbook may hold both the videos and the labels.
        read = {(book.path, title) for _, book in books for title in book.read_worksheets}
        warnings = []
        for role, book in books:
            unread = [title for title in book.unread_worksheets if (book.path, title) not in read]
            if unread:
                warnings.append(
                    f"These worksheets of {book.path} are not read, since they are hidden or lack "
                    f"a heading of '{book.read_worksheets[0]}': {listed(unread)}. Say which hold "
                    f"the {role}, with the data set's option worksheets: "
                    f"{{{role}: {json.dumps(book.read_worksheets, ensure_ascii=False)}}}."
                )
        return warnings

    def label_columns(self, level: Level) -> list[str]:
        """Returns the video sheet's label columns at the level video, or else the labels' own."""
        if level == "video":
            return self._label_columns_of_videos
        return self._labels.label_columns if self._labels else []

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
        """Returns the frame numbers in the video's labels."""
        return self._labels.frames_of(video) if self._labels else set()

    def without_label_rows(self, videos: Sequence[Video]) -> list[str]:
        """Returns the names of those `videos` that the labels, if there are any, do not mention."""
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
        """Returns a fingerprint of each video's own labels, by the video's name."""
        if self._labels is None:
            return {}
        return {video.name: self._labels.fingerprint(video.name) for video in videos}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        """Returns the polyps that the labels describe for the video, by their ids."""
        return self._labels.lesions.by_video.get(video.name.casefold(), {}) if self._labels else {}

    def _read(self, video: Video, timeline: Timeline | None = None) -> VideoLabels:
        """Returns one video's labels. Without a `timeline`, times come from the video's file."""
        from endostride.datasets.sheet_footage import Footage

        assert self._labels
        return self._labels.of(Footage(video, timeline))

    def _read_stored(self, video: Video, store: FrameStore) -> VideoLabels:
        """Returns one video's labels, at the times of its stored frames."""
        from endostride.datasets.sheet_entries import Timeline

        if not self._last_read or self._last_read[:2] != (video, store.path):
            labels = self._read(video, Timeline.of(store, video.file_numbers))
            self._last_read = video, store.path, labels
        return self._last_read[2]

    def _in_labels(self, columns: Sequence[str]) -> list[str]:
        """Returns those of the `columns` that a sheet or an export has."""
        return [name for name in columns if self._labels and name in self._labels.columns]

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns a yes/no label of each stored frame, all unknown if there is no such column."""
        if not self._in_labels([column]):
            return super().flag(video, store, column)
        return self._read_stored(video, store).flag(column)

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Returns each stored frame's class in the labels, with None where it has none."""
        return self._read_stored(video, store).classes(column)

    def numbers(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns each stored frame's number, all unknown if there is no such column."""
        if not self._in_labels([column]):
            return super().flag(video, store, column)
        return self._read_stored(video, store).numbers(column)

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        """Returns the video's boxes in the labels, with their classes in the column `task`."""
        if self._labels is None or not self._labels.has_boxes:
            raise StudyError(
                f"Boxes need labels with the columns frame, x1, y1, x2 and y2, which the data set "
                f"of {self.options.videos} lacks. Add them, or leave out the task on boxes "
                "(for EndoSSL, set msn.polyps to null)."
            )
        return self._read(video).boxes(task)

    def marked_labels(self, shape: Shape) -> list[str]:
        """Returns the labels of the files of outlines, and the yes/no columns that are marked."""
        in_files = self._outlines.labels() if self._outlines else []
        in_labels = self._labels.marked(shape) if self._labels else []
        return list(dict.fromkeys([*in_files, *in_labels]))

    def markings(
        self, video: Video, store: FrameStore, columns: Sequence[str], shape: Shape
    ) -> Iterator[MarkedFrame]:
        """Yields each frame in which the place of some of these labels is known, in order."""
        from endostride.datasets.sheet_markings import marked_frames

        from_files = self._outlines.markings(video, store, columns) if self._outlines else iter(())
        if own := self._in_labels(columns):
            return marked_frames(self._read_stored(video, store), own, shape, from_files)
        return from_files

    def markings_fingerprint(self, video: Video, fingerprints: Fingerprints) -> str | None:
        """Returns a fingerprint of the video's files of outlines, if it has any."""
        return self._outlines.fingerprint(video, fingerprints) if self._outlines else None

    def box_findings(self, video: Video, columns: Sequence[str]) -> BoxFindings | None:
        """Returns what is found on checking the boxes of the rows that say yes in a column."""
        own = self._in_labels(columns)
        if not own:
            return None
        labels = self._read(video)
        regions = (region for column in own for region in labels.regions(column))
        boxes = list(dict.fromkeys(Box(region.position, *region.corners) for region in regions))
        sizes = self.frame_sizes(video, boxes) if boxes and labels.footage.is_there else None
        # Only the frame counts. A finding that the crop cuts off is simply not in the picture.
        return examine_boxes(boxes, sizes, crop=None)

    def label_rows(self, videos: Sequence[Video]) -> Iterator[dict[str, str]]:
        """Yields a row for each box, frame or interval. Of an outline, it has the box."""
        from endostride.datasets.sheet_writing import rows_of_video

        if self._labels is None:
            return
        for video in videos:
            yield from rows_of_video(self._read(video), self._labels.flags)

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Returns the problems in the labels and the outlines, or that the column `task` lacks."""
        if task and not self._in_labels([column_name(task)]):
            return [
                f"{self._label_origin} gives no label '{task}'. Add that column to the labels; or "
                "under msn name another label, or set the task to null."
            ]
        in_labels = self._labels.problems if self._labels else []
        if not (self._outlines and self._listed):
            return in_labels
        # A folder of outlines is stray only if no video of the whole sheet has it.
        return [*in_labels, *self._outlines.problems(self._listed)]

    def label_faults(self, video: Video, wanted: LabelColumns) -> list[str]:
        """Returns the faults in the labels that show from the video's length, times and size."""
        import numpy as np

        from endostride.data.decoding import start_time
        from endostride.datasets.sheet_entries import Timeline

        if self._labels is None or wanted.of_video:
            return []
        frames, rate = self.length(video)
        # By the header first, which is quick; and if that shows a fault, by the packets.
        times = start_time(video.source, video.reading) + np.arange(max(frames, 1)) / rate
        fps_assumed = video.source.is_dir() and not video.fps
        by_header = Timeline(times, rate, fps_assumed, video.file_numbers)
        if self._faults(video, by_header, wanted) and (faults := self._faults(video, None, wanted)):
            return faults
        try:
            findings = self.box_findings(video, wanted.flags) if wanted.regions else None
        except StudyError as error:
            return [str(error)]
        if findings is None:
            return []
        problems, _ = box_messages(self._label_origin, {video.name: findings.certain})
        return problems

    def _faults(self, video: Video, timeline: Timeline | None, wanted: LabelColumns) -> list[str]:
        """Returns the first fault that reading the `wanted` labels meets, if there is one."""
        if not self._in_labels(wanted.columns):
            return []
        try:
            labels = self._read(video, timeline)
            for column in self._in_labels(wanted.columns):
                if wanted.classes:
                    labels.classes(column)
                elif wanted.number:
                    labels.numbers(column)
                else:
                    labels.flag(column)
        except StudyError as error:
            return [str(error)]
        return []
