"""Turns the maps that a probe drew for a new video into numbers for a table, and into outlines.

A map has a logit for each cell of the encoder's grid, and for each of C labels. As in a study, it
is enlarged to the frame's own size and cut at zero, and hidden pixels belong to nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
import pandas as pd
from scipy.special import expit

from endostride.config.picture import Picture
from endostride.formats.regions import Corners, filled
from endostride.metrics.masks import enlarged
from endostride.progress import Progress
from endostride.report.review import Outlines
from endostride.report.stored_pictures import label_colour

MEASURES = ("score", "area", "x", "y", "x1", "y1", "x2", "y2")
"""The table has a column `{measure}_{label}` for each. All but the first two are pixels."""
_TOLERANCE = 1 / 1000
"""How far a drawn outline may stray from the exact one, as a share of the frame's longer side."""


class Framing(NamedTuple):
    """The part of a source's frames that the encoder saw."""

    left: int
    top: int
    width: int
    height: int
    hidden: Sequence[Corners]
    """The masks, counted from that part's corner."""

    @classmethod
    def of(cls, picture: Picture, cropped: np.ndarray) -> Self:
        """Returns the framing of `picture`, given one of its `cropped` frames [H, W, 3]."""
        assert picture.crop != "auto"
        left, top, _, _ = picture.crop or (0, 0, 0, 0)
        height, width, _ = cropped.shape
        hidden = [(x1 - left, y1 - top, x2 - left, y2 - top) for x1, y1, x2, y2 in picture.mask]
        return cls(left, top, width, height, hidden)


def found_regions(
    maps: np.ndarray, labels: Sequence[str], framing: Framing
) -> tuple[pd.DataFrame, Outlines]:
    """Returns a row of MEASURES for each of `maps` [N, C, rows, columns], and their outlines."""
    hidden = filled(framing.hidden, framing.width, framing.height)
    visible_pixels = max(1, hidden.size - int(np.count_nonzero(hidden)))
    progress = Progress("frames outlined", len(maps))
    rows = []
    paths = []
    for of_frame in maps:
        logits = enlarged(of_frame, framing.width, framing.height)
        np.copyto(logits, -np.inf, where=hidden)
        row: list[float] = []
        for layer in logits:
            row += _measures(layer, framing, visible_pixels)
        rows.append(row)
        paths.append([_path(layer > 0) for layer in logits])
        progress.advance()
    columns = [f"{measure}_{label}" for label in labels for measure in MEASURES]
    in_pixels = [f"{measure}_{label}" for label in labels for measure in MEASURES[2:]]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(in_pixels, "Int64"))
    colours = [f"rgb{label_colour(number)}" for number in range(len(labels))]
    return table, Outlines(framing.width, framing.height, framing.hidden, paths, colours)


def _measures(logits: np.ndarray, framing: Framing, visible_pixels: int) -> list[float]:
    """Returns the MEASURES of one label's `logits` [H, W]. Without a region, its box is NaN."""
    y, x = divmod(int(logits.argmax()), framing.width)
    outlined = (logits > 0).astype(np.uint8)
    area = np.count_nonzero(outlined) / visible_pixels
    box = [np.nan] * 4
    if outlined[y, x]:
        *_, (left, top, width, height) = cv2.floodFill(outlined, None, (x, y), 2, flags=8)
        left += framing.left
        top += framing.top
        box = [left, top, left + width, top + height]
    return [expit(float(logits[y, x])), area, framing.left + x, framing.top + y, *box]


def _path(outlined: np.ndarray) -> str:
    """Returns the borders of bool `outlined` [H, W], and of its holes, as an SVG path's data."""
    contours, _ = cv2.findContours(
        outlined.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    parts = []
    for contour in contours:
        points = cv2.approxPolyDP(contour, _TOLERANCE * max(outlined.shape), closed=True)
        parts.append(f"M{' '.join(map(str, points.ravel().tolist()))}Z")
    return "".join(parts)
