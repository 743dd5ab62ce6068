"""Gives the boxes and outlines of still images in the pixels of the upright image.

They come from annotations, or from outline files. A label's *marking* is where it is in an image.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.datasets.image_files import ImageFiles
from endostride.datasets.image_labels import Corners, ImageLabels
from endostride.datasets.markings import MarkedFrame, Marking
from endostride.datasets.outline_files import OutlineOptions
from endostride.datasets.outline_reader import OutlineReader
from endostride.errors import StudyError
from endostride.formats.dataset import Shape

if TYPE_CHECKING:
    import numpy as np

    from endostride.data.orientation import Orientation

_OVERSHOOT = 0.25
"""A box may reach past its image by this share of a side. More means another scale."""


class ImageFrame:
    """One image's upright size and its turn, to which annotations are fitted."""

    def __init__(self, files: ImageFiles, name: str) -> None:
        from endostride.data.images import size_and_turn

        self.file = files.root / name
        if not self.file.exists():
            raise StudyError(f"{self.file} is missing, and its markings need it. Put it back.")
        self.size, self.turn = size_and_turn(self.file)

    def _turn_for(self, annotation: AnnotatedImage) -> Orientation | None:
        """Returns the image's turn if the annotation has the size of its stored pixels.

        Annotation tools show an image upright, so any other is taken to be upright.
        """
        width, height = self.size
        if annotation.size in (None, self.size):
            return None
        if self.turn.transposed and annotation.size == (height, width):
            return self.turn
        assert annotation.size
        raise StudyError(
            f"{annotation.place} is for {annotation.size[0]} x {annotation.size[1]} pixels, and "
            f"{self.file} has {width} x {height}. Use the images that were annotated."
        )

    def box(self, drawn: Drawn, annotation: AnnotatedImage) -> Corners:
        """Returns the box of a shape that has one."""
        assert drawn.box
        width, height = self.size
        x1, y1, x2, y2 = drawn.box
        if drawn.in_shares:
            x1, y1, x2, y2 = (min(max(share, 0), 1) for share in drawn.box)
            return x1 * width, y1 * height, x2 * width, y2 * height
        if turn := self._turn_for(annotation):
            x1, y1, x2, y2 = y1, x1, y2, x2
            if turn.mirrored:
                x1, x2 = width - x2, width - x1
            if turn.upside_down:
                y1, y2 = height - y2, height - y1
        return self._inside((x1, y1, x2, y2), annotation)

    def _inside(self, box: Corners, annotation: AnnotatedImage) -> Corners:
        """Returns the part of a box that lies in the image. Raises if it cannot be meant for it."""
        width, height = self.size
        x1, y1, x2, y2 = box
        overshoot = max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1)
        is_outside = x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height
        is_in_shares = max(x2, y2) <= 1 and x2 - x1 < 1
        if is_outside or is_in_shares or (overshoot > _OVERSHOOT and annotation.size is None):
            raise StudyError(
                f"{annotation.place}: the box {x1:g} {y1:g} {x2:g} {y2:g} does not fit the {width} "
                f"x {height} pixels of {self.file}. Write it in that image's pixels."
            )
        return max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)

    def outline(self, drawn: Drawn, annotation: AnnotatedImage) -> np.ndarray:
        """Returns bool [height, width] for a shape that has an outline."""
        from endostride.datasets.image_annotations.outlines import filled_polygons

        if drawn.outline:
            turn = self._turn_for(annotation)
            return turn.apply(drawn.outline()) if turn else drawn.outline()
        scale = self.size if drawn.in_shares else (1, 1)
        polygon = [value * scale[at % 2] for at, value in enumerate(drawn.polygon)]
        return filled_polygons([polygon], self.size, annotation.place)


def _has_outline(drawn: Drawn) -> bool:
    return bool(drawn.outline or drawn.polygon)


def _is_marked_as(drawn: Drawn, shape: Shape) -> bool:
    return _has_outline(drawn) or (shape == "boxes" and drawn.box is not None)


class ImageMarkings:
    """The boxes and outlines of all images of a data set."""

    def __init__(
        self, files: ImageFiles, labels: ImageLabels, options: OutlineOptions, warnings: list[str]
    ) -> None:
        self._files = files
        self._labels = labels
        self._folder = options.outlines
        self._reader = OutlineReader(options, warnings)
        self._settings = self._reader.settings

    @cached_property
    def _drawn(self) -> dict[Shape, list[str]]:
        """Returns the labels that annotations mark in each way."""
        found: dict[Shape, set[str]] = {"boxes": set(), "outlines": set()}
        for annotation in chain.from_iterable(self._labels.annotations.values()):
            for drawn in annotation.shapes:
                for shape, labels in found.items():
                    if _is_marked_as(drawn, shape):
                        labels.add(drawn.label)
        return {
            shape: [label for label in self._labels.annotated if label in labels]
            for shape, labels in found.items()
        }

    def labels(self, shape: Shape) -> list[str]:
        """Returns the labels that are marked in that way."""
        return list(dict.fromkeys([*self._drawn[shape], *self._reader.labels()]))

    def of(self, name: str, columns: Sequence[str], shape: Shape) -> MarkedFrame | None:
        """Returns an image's markings, or None if none of these labels is known in it.

        An annotation goes before an outline file, but for the outlines that `outline_values` names.
        """
        outline_file = self._files.outline_of.get(name)
        if not (outline_file or self._labels.annotations.get(name)):
            return None
        frame = ImageFrame(self._files, name)
        drawn = [column for column in columns if column in self._drawn[shape]]
        # Outlines without names stand only for labels that no annotation marks in this way.
        from_file = [column for column in columns if self._reader.named or column not in drawn]
        by_file = {}
        if self._folder and outline_file:
            by_file = self._reader.read(
                self._folder / outline_file, from_file, frame.size, frame.turn, str(frame.file)
            )
        by_annotation = dict(self._annotated(name, columns, shape, frame))
        labels = by_file | by_annotation if shape == "boxes" else by_annotation | by_file
        return MarkedFrame(0, *frame.size, labels) if labels else None

    def _annotated(
        self, name: str, columns: Sequence[str], shape: Shape, frame: ImageFrame
    ) -> Iterator[tuple[str, Marking]]:
        """Yields each label whose place, or whose absence, the image's annotations tell."""
        for column in columns:
            annotation = self._labels.annotation_of(name, column)
            if annotation is None:
                continue
            shapes = [drawn for drawn in annotation.shapes if drawn.label == column]
            placed = [drawn for drawn in shapes if _is_marked_as(drawn, "boxes")]
            if shapes and not placed:
                continue  # A tag does not say where.
            if shape == "boxes" and all(drawn.box for drawn in placed):
                yield column, Marking([frame.box(drawn, annotation) for drawn in placed])
            elif all(map(_has_outline, placed)):
                outline = None
                for drawn in placed:
                    own = frame.outline(drawn, annotation)
                    outline = own if outline is None else outline | own
                yield column, Marking(outline=outline)

    def fingerprint(self, name: str, of_outline_file: str | None) -> str | None:
        """Returns a fingerprint of an image's markings, given that of its outline file."""
        annotations = self._labels.annotations.get(name, ())
        if not (annotations or of_outline_file):
            return None
        facts: list[object] = [self._drawn, of_outline_file and (of_outline_file, self._settings)]
        for annotation in annotations:
            shapes = [drawn._replace(outline=None) for drawn in annotation.shapes]
            facts += [annotation.size, annotation.labels, annotation.checksum, shapes]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]
