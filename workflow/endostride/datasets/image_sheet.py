"""Reads the optional sheet of a data set of still images, which has a row for each image to use.

A *picture* is an image's crop and its masks, which are the rectangles to black out.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from endostride.config.base import SPLITS, Split
from endostride.config.picture import Picture, parse_crop, parse_rectangles
from endostride.datasets.image_finder import ImageFinder
from endostride.datasets.image_folders import is_image, split_named
from endostride.datasets.sheet_columns import near_misses
from endostride.errors import StudyError, suggest
from endostride.formats.sheets import Row, Sheet

NO_LABELS = ("image", "patient", "site", "split", "crop", "mask", "exclude", "")
NO_AUTOMATIC_CROP = "auto finds what moves in a video; for images, write x1 y1 x2 y2"
_PRETRAIN = "pretrain"
_APART = ("external", _PRETRAIN)
"""A column split that has only these leaves the other images to their folders, or to the study."""


class Described(NamedTuple):
    """What the sheet says about one image, besides its labels."""

    patient: str | None = None
    site: str | None = None
    split: Split | None = None
    is_archived: bool = False
    picture: Picture | None = None


def image_of(row: Row, finder: ImageFinder) -> str:
    """Returns the name of the image that a row's column image means."""
    written = row.required("image")
    images = finder.fitting(written)
    if len(images) != 1:
        raise row.error(finder.why_not(written, "Correct the name, or remove the row."))
    return images[0]


class ImageSheet:
    """The sheet's rows by their images. Those that cannot be read are noted in `problems`."""

    def __init__(self, path: Path, headings: Mapping[str, str], finder: ImageFinder) -> None:
        """`headings` has the sheet's own heading for any of our columns."""
        sheet = Sheet(path, ("image",), headings)
        rows = list(sheet)
        self.path = path
        self.columns = sheet.columns
        self.unread_worksheets = sheet.unread_worksheets
        self.rows: dict[str, Row] = {}
        self.described: dict[str, Described] = {}
        self.problems = [f"{path} {fault}" for fault in near_misses(self.columns, rows)]
        self._spellings: dict[tuple[str, str], str] = {}
        splits = {row.cells.get("split", "").lower() for row in rows} - {""}
        self.gives_split = bool(splits.difference(_APART))
        if "split" in self.columns and rows and not splits:
            self.problems.append(f"{path}: the column split is empty. Fill it in, or remove it.")

        for row in rows:
            try:
                name = image_of(row, finder)
                if name in self.rows:
                    other = self.rows[name].line
                    raise row.error(f"{name} is listed here and in row {other}. Remove one.")
                self.described[name] = self._describe(row)
                self.rows[name] = row
            except StudyError as error:
                self.problems.append(str(error))
        if not rows:
            self.problems.append(f"{path} lists no images. Add a row for each, or leave it out.")

    def _describe(self, row: Row) -> Described:
        if row.text("exclude"):
            raise row.error(
                "'exclude' is for times in a video. To leave an image out, remove its row; then "
                "remove the column."
            )
        is_archived = row.cells.get("split", "").lower() == _PRETRAIN
        return Described(
            patient=self._one_spelling(row, "patient"),
            site=self._one_spelling(row, "site"),
            split="train" if is_archived else self._split(row),
            is_archived=is_archived,
            picture=_picture(row),
        )

    def _one_spelling(self, row: Row, column: str) -> str | None:
        """Returns the cell as its column first spells it, so that p01 and P01 are one patient."""
        value = row.text(column)
        return value and self._spellings.setdefault((column, value.casefold()), value)

    def _split(self, row: Row) -> Split | None:
        if not (self.gives_split or row.cells.get("split")):
            return None
        written = row.required("split").lower()
        if written == "external":
            return "external"
        if split := split_named(written):
            return split
        raise row.error(f"'split' is '{written}'. {suggest(written, [*SPLITS, *_APART])}")


def _picture(row: Row) -> Picture | None:
    """Returns the row's own crop and masks, if it has any."""
    crop = row.text("crop")
    mask = row.text("mask")
    if not (crop or mask):
        return None
    if mask and is_image(mask):
        raise row.error(
            "'mask' is for rectangles to black out. Outlines are found by their names, in the "
            "folder that the option outlines gives. Remove the column, or call it outline_file."
        )
    for column, text, parse in (("crop", crop, parse_crop), ("mask", mask, parse_rectangles)):
        try:
            if parse(text) == "auto":
                raise ValueError(NO_AUTOMATIC_CROP)
        except ValueError as error:
            raise row.error(f"'{column}' is '{text}': {error}.") from error
    return Picture.model_validate({"crop": crop, "mask": mask})
