"""Reads a COCO file: boxes, polygons and run lengths.

A box is its left, top, width and height in pixels. An image that is listed without any annotation
shows none of the categories.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from endostride.datasets.annotations.files import FAIL_FAST, Number, Part, checked, read_json
from endostride.datasets.image_annotations.outlines import filled_polygons, filled_runs
from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.errors import StudyError

_LONGEST_SIDE = 10_000
_LEAST_COORDINATES = 6
"""A polygon with fewer has no area."""
_Side = Annotated[int, Field(ge=0, le=_LONGEST_SIDE)]
_Name = Annotated[str, Field(min_length=1)]


class _Image(Part):
    id: str
    file_name: _Name
    width: _Side | None = None
    height: _Side | None = None

    @property
    def size(self) -> tuple[int, int] | None:
        return (self.width, self.height) if self.width and self.height else None


class _Category(Part):
    id: str
    name: _Name


class _Annotation(Part):
    image_id: str
    category_id: str
    bbox: Annotated[list[Number], FAIL_FAST] | None = None
    segmentation: Any = None


class _File(Part):
    images: Annotated[list[_Image], FAIL_FAST]
    categories: Annotated[list[_Category], FAIL_FAST]
    annotations: Annotated[list[_Annotation], FAIL_FAST]


class _Polygons(Part):
    segmentation: Annotated[list[Annotated[list[Number], FAIL_FAST]], FAIL_FAST]


class _Runs(Part):
    size: tuple[_Side, _Side]
    """The height, and then the width."""
    counts: str | Annotated[list[int], FAIL_FAST]


def read_coco(path: Path) -> list[AnnotatedImage] | None:
    """Returns the images of a JSON file, or None if it is not COCO's."""
    content = read_json(path)
    if not (isinstance(content, dict) and "images" in content):
        return None
    file = checked(_File, content, str(path))
    images = {image.id: image for image in file.images}
    categories = {category.id: category.name for category in file.categories}
    for key, by_id in (("images", images), ("categories", categories)):
        if len(by_id) < len(getattr(file, key)):
            raise StudyError(f"{path}: two of its {key} have the same id. Give each its own.")

    shapes: dict[str, list[Drawn]] = {image_id: [] for image_id in images}
    for number, annotation in enumerate(file.annotations):
        place = f"{path}, at annotations/{number}"
        if annotation.image_id not in images:
            raise StudyError(f"{place}: no image has its image_id. Add one, or remove it.")
        if annotation.category_id not in categories:
            raise StudyError(f"{place}: no category has its category_id. Add one, or remove it.")
        label = categories[annotation.category_id]
        outline = _outline(annotation.segmentation, images[annotation.image_id].size, place)
        shapes[annotation.image_id].append(Drawn(label, _box(annotation.bbox, place), outline))

    labels = list(dict.fromkeys(categories.values()))
    return [
        AnnotatedImage(
            image.file_name, image.size, shapes[image.id], labels, f"{path}, at images/{number}"
        )
        for number, image in enumerate(file.images)
    ]


def _box(bbox: list[float] | None, place: str) -> tuple[float, float, float, float] | None:
    if not bbox:
        return None
    if len(bbox) != 4 or min(bbox[2:]) <= 0:
        raise StudyError(
            f"{place}: its bbox is not left, top, width and height, with the last two above 0. "
            "Correct it, or remove the annotation."
        )
    left, top, width, height = bbox
    return left, top, left + width, top + height


def _outline(
    segmentation: Any, size: tuple[int, int] | None, place: str
) -> Callable[[], np.ndarray] | None:
    """Returns what draws an annotation's outline, or None if it has none."""
    if not segmentation:
        return None
    if size is None:
        raise StudyError(f"{place}: an outline needs its image's width and height. Add them.")
    if isinstance(segmentation, dict):
        runs = checked(_Runs, segmentation, f"{place}/segmentation")
        height, width = runs.size
        if (width, height) != size:
            raise StudyError(
                f"{place}: its run lengths are for {width} x {height} pixels, and its image has "
                f"{size[0]} x {size[1]}. Write their size as [height, width]."
            )
        return partial(filled_runs, runs.counts, size, place)
    polygons = checked(_Polygons, {"segmentation": segmentation}, place).segmentation
    if any(len(polygon) % 2 for polygon in polygons):
        raise StudyError(f"{place}: a polygon has an x without a y. Correct it.")
    polygons = [polygon for polygon in polygons if len(polygon) >= _LEAST_COORDINATES]
    return partial(filled_polygons, polygons, size, place) if polygons else None
