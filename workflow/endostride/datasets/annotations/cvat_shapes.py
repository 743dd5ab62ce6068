"""Reads the elements of CVAT's XML that stand for one shape, and the numbers in them."""

import math
from array import array
from xml.etree.ElementTree import Element

from endostride.datasets.annotations.records import MOST_FRAMES, Attributes
from endostride.datasets.annotations.shapes import Ellipse, Painted, Polygon, Rectangle, Shape, Size
from endostride.errors import StudyError

LONGEST_SIDE = 10_000
"""Of a picture, in pixels."""
_FURTHEST = 10 * LONGEST_SIDE
_LONGEST_POLYGON = 1_000_000
"""In pixels. Filling a polygon takes memory in proportion to its length."""
_WITHOUT_AREA = ("tag", "points", "polyline", "cuboid", "skeleton")
"""These say only that their label is present."""
_NOT_CHOSEN = "__undefined__"
_FIX = "Correct it in CVAT, and export it again."


def whole_number(text: str | None, name: str, place: str, most: int = MOST_FRAMES) -> int:
    """Returns the number, from 0 to `most`, in the `text` of the attribute or element `name`."""
    digits = (text or "").strip()
    if not (digits.isdecimal() and len(digits) < 20 and int(digits) <= most):
        raise StudyError(f"{place}: '{name}' must be a whole number from 0 to {most:,}. {_FIX}")
    return int(digits)


def size_of(width: str | None, height: str | None, place: str) -> Size | None:
    """Returns a picture's size, or None if the export gives none."""
    if not (width or height):
        return None
    size = (
        whole_number(width, "width", place, LONGEST_SIDE),
        whole_number(height, "height", place, LONGEST_SIDE),
    )
    return size if all(size) else None


def attributes_of(element: Element) -> Attributes:
    """Returns the attributes that the annotator has given a shape."""
    pairs = [
        (child.get("name", ""), (child.text or "").strip())
        for child in element.iterfind("attribute")
    ]
    return tuple((name, value) for name, value in pairs if value not in ("", _NOT_CHOSEN))


def shape_of(element: Element, place: str) -> Shape | None:
    """Returns the shape of an element such as <box>, or None if it is one that has no area."""
    if element.tag in _WITHOUT_AREA:
        return None
    if element.tag not in _READERS:
        raise StudyError(
            f"{place}: a shape is of an unknown kind. Those that are read are "
            f"{', '.join([*_READERS, *_WITHOUT_AREA])}."
        )
    return _READERS[element.tag](element, place)


def _coordinate(text: str | None, name: str, place: str) -> float:
    try:
        number = float(text or "")
    except ValueError:
        number = math.nan
    if not abs(number) <= _FURTHEST:
        raise StudyError(f"{place}: '{name}' must be a number within {_FURTHEST:,} of 0. {_FIX}")
    return number


def _coordinates(element: Element, names: tuple[str, ...], place: str) -> list[float]:
    """Returns the attributes of these `names`, and then the rotation."""
    numbers = [_coordinate(element.get(name), name, place) for name in names]
    return [*numbers, _coordinate(element.get("rotation", "0"), "rotation", place)]


def _box(element: Element, place: str) -> Shape:
    x1, y1, x2, y2, rotation = _coordinates(element, ("xtl", "ytl", "xbr", "ybr"), place)
    if x2 < x1 or y2 < y1:
        raise StudyError(f"{place}: a box has xbr below xtl, or ybr below ytl. {_FIX}")
    return Rectangle((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, rotation)


def _ellipse(element: Element, place: str) -> Shape:
    x, y, across, down, rotation = _coordinates(element, ("cx", "cy", "rx", "ry"), place)
    return Ellipse(x, y, 2 * abs(across), 2 * abs(down), rotation)


def _polygon(element: Element, place: str) -> Shape:
    pairs = [point.split(",") for point in element.get("points", "").split(";")]
    if len(pairs) < 3 or any(len(pair) != 2 for pair in pairs):
        raise StudyError(f"{place}: a polygon needs three points or more, as x,y;x,y;x,y. {_FIX}")
    points = [[_coordinate(text, "points", place) for text in pair] for pair in pairs]
    if sum(map(math.dist, points, [*points[1:], points[0]])) > _LONGEST_POLYGON:
        raise StudyError(f"{place}: a polygon is over {_LONGEST_POLYGON:,} pixels long. {_FIX}")
    return Polygon(array("d", [number for point in points for number in point]))


def _mask(element: Element, place: str) -> Shape:
    left, top, width, height = (
        whole_number(element.get(name), name, place, LONGEST_SIDE)
        for name in ("left", "top", "width", "height")
    )
    texts = element.get("rle", "").split(",")
    runs = array("q", [whole_number(text, "rle", place, LONGEST_SIDE**2) for text in texts])
    if sum(runs) != width * height:
        raise StudyError(
            f"{place}: a mask's rle covers {sum(runs):,} pixels, but its box has {width} x "
            f"{height}. {_FIX}"
        )
    return Painted(left, top, width, height, runs)


_READERS = {"box": _box, "ellipse": _ellipse, "polygon": _polygon, "mask": _mask}
