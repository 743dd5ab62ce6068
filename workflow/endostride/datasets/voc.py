"""Reads Pascal VOC annotations, which are one XML file for each image."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from endostride.errors import StudyError

MAX_XML_BYTES = 1_000_000


class Annotation(NamedTuple):
    """The annotation of one image."""

    path: str
    """The image's path as the annotation gives it. It may be empty."""
    objects: list[dict[str, str]]
    """The text fields of each object, by lower-case tag."""
    size: tuple[int, int] | None = None
    """The image's width and height, if the annotation gives them."""


def parse(content: bytes, place: str) -> Annotation:
    """Returns the annotation in the bytes of an XML file. `place` names the file in an error."""
    try:
        if len(content) > MAX_XML_BYTES:
            raise ValueError(f"it is over {MAX_XML_BYTES:,} bytes")
        root = fromstring(content.lstrip())
        if _tag(root) != "annotation":
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
    except (ParseError, ValueError, LookupError) as error:
        raise StudyError(
            f"{place} is not a Pascal VOC annotation: {error}. Replace it with a good copy."
        ) from error
    path = next((element.text or "" for element in root if _tag(element) == "path"), "")
    objects = [_fields(element) for element in root if _tag(element) == "object"]
    return Annotation(path.strip(), objects, _size(root))


def corners(fields: dict[str, str], place: str) -> tuple[float, float, float, float]:
    """Returns x1, y1, x2 and y2 of one object's box, in pixels.

    They are read by name, since data sets differ in their order.
    """
    try:
        x1, y1, x2, y2 = (float(fields[name]) for name in ("xmin", "ymin", "xmax", "ymax"))
        if not (x1 < x2 and y1 < y2 and math.isfinite(x1 + y1 + x2 + y2)):
            raise ValueError("it is empty")
    except (KeyError, ValueError) as error:
        raise StudyError(f"{place} has a bad box ({error}). Correct its bndbox.") from error
    return x1, y1, x2, y2


def _size(root: Element) -> tuple[int, int] | None:
    """Returns the image's width and height. Tools write 0, or nothing, if they do not know them."""
    fields = next((_fields(element) for element in root if _tag(element) == "size"), {})
    try:
        width, height = (round(float(fields[name])) for name in ("width", "height"))
    except (KeyError, ValueError, OverflowError):
        return None
    return (width, height) if min(width, height) > 0 else None


def _fields(element: Element) -> dict[str, str]:
    """Returns the text of each field of an object and of its box, by tag."""
    # A <part> has a name and a box of its own, so only the object's own box is entered.
    box = [field for child in element if _tag(child) == "bndbox" for field in child]
    return {_tag(field): (field.text or "").strip() for field in (*element, *box)}


def _tag(element: Element) -> str:
    """Returns the element's tag in lower case, without its namespace."""
    _, _, name = element.tag.rpartition("}")
    return name.lower()
