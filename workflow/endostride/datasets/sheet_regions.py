"""Gives the box and the outline that an entry has in each frame, in the video's own pixels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from endostride.datasets.annotations.records import Mark
from endostride.datasets.annotations.shapes import Corners, Shape, Size
from endostride.datasets.sheet_entries import Entry, corners_of
from endostride.datasets.sheet_footage import Footage

_DIGITS = 6
"""A box is rounded to this many decimals, so that it is the same when it has been written down."""
_MOST_STRETCH = 0.02
"""By this share, a scaled copy may differ from its video in the ratio of its sides."""


class Region(NamedTuple):
    """One box in one frame."""

    frame: int
    """As a label sheet writes it."""
    position: int
    line: int
    corners: Corners
    outline: Callable[[], np.ndarray] | None = None
    """Draws what is in the box as bool [height, width], if the annotator has outlined it."""


def regions_of(entry: Entry, footage: Footage) -> Iterator[Region]:
    """Yields an entry's boxes. It leaves out those whose frame is the number of no image."""
    written = None if entry.drawn else corners_of(entry)
    if not (written or entry.drawn):
        return
    positions = footage.positions
    for index, (frame, line) in enumerate(zip(entry.frames, entry.lines, strict=True)):
        position = positions.get(frame) if positions else frame
        if position is None:
            continue
        if written:
            yield Region(frame, position, line, written)
            continue
        mark, moment = entry.drawn[index]
        shape = mark.shape_at(moment)
        assert shape
        drawn_on, size = _sizes(entry, mark, shape, position, footage)
        x1, y1, x2, y2 = _scaled(shape.corners(drawn_on), drawn_on, size)
        if x1 < x2 and y1 < y2:
            outline = partial(_outline, mark, moment, drawn_on, size) if shape.has_outline else None
            yield Region(frame, position, line, (x1, y1, x2, y2), outline)


def _sizes(
    entry: Entry, mark: Mark, shape: Shape, position: int, footage: Footage
) -> tuple[Size, Size]:
    """Returns the size of the picture that a shape was drawn on, and that of its frame."""
    if mark.size and not shape.in_shares and not footage.is_there:
        return mark.size, mark.size
    size = footage.size(position)
    if shape.in_shares or not mark.size:
        return size, size
    # A video gains or loses a row or a column of pixels when it is encoded with even sides.
    if all(abs(stated - real) <= 1 for stated, real in zip(mark.size, size, strict=True)):
        return size, size
    stretch = (mark.size[0] / mark.size[1]) / (size[0] / size[1])
    if abs(stretch - 1) > _MOST_STRETCH:
        raise entry.row.error(
            f"it was drawn on {mark.size[0]} x {mark.size[1]} pixels, but {footage.video.name} has "
            f"{size[0]} x {size[1]}. Give the video that was annotated, or a scaled copy of it."
        )
    return mark.size, size


def _scaled(corners: Corners, drawn_on: Size, size: Size) -> list[float]:
    factors = (size[0] / drawn_on[0], size[1] / drawn_on[1]) * 2
    # Adding 0.0 turns -0.0 into 0.0.
    return [
        round(corner * factor, _DIGITS) + 0.0
        for corner, factor in zip(corners, factors, strict=True)
    ]


def _outline(mark: Mark, moment: float, drawn_on: Size, size: Size) -> np.ndarray:
    """Returns a mark's outline as bool [height, width] of `size`, by the nearest pixels."""
    shape = mark.shape_at(moment)
    assert shape
    outline = shape.outline(drawn_on)
    height, width = outline.shape
    if (width, height) == size:
        return outline
    rows = ((np.arange(size[1]) + 0.5) * height / size[1]).astype(int)
    columns = ((np.arange(size[0]) + 0.5) * width / size[0]).astype(int)
    return outline[np.ix_(rows, columns)]
