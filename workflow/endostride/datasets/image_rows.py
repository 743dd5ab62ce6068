"""Lists the boxes of still images, and writes all their labels as the rows of a table."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.datasets.image_files import ImageFiles
from endostride.datasets.image_labels import CORNERS, Corners, ImageLabels
from endostride.datasets.image_markings import ImageFrame, ImageMarkings
from endostride.datasets.markings import Marking
from endostride.formats.dataset import Box
from endostride.formats.sheets import as_flag

BOX_LABEL = "label"
"""The column that says which label of an annotation a box has."""


class _Box(NamedTuple):
    drawn: Drawn
    annotation: AnnotatedImage
    cells: Mapping[str, str]
    """Those of its row, if it comes from a table."""


def _boxes(labels: ImageLabels, name: str) -> list[_Box]:
    """Returns an image's boxes: those in tables, and then those of annotation tools."""
    rows = labels.box_rows.get(name, ())
    boxes = []
    for corners, row in rows:
        with_yes = (column for column in labels.annotated if as_flag(row.cells.get(column, "")))
        drawn = Drawn(next(with_yes, ""), corners)
        boxes.append(_Box(drawn, AnnotatedImage(name, None, (), (), row.place()), row.cells))
    in_tables = {corners for corners, _ in rows}
    for annotation in labels.annotations.get(name, ()):
        own = [drawn for drawn in annotation.shapes if drawn.box and drawn.box not in in_tables]
        boxes += [_Box(drawn, annotation, {}) for drawn in own]
    return boxes


def box_cells(labels: ImageLabels, name: str, column: str) -> list[tuple[str, str]]:
    """Returns each box's cell in a column, with its place. It opens no image.

    A box without a cell of its own has its image's.
    """
    found = []
    for drawn, annotation, cells in _boxes(labels, name):
        if column in labels.annotated:
            cell = "1" if drawn.label == column or as_flag(cells.get(column, "")) else "0"
        elif column == BOX_LABEL and not labels.has(column):
            cell = drawn.label
        else:
            cell = cells.get(column) or labels.cell(name, column)
        found.append((cell, annotation.place))
    return found


def boxes_of(files: ImageFiles, labels: ImageLabels, name: str, column: str | None) -> list[Box]:
    """Returns an image's boxes in its pixels, each with its cell in `column`."""
    boxes = _boxes(labels, name)
    if not boxes:
        return []
    frame = ImageFrame(files, name)
    cells = box_cells(labels, name, column or "")
    return [
        Box(0, *frame.box(box.drawn, box.annotation), cell or None)
        for box, (cell, _) in zip(boxes, cells, strict=True)
    ]


def rows_of(labels: ImageLabels, markings: ImageMarkings, name: str) -> Iterator[dict[str, str]]:
    """Yields a row for each of an image's boxes, and one for the image if those do not say all.

    An outline is written as the boxes of its connected parts. A yes beside a box is that box's.
    """
    cells = {column: labels.cell(name, column) for column in labels.columns}
    marked = markings.of(name, markings.labels("boxes"), "boxes")
    boxes = {}
    for column, marking in marked.labels.items() if marked else ():
        boxes[column] = _boxes_in(marking)
        cells[column] = "1" if boxes[column] else "0"
    own_rows = dict(labels.box_rows.get(name, ()))
    shared = {column: "" if as_flag(cell) else cell for column, cell in cells.items()}

    by_box: dict[Corners, dict[str, str]] = {}
    for corners, row in own_rows.items():
        by_box[corners] = {column: row.cells[column] for column in cells if row.cells.get(column)}
    for column, own in boxes.items():
        if not any(as_flag(row.cells.get(column, "")) for row in own_rows.values()):
            for corners in own:
                by_box.setdefault(corners, {})[column] = "1"

    with_box = {column for own_cells in by_box.values() for column in own_cells}
    tags = {key: cell for key, cell in cells.items() if as_flag(cell) and key not in with_box}
    if tags or not by_box:
        yield {"image": name} | shared | tags
    for corners, own_cells in by_box.items():
        numbers = {key: f"{value:.7g}" for key, value in zip(CORNERS, corners, strict=True)}
        yield {"image": name} | shared | own_cells | numbers


def _boxes_in(marking: Marking) -> list[Corners]:
    import cv2

    if marking.boxes or marking.outline is None:
        return list(marking.boxes)
    pixels = marking.outline.astype("uint8", order="C")
    parts, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [(x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, parts)]
