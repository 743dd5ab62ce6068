"""Reads the video sheet, a CSV file or an Excel workbook with a row for each of the user's videos.

`sheet.py` adds the labels. `base.py` explains the terms.
"""

from __future__ import annotations

import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endostride.config.base import MOST_FPS, SPLITS, Split
from endostride.config.picture import Picture, parse_crop, parse_ranges, parse_rectangles
from endostride.config.reading import READING_COLUMNS, Reading, reading_of, with_cells
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.sheet_columns import OPTIONAL, near_misses
from endostride.datasets.sheet_options import SheetOptions, Worksheets
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Video
from endostride.formats.sheets import Records, Row, Sheet, column_name

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer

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
_LONGEST_PATH_SHOWN = 200
_ONLY_PRETRAINING = "pretrain"
_SPLIT_NAMES: dict[str, Split] = {
    **{split: split for split in SPLITS},
    "external": "external",
    _ONLY_PRETRAINING: "train",
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


class VideoSheetDataset(Dataset[SheetOptions]):
    """The videos that a video sheet lists, and their frames."""

    @abstractmethod
    def _label_fingerprint(self) -> str | None:
        """Returns a fingerprint of all the labels, or None if there are none."""

    @abstractmethod
    def _lacking_in_labels(self, columns: set[str]) -> set[str]:
        """Returns those of the `columns` that no file of labels has."""

    @property
    def _worksheets(self) -> Worksheets:
        return self.options.worksheets or Worksheets()

    def _video_rows(self) -> Sheet | Records:
        """Opens the video sheet anew, since its rows can be walked only once."""
        options = self.options
        return Sheet(options.videos, ("video", "path"), options.columns, self._worksheets.videos)

    def videos_on_later_worksheets(self) -> list[str]:
        """Returns the names of the videos that a workbook lists after its first worksheet."""
        return [row.cells["video"] for row in self._rows.values() if row.worksheet]

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns a video for each valid row, and notes the other rows in `problems`.

        Call it first: the methods that read the video sheet use the rows that it keeps.
        """
        sheet = self._video_rows()
        self._columns = sheet.columns
        self._rows: dict[str, Row] = {}
        """The rows of the video sheet, by the video's case-folded name."""
        self._spellings: dict[tuple[str, str], str] = {}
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
        lacking = set(map(column_name, self.options.columns)) - set(self._columns)
        if lacking:
            lacking = self._lacking_in_labels(lacking)
        return [
            f"columns: neither sheet has the heading '{heading}'. Correct it."
            for name, heading in self.options.columns.items()
            if column_name(name) in lacking
        ]

    @property
    def _label_columns_of_videos(self) -> list[str]:
        """Returns the columns of the video sheet that may be labels."""
        return [name for name in self._columns if name and name not in _ABOUT_THE_RECORDING]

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
            is_archived=row.cells.get("split", "").lower() == _ONLY_PRETRAINING,
            fps=fps,
            picture=self._picture(row),
            reading=self._reading(row),
            source=source,
            fingerprint=fingerprint,
            label_source=next(iter(self.options.label_paths), None) if label_fingerprint else None,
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

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Returns the video's frames, cropped and masked as its row and the options say."""
        from endostride.data.decoding import decode_source

        picture = video.picture or Picture()
        return decode_source(video.source, video.fps, packer, picture, reading=video.reading)


def _gives_split(columns: Sequence[str], rows: Sequence[Row]) -> bool:
    """Tells whether the video sheet is meant to give every video's split."""
    written = {row.cells.get("split", "").lower() for row in rows} - {""}
    if not written:
        return "split" in columns
    # A column that only sets some videos aside leaves the others to be split.
    return not written <= {"external", _ONLY_PRETRAINING}


def _split_of(row: Row, is_required: bool) -> Split | None:
    """Returns the split that the row gives, or None if it leaves that to the study."""
    if not is_required and not row.cells.get("split"):
        return None
    written = row.required("split").lower()
    if written not in _SPLIT_NAMES:
        choices = [*SPLITS, "external", _ONLY_PRETRAINING]
        raise row.error(f"'split' is '{written}'. {suggest(written, choices)}")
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
