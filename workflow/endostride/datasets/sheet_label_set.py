"""Holds all the labels of a data set: those of its label sheets, and those of its exports.

It answers what needs no video. `sheet_video_labels.py` gives the labels of each frame.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from endostride.datasets.annotations.files import syntax_of, xml_root
from endostride.datasets.annotations.reading import (
    FORMATS,
    read_export,
    read_image_file,
    read_image_folder,
    with_videos,
)
from endostride.datasets.annotations.records import Export
from endostride.datasets.annotations.video_names import VideoFinder
from endostride.datasets.sheet_entries import CORNERS, PLACING, Layer
from endostride.datasets.sheet_exports import READ_FROM, Exports, Pass
from endostride.datasets.sheet_files import OF_EXPORTS, OF_THEIR_OWN, files_in, open_sheet
from endostride.datasets.sheet_footage import Footage
from endostride.datasets.sheet_labels import LabelSheet, Lesions, places_labels
from endostride.datasets.sheet_options import SheetOptions
from endostride.datasets.sheet_placing import counts_frames, layers_of, skipped_frames
from endostride.datasets.sheet_video_labels import VideoLabels
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Shape, Video
from endostride.formats.sheets import (
    Records,
    Row,
    Sheet,
    as_flag,
    class_key,
    column_name,
    is_placeholder,
)

_POLYP_CLASSES = {None: None, False: "no polyp", True: "polyp"}


def _unknown_format(path: Path) -> StudyError:
    return StudyError(f"{path} is in none of the formats of labels. Those are: {FORMATS}.")


def _is_of_one_image(file: Path) -> bool:
    """Tells whether a file in a folder is VOC's, or may be YOLO's."""
    suffix = file.suffix.lower()
    return suffix not in OF_THEIR_OWN or (suffix == ".xml" and xml_root(file) == "annotation")


class LabelSet:
    """The labels of one data set. Rows that cannot be read are noted in `problems`."""

    def __init__(
        self,
        options: SheetOptions,
        videos: Sequence[Row],
        finder: VideoFinder,
        records: Records | None = None,
    ) -> None:
        """Reads the files under `labels`, or a plug-in's `records`.

        `videos` are the rows of the video sheet, and `finder` knows their files.
        """
        self._options = options
        self._videos = videos
        self._finder = finder
        self.warnings: list[str] = []
        self.lesions = Lesions()
        self._sheets: list[LabelSheet] = []
        self._exports = Exports(options.columns)
        self._spellings: dict[str, dict[str, str]] = {}
        if records:
            self._add_sheet(records)
        for path in options.label_paths:
            if path.is_dir():
                self._read_folder(path)
            elif not self._read_file(path):
                raise _unknown_format(path)
        self.problems = [problem for sheet in self._sheets for problem in sheet.problems]
        self._join_exports()
        self.problems += self.lesions.problems()
        self.warnings += self._exports.warnings()
        sources: list[LabelSheet | Pass] = [*self._sheets, *self._passes]
        self.columns = list(dict.fromkeys(name for one in sources for name in one.columns))

    def _add_sheet(self, sheet: Sheet | Records) -> None:
        self._sheets.append(LabelSheet(sheet, self._videos, self.lesions))

    def _add_export(self, export: Export, path: Path) -> None:
        for video, annotated in with_videos(export, path, self._finder):
            self._exports.add(video.name, annotated, path)
        self.warnings += export.warnings

    def _read_file(self, path: Path) -> bool:
        """Reads a sheet or an export. Returns False if the file is in none of the formats."""
        is_table = syntax_of(path) is None
        if is_table and (sheet := self._label_sheet(path)):
            self._add_sheet(sheet)
            return True
        export = read_export(path, self._finder, self._options.label_studio_fps)
        if export is None and is_table:
            if path.suffix.lower() in OF_EXPORTS:
                return False
            self._add_sheet(open_sheet(path, self._options))  # It raises what the sheet lacks.
            return True
        export = export or read_image_file(path)
        if export:
            self._add_export(export, path)
        return export is not None

    def _label_sheet(self, path: Path) -> Sheet | None:
        """Opens a table, if it has the columns of a label sheet."""
        try:
            sheet = open_sheet(path, self._options)
        except StudyError:
            return None
        return sheet if places_labels(sheet) else None

    def _read_folder(self, folder: Path) -> None:
        """Reads each sheet and export in a folder. YOLO's or VOC's files are one export in all."""
        files = files_in(folder, self._options)
        of_images = dict.fromkeys(filter(_is_of_one_image, files))
        images = read_image_folder(folder, list(of_images)) if of_images else None
        if images:
            self._add_export(images, folder)
        unknown = [file for file in files if file not in of_images and not self._read_file(file)]
        if unknown and not images:  # Exports of images come with notes in JSON.
            raise _unknown_format(unknown[0])
        if not images and len(of_images) == len(files):
            raise _unknown_format(folder)
        if unread := [file.name for file in (unknown if images else of_images)]:
            self.warnings.append(
                f"These files in {folder} are not read: {listed(unread)}. If one is a label sheet, "
                "list it under labels by its name."
            )

    def _join_exports(self) -> None:
        """Settles the ids of the exports' tracks, and adds their polyps to `lesions`."""
        for video, passes in self._exports.passes.items():
            # The user's own ids say which tracks are one lesion, and would count it twice.
            with_ids = {
                name.removesuffix("_id")
                for row in self._sheet_rows(video)
                for name in row.cells
                if name.endswith("_id") and row.text(name)
            }
            for one in passes:
                one.without_tracks = with_ids
                for row in one.rows(with_box=False):
                    try:
                        self.lesions.add(video, row)
                    except StudyError as error:
                        self.problems.append(str(error))

    @property
    def _passes(self) -> list[Pass]:
        return [one for passes in self._exports.passes.values() for one in passes]

    @property
    def label_columns(self) -> list[str]:
        """Returns the columns that a task can use."""
        return [name for name in self.columns if name and name not in (*PLACING, READ_FROM)]

    @property
    def has_boxes(self) -> bool:
        """Tells whether some sheet has the columns for boxes, or some export has a shape."""
        in_sheets = any({"frame", *CORNERS} <= set(sheet.columns) for sheet in self._sheets)
        return in_sheets or any(one.marked(needs_outline=False) for one in self._passes)

    def _sheet_rows(self, video: str) -> Iterator[Row]:
        return (entry.row for sheet in self._sheets for entry in sheet.entries_of(video))

    def rows_of(self, video: str, with_box: bool) -> Iterator[Row]:
        """Yields the video's rows, or only those with a box.

        Of rows that differ only in their frame, the first stands for all.
        """
        yield from (row for row in self._sheet_rows(video) if not with_box or row.text("x1"))
        for one in self._exports.passes_of(video):
            yield from one.rows(with_box)

    @property
    def _video_keys(self) -> list[str]:
        """Returns the case-folded name of each video that has labels."""
        in_sheets = (video for sheet in self._sheets for video in sheet.entries)
        return list(dict.fromkeys([*in_sheets, *self._exports.passes]))

    def _all_rows(self) -> Iterator[Row]:
        return (row for video in self._video_keys for row in self.rows_of(video, with_box=False))

    @cached_property
    def flags(self) -> list[str]:
        """The columns that hold nothing but yes and no."""
        cells = {cell for row in self._all_rows() for cell in row.cells.items()}
        others = {
            name for name, cell in cells if as_flag(cell) is None and not is_placeholder(cell)
        }
        return [
            name for name in self.label_columns if name not in others and not name.endswith("_id")
        ]

    def marked(self, shape: Shape) -> list[str]:
        """Returns the yes/no columns that have boxes, or that have outlines."""
        marked = {name for one in self._passes for name in one.marked(shape == "outlines")}
        if shape == "boxes":
            rows = (row for video in self._video_keys for row in self._sheet_rows(video))
            cells = {cell for row in rows if row.text("x1") for cell in row.cells.items()}
            marked |= {name for name, cell in cells if as_flag(cell)}
        return [name for name in self.flags if name in marked]

    def frames_of(self, video: Video) -> set[int]:
        """Returns the numbers of the video's labelled frames, as they are written."""
        entries = (entry for sheet in self._sheets for entry in sheet.entries_of(video.name))
        frames = {frame for entry in entries for frame in entry.frames}
        for one in self._exports.passes_of(video.name):
            if counts_frames(one.annotated, video):
                frames.update(one.annotated.seen)
        return frames

    def fingerprint(self, video: str) -> str:
        """Returns a hash of this video's labels alone."""
        if len(self._sheets) == 1 and not self._exports.passes:
            return self._sheets[0].fingerprint(video)
        of_sheets = [sheet.fingerprint(video) for sheet in self._sheets if sheet.entries_of(video)]
        of_exports = [one.fingerprint for one in self._exports.passes_of(video)]
        # A column that only other videos have is negative here, if unlisted frames are.
        facts = (of_sheets, of_exports, sorted(self.columns))
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]

    def of(self, footage: Footage) -> VideoLabels:
        """Returns the labels of one video."""
        name = footage.video.name
        layers = [
            Layer(sheet.columns, sheet.entries_of(name))
            for sheet in self._sheets
            if sheet.entries_of(name)
        ]
        passes = self._exports.passes_of(name)
        layers += layers_of(passes, footage)
        unlisted_is_negative = self._options.unlisted == "negative"
        if unlisted_is_negative:
            layers += skipped_frames(passes, footage)
        return VideoLabels(footage, layers, unlisted_is_negative, self._class_of)

    def _class_of(self, row: Row, task: str) -> str | None:
        """Returns the row's class. Names that differ only in case or spacing are one class."""
        column = column_name(task)
        if column == "polyp":
            return _POLYP_CLASSES[row.flag(column)]
        if column not in self._spellings:
            self._spellings[column] = self._spellings_in(column)
        return self._spellings[column].get(row.cells.get(column, ""))

    def _spellings_in(self, column: str) -> dict[str, str]:
        """Returns the class of each cell, spelled as it first is with the fewest spaces."""
        rows = self._all_rows()
        cells = list(dict.fromkeys(row.cells[column] for row in rows if row.cells.get(column)))
        names: dict[str, str] = {}
        for cell in sorted(cells, key=lambda cell: len(cell.casefold())):
            names.setdefault(class_key(cell), cell)
        return {cell: names[class_key(cell)] for cell in cells}
