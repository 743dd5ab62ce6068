"""Reads a folder of still images, with their classes, outlines and annotations.

Each image counts as a video of one frame, and is named by its path under `root`. The optional
*sheet* chooses among the images, and describes them. `base.py` explains the other terms.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from endostride.config.base import NOMINAL_FPS, UserPath
from endostride.config.parts import Level
from endostride.config.picture import Crop, Masks, Picture
from endostride.config.sources import KindOptions
from endostride.datasets.base import Dataset
from endostride.datasets.file_hashes import FileHashes, fingerprint_of
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.image_doubts import doubts, problems_in_folders
from endostride.datasets.image_files import ImageFiles
from endostride.datasets.image_folders import first_bytes, place_of
from endostride.datasets.image_labels import ImageLabels
from endostride.datasets.image_markings import ImageMarkings
from endostride.datasets.image_rows import BOX_LABEL, box_cells, boxes_of, rows_of
from endostride.datasets.image_sheet import NO_AUTOMATIC_CROP, NO_LABELS, Described, ImageSheet
from endostride.datasets.markings import MarkedFrame
from endostride.datasets.outline_files import OutlineOptions
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Box, Shape, Video
from endostride.formats.sheets import column_name

if TYPE_CHECKING:
    import numpy as np

    from endostride.data.decoding import Decoded, SourceImage
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore

_MOST_BYTES = 1 << 31
"""No image of the largest size has more."""


def _as_list(paths: Any) -> Any:
    return [paths] if isinstance(paths, str | Path) else paths or []


def _not_automatic(crop: Any) -> Any:
    if crop == "auto":
        raise ValueError(NO_AUTOMATIC_CROP)
    return crop


def _with_distinct_headings(headings: dict[str, str]) -> dict[str, str]:
    if len(set(map(column_name, headings.values()))) < len(headings):
        raise ValueError("two columns have the same heading; give each its own")
    return headings


class ImagesOptions(OutlineOptions, KindOptions):
    """The settings of a data set of the kind images."""

    root: UserPath
    sheet: UserPath | None = None
    labels: Annotated[
        tuple[UserPath, ...],
        BeforeValidator(_as_list, json_schema_input_type=str | list[str] | None),
    ] = ()
    crop: Annotated[Crop, AfterValidator(_not_automatic)] = None
    mask: Masks = ()
    columns: Annotated[dict[str, str], AfterValidator(_with_distinct_headings)] = Field(
        default_factory=dict
    )
    """The sheet's own heading for any of our columns."""


class Images(Dataset[ImagesOptions]):
    """The images under a folder, or those of them that a sheet lists."""

    Options: ClassVar[type[KindOptions]] = ImagesOptions
    reader = "images"
    has_stills = True

    def __init__(self, options: ImagesOptions) -> None:
        super().__init__(options)
        self._hashes = FileHashes()
        """`videos` replaces it with the study's, which remembers."""

    @cached_property
    def _files(self) -> ImageFiles:
        return ImageFiles(self.options.root, self.options.outlines, self._hashes)

    @cached_property
    def _sheet(self) -> ImageSheet | None:
        path = self.options.sheet
        return ImageSheet(path, self.options.columns, self._files.finder) if path else None

    @cached_property
    def _names(self) -> list[str]:
        """Returns the images that are used."""
        return sorted(self._sheet.rows) if self._sheet else self._files.names

    @cached_property
    def _labels(self) -> ImageLabels:
        return ImageLabels(self._files, self._sheet, self.options.labels, self.options.columns)

    @cached_property
    def _markings(self) -> ImageMarkings:
        return ImageMarkings(self._files, self._labels, self.options, self.warnings)

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns each image as a video of one frame, and notes what is wrong in `problems`."""
        self._hashes = fingerprints.files
        root = self.options.root
        if not self._files.names:
            self.problems.append(" ".join([self._about_absence(), *self._files.warnings]))
            return []
        hashes = self._hashes.of(root, self._names)
        described = {name: self._described(name) for name in self._names}
        videos = [self._video(name, hashes[name], described[name]) for name in self._names]
        without_patient = [name for name in self._names if not described[name].patient]
        self.knows_patients = not without_patient
        self.warnings += doubts(
            self.options, self._files, self._sheet, self._labels, without_patient
        )
        self.problems += [
            *(self._sheet.problems if self._sheet else ()),
            *self._missing_headings(),
            *problems_in_folders(root, videos),
            *self._files.problems,
            *self._labels.problems,
        ]
        return videos

    def _about_absence(self) -> str:
        """Returns the problem of a root without images."""
        root = self.options.root
        return f"{root} {'holds no images' if root.is_dir() else 'is no folder'}. Check root."

    def _described(self, name: str) -> Described:
        """Returns what is known of an image besides its labels and its folders."""
        return (self._sheet.described.get(name) if self._sheet else None) or Described()

    def _video(self, name: str, fingerprint: str, described: Described) -> Video:
        picture = self._shared_picture
        if described.picture:
            picture = (picture or Picture()).with_own(described.picture)
        return Video(
            name=name,
            patient=described.patient or name,
            site=described.site,
            split=described.split or place_of(name).split,
            is_archived=described.is_archived,
            fps=NOMINAL_FPS,
            expected_frames=1,
            source=self.options.root,
            files=(name,),
            is_still=True,
            fingerprint=fingerprint,
            picture=picture,
        )

    @cached_property
    def _shared_picture(self) -> Picture | None:
        """Returns the crop and the masks that the options give for all images, if any."""
        picture = Picture(crop=self.options.crop, mask=self.options.mask)
        return None if picture == Picture() else picture

    def _missing_headings(self) -> list[str]:
        """Returns a problem for each heading under the option `columns` that no table has."""
        present = [*(self._sheet.columns if self._sheet else ()), *self._labels.table_columns]
        return [
            f"columns: no sheet has the heading '{heading}'. Correct it."
            for name, heading in self.options.columns.items()
            if column_name(name) not in present
        ]

    def unused_columns(self, used: Collection[str]) -> list[str]:
        """Returns a warning about the sheet's filled columns that nothing reads."""
        if self._sheet is None:
            return []
        unused = [
            name or "one without a heading"
            for name in dict.fromkeys(self._sheet.columns)
            if not name or name not in (*NO_LABELS, *used)
            if any(row.cells.get(name) for row in self._sheet.rows.values())
        ]
        if not unused:
            return []
        return [f"These columns of {self._sheet.path} are not used: {listed(unused)}."]

    def length(self, video: Video) -> tuple[int, float]:
        """Returns one frame, at the nominal rate."""
        return 1, NOMINAL_FPS

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """Raises a StudyError if the image is gone, or no longer has its fingerprint."""
        self._content(video)

    def _content(self, video: Video) -> bytes:
        """Returns the bytes of an image, if they are still those that it was listed with."""
        file = video.own_source
        if not file.exists():
            raise StudyError(f"{file} is missing, and has to be stored. Put it back.")
        content = first_bytes(file, _MOST_BYTES)
        if fingerprint_of(content) != video.fingerprint:
            raise StudyError(f"{file} has changed since this run began. Start the workflow again.")
        return content

    def _pixels(self, video: Video, warnings: list[str], cut: bool = True) -> np.ndarray:
        from endostride.data.stills import decode_still

        content = self._content(video)
        picture = video.picture or Picture()
        if self._has_shared_rectangles(picture):
            self._require_usual_size(video.own_source)
        return decode_still(content, video.own_source, picture, warnings, cut)

    def _has_shared_rectangles(self, picture: Picture | None) -> bool:
        """Tells whether an image has a mask or a crop that was given for all images."""
        has_own_crop = bool(picture and picture.crop not in (None, self.options.crop))
        return bool(self.options.mask or (self.options.crop and not has_own_crop))

    @cached_property
    def _first_with_shared_rectangles(self) -> Path:
        pictures = ((name, self._described(name).picture) for name in self._names)
        names = (name for name, picture in pictures if self._has_shared_rectangles(picture))
        return self.options.root / next(names, self._names[0])

    def _require_usual_size(self, file: Path) -> None:
        """Raises if an image differs in size from the first, so that one rectangle misses in it."""
        from endostride.data.images import image_size

        first = self._first_with_shared_rectangles
        (width, height), (first_width, first_height) = image_size(file), image_size(first)
        if (width, height) != (first_width, first_height):
            raise StudyError(
                f"{file} has {width} x {height} pixels, and {first} has {first_width} x "
                f"{first_height}, so one crop or mask may miss in one of them. Give each image its "
                "own, in the columns crop and mask of the sheet."
            )

    def stills(self, images: Sequence[Video], packer: Packer) -> Decoded:
        """Returns a store's description, and a row for each image, cropped and masked."""
        from endostride.data.stills import pack_stills

        return pack_stills(images, self._pixels, packer)

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Returns a store of this image alone."""
        return self.stills([video], packer)

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        """Yields the image at full size, black where it is masked or outside its crop."""
        if 0 in wanted:
            yield 0, 0.0, self._pixels(video, self.warnings, cut=False)

    def label_columns(self, level: Level) -> list[str]:
        """Returns the labels of the images, or at the level box those of their boxes."""
        columns = self._labels.columns
        if level == "video" and self._sheet:
            return [
                *(name for name in ("patient", "site") if name in self._sheet.columns),
                *columns,
            ]
        if level != "box":
            return columns
        has_boxes = any(box_cells(self._labels, name, "") for name in self._names)
        return list(dict.fromkeys([BOX_LABEL, *columns])) if has_boxes else []

    def _cells(self, name: str, column: str, level: Level) -> list[str]:
        """Returns an image's cell, or at the level box that of each of its boxes."""
        if level == "box":
            return [cell for cell, _ in box_cells(self._labels, name, column)]
        if self._sheet and column in ("patient", "site") and not self._labels.has(column):
            return [getattr(self._sheet.described[name], column) or ""]
        return [self._labels.cell(name, column)]

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        """Returns each different value of a label, with the place where it is first given."""
        places = {}
        for name in self._names:
            for cell in self._cells(name, column, level):
                if cell and cell not in places:
                    places[cell] = self._place(name, column, level, cell)
        return places

    def _place(self, name: str, column: str, level: Level, cell: str) -> str:
        if level == "box":
            return dict(box_cells(self._labels, name, column))[cell]
        if self._sheet and not self._labels.has(column):
            return self._sheet.rows[name].place()
        return self._labels.place(name, column)

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        """Returns the image's value of a label, or at the level box those of its boxes."""
        return set(self._cells(video.name, column, level)) - {""}

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Returns the problems in the labels, or that there is no label `task`."""
        if not self._files.names:
            return []  # The images are gone, and their labels are stored.
        if self._labels.problems:
            return self._labels.problems
        known = self.label_columns("box" if of_boxes else "video")
        if task and column_name(task) not in known:
            whose = "boxes" if of_boxes else "images"
            return [
                f"The {whose} under {self.options.root} have no label '{task}'. They have: "
                f"{listed(known) or 'none'}. Name one of those, or add it to the sheet."
            ]
        return []

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        """Returns the image's boxes, with their cells in the column `task`."""
        return boxes_of(self._files, self._labels, video.name, task and column_name(task))

    def marked_labels(self, shape: Shape) -> list[str]:
        """Returns the labels that annotations or outline files mark in that way."""
        return self._markings.labels(shape)

    def markings(
        self, video: Video, store: FrameStore, columns: Sequence[str], shape: Shape
    ) -> Iterator[MarkedFrame]:
        """Yields the image, if any of these labels is known in it."""
        if not video.own_source.exists():
            raise StudyError(
                f"{video.own_source} is missing, and its {shape} need it. Put it back."
            )
        if marked := self._markings.of(video.name, columns, shape):
            yield marked

    @cached_property
    def _outline_fingerprints(self) -> dict[str, str]:
        """Returns the fingerprint of each image's outline file, by the image's name."""
        if self.options.outlines is None:
            return {}
        outline_of = self._files.outline_of
        files = {name: outline_of[name] for name in self._names if name in outline_of}
        hashes = self._hashes.of(self.options.outlines, list(files.values()))
        return {name: hashes[file] for name, file in files.items()}

    def markings_fingerprint(self, video: Video, fingerprints: Fingerprints) -> str | None:
        """Returns a fingerprint of the image's boxes and outlines, or None if it has none."""
        return self._markings.fingerprint(video.name, self._outline_fingerprints.get(video.name))

    def label_rows(self, videos: Sequence[Video]) -> Iterator[dict[str, str]]:
        """Yields a row for each box or image. The option labels reads a table of such rows."""
        for video in videos:
            yield from rows_of(self._labels, self._markings, video.name)
