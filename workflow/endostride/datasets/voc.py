"""Pascal VOC annotations."""

import math
from typing import NamedTuple
from xml.etree import ElementTree

from endostride.errors import StudyError

MAX_XML_BYTES = 1_000_000


class Annotation(NamedTuple):
    path: str
    objects: list[dict[str, str]]
    """The text fields of each object, by lower-case tag."""


def parse(content: bytes, place: str) -> Annotation:
    """`place` names the file in an error."""
    try:
        if len(content) > MAX_XML_BYTES:
            raise ValueError(f"it is over {MAX_XML_BYTES:,} bytes")
        root = ElementTree.fromstring(content.lstrip())
        if _tag(root) != "annotation":
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise StudyError(
            f"{place} is not a Pascal VOC annotation: {error}. Replace it with a good copy."
        ) from error
    path = next((element.text or "" for element in root if _tag(element) == "path"), "")
    return Annotation(path.strip(), [_fields(each) for each in root if _tag(each) == "object"])


def corners(fields: dict[str, str], place: str) -> tuple[float, float, float, float]:
    """x1, y1, x2, y2, by name: data sets differ in their order."""
    try:
        x1, y1, x2, y2 = (float(fields[name]) for name in ("xmin", "ymin", "xmax", "ymax"))
        if not (x1 < x2 and y1 < y2 and math.isfinite(x1 + y1 + x2 + y2)):
            raise ValueError("it is empty")
    except (KeyError, ValueError) as error:
        raise StudyError(f"{place} has a bad box ({error}). Correct its bndbox.") from error
    return x1, y1, x2, y2


def _fields(element: ElementTree.Element) -> dict[str, str]:
    # A <part> has a name and a box of its own, so only the object's own box is entered.
    box = [field for child in element if _tag(child) == "bndbox" for field in child]
    return {_tag(field): (field.text or "").strip() for field in (*element, *box)}


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2].lower()
