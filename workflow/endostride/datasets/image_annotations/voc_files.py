"""Reads a folder of Pascal VOC files, each of which is named as its image.

The name that a file states is passed over, since it stays as it was when files are renamed.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from endostride.datasets import voc
from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.datasets.image_folders import first_bytes
from endostride.errors import StudyError, raise_all

_HEAD_BYTES = 4096
_OPENING = re.compile(rb"<(?![?!])(\w+:)?([\w-]+)")


def is_voc(path: Path) -> bool:
    """Tells whether a file's first element is <annotation>, without the time of parsing it."""
    head = first_bytes(path, _HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    first_element = _OPENING.search(head) if head.startswith(b"<") else None
    return bool(first_element and first_element[2].lower() == b"annotation")


def read_voc(folder: Path, names: Sequence[str]) -> list[AnnotatedImage]:
    """Reads the files `names` in `folder`. Every label that any of them has was looked for."""
    images = []
    problems = []
    for name in names:
        try:
            images.append(_read_file(folder / name, name[: -len(".xml")]))
        except StudyError as error:
            problems.append(str(error))
    raise_all(problems)
    labels = sorted({drawn.label for image in images for drawn in image.shapes})
    return [image._replace(labels=labels) for image in images]


def _read_file(path: Path, name: str) -> AnnotatedImage:
    annotation = voc.parse(first_bytes(path, voc.MAX_XML_BYTES + 1), str(path))
    shapes = []
    for number, fields in enumerate(annotation.objects, 1):
        place = f"{path}, object {number}"
        if not fields.get("name"):
            raise StudyError(f"{place} has no name. Write its label as <name>.")
        shapes.append(Drawn(fields["name"], voc.corners(fields, place)))
    return AnnotatedImage(name, annotation.size, shapes, (), str(path))
