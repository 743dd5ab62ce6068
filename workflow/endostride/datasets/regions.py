"""Gives a frame's boxes and outlines the frame's own crop, and takes the hidden pixels out."""

from collections.abc import Sequence

import cv2
import numpy as np

from endostride.config.picture import Picture, Rectangle
from endostride.datasets.markings import MarkedFrame, Marking
from endostride.formats.dataset import Shape
from endostride.formats.regions import Corners, Regions, filled, packed


def regions_in(
    frame: MarkedFrame, picture: Picture, columns: Sequence[str], shape: Shape
) -> tuple[list[float], Regions]:
    """Returns whether each label shows in the stored frame (1, 0 or NaN), and where it does.

    The crop of `picture` must be a rectangle, or None.
    """
    assert picture.crop != "auto"
    crop = picture.crop or (0, 0, frame.width, frame.height)
    left, top, right, bottom = crop
    width = right - left
    height = bottom - top
    hidden = [_shifted(rectangle, crop) for rectangle in picture.mask]
    visible = ~filled(hidden, width, height)

    presence = []
    boxes = []
    outlines = []
    for column in columns:
        marking = frame.labels.get(column, Marking())
        outline = b""
        if marking.outline is not None and (shape == "outlines" or not marking.boxes):
            pixels = marking.outline[top:bottom, left:right] & visible
            own_boxes = _boxes_of_parts(pixels)
            if own_boxes and shape == "outlines":
                outline = packed(pixels)
        else:
            shown = (_visible_part(_shifted(box, crop), visible) for box in marking.boxes)
            own_boxes = [box for box in shown if box]
        presence.append(float(bool(own_boxes)) if column in frame.labels else np.nan)
        boxes.append(own_boxes)
        outlines.append(outline)
    return presence, Regions(width, height, hidden, boxes, outlines)


def _shifted(box: Corners, crop: Rectangle) -> Corners:
    """Returns a box of the whole frame in the coordinates of the crop."""
    x1, y1, x2, y2 = box
    left, top, _, _ = crop
    return x1 - left, y1 - top, x2 - left, y2 - top


def _visible_part(box: Corners, visible: np.ndarray) -> Corners | None:
    """Returns the smallest box around what bool `visible` [H, W] shows of `box`, if anything."""
    x1, y1, x2, y2 = np.ceil(np.array(box) - 0.5).clip(0).astype(int).tolist()
    inside = visible[y1:y2, x1:x2]
    if not inside.any():
        return None
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return x1 + left, y1 + top, x1 + left + width, y1 + top + height


def _boxes_of_parts(outline: np.ndarray) -> list[Corners]:
    """Returns the box of each connected part of a bool `outline` [H, W]."""
    contours, _ = cv2.findContours(
        outline.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return [
        (x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, contours)
    ]
