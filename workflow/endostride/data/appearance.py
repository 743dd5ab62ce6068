"""Tells whether a frame is blank, how sharp it is, and whether it repeats another.

Frames are first shrunk to `SIDE` pixels, so that the answers hardly depend on the size at which
they were stored. Grey levels run from 0 to 255.
"""

from functools import cache

import cv2
import numpy as np

from endostride.data.images import resize

SIDE = 64

_FLAT_LEVELS = 1
"""A pixel is flat if the pixels along its row, or those along its column, differ by no more."""
_FLAT_SHARE_OF_MIDDLE = 0.8
_FLAT_SHARE_OF_FRAME = 0.7

_VIVID = (0, 150, 100), (255, 255, 255)
"""The least and the most hue, saturation and value of a test card's colours."""
_HUES = 6
_LEAST_SHARE_OF_HUE = 0.005

_CHANGED_LEVELS = 3
"""Compression alone changes a held picture by less."""
_MOST_SHARE_CHANGED = 0.01

_TILES = 8
_BLACK_LEVEL = 16
_FEWEST_TILES = 4
_SHARP_QUANTILE = 0.8


def shrunk(frame: np.ndarray) -> np.ndarray:
    """Returns a square uint8 RGB frame at no more than `SIDE` pixels a side."""
    while len(frame) >= 2 * SIDE:  # OpenCV halves far faster than it shrinks by other factors.
        frame = resize(frame, len(frame) // 2)
    return resize(frame, SIDE) if len(frame) > SIDE else frame


def is_flat(grey: np.ndarray) -> bool:
    """Tells whether uint8 [S, S] is made of even areas, as black, one colour and bars are.

    Tissue is shaded in both directions, even where it is out of focus. The edge of a black border
    and the text of a recorder's panel take too few pixels to matter.
    """
    side = len(grey)
    length = max(3, side // 10)
    along_rows = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((1, length), np.uint8))
    along_columns = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((length, 1), np.uint8))
    flat = np.minimum(along_rows, along_columns) <= _FLAT_LEVELS
    middle = slice(side // 4, side - side // 4)
    return (
        _share(flat) >= _FLAT_SHARE_OF_FRAME
        and _share(flat[middle, middle]) >= _FLAT_SHARE_OF_MIDDLE
    )


def has_every_hue(frame: np.ndarray) -> bool:
    """Tells whether an RGB frame shows vivid red, yellow, green, cyan, blue and magenta.

    Test cards do. Dyes, narrow-band light and the colours of a heat map each lack some.
    """
    hsv = cv2.cvtColor(frame, cv2.COLOR_RGB2HSV_FULL)
    # Each hue is counted in two halves, since red lies at both ends of the scale.
    halves = cv2.calcHist([hsv], [0], cv2.inRange(hsv, *_VIVID), [2 * _HUES], [0, 256]).ravel()
    counts = halves[0::2] + halves[np.arange(-1, 2 * _HUES - 1, 2)]
    return bool(counts.min() >= _LEAST_SHARE_OF_HUE * len(frame) ** 2)


def is_same_picture(grey: np.ndarray, other: np.ndarray) -> bool:
    """Tells whether two uint8 [S, S] differ only by compression, or in their corners.

    A corner is where a recorder shows its clock, or a small live view beside a held picture.
    """
    difference = cv2.blur(cv2.subtract(grey, other, dtype=cv2.CV_32F), (2, 2))
    changed = np.abs(difference[_without_corners(len(grey))]) > _CHANGED_LEVELS
    return _share(changed) <= _MOST_SHARE_CHANGED


def sharpness(grey: np.ndarray) -> float:
    """Returns the fine detail over the coarse detail, in the sharper parts of uint8 [S, S].

    That is about 0.8 for a sharp frame, and 0.3 for a very blurred one. Tiles with any black are
    left out, since borders, masks and panels stay sharp. It is NaN if too few tiles remain.
    """
    picture = grey.astype(np.float32)
    smooth = cv2.GaussianBlur(picture, (3, 3), 0)
    smoother = cv2.GaussianBlur(smooth, (9, 9), 1.5)
    fine = np.sqrt(_tile_means((picture - smooth) ** 2))
    coarse = np.sqrt(_tile_means((smooth - smoother) ** 2))
    is_lit = _tile_means((grey <= _BLACK_LEVEL).astype(np.float32)) == 0
    # The added grey level keeps the noise of an even tile from counting as detail.
    ratios = np.sort((fine / (coarse + 1))[is_lit])
    if len(ratios) < _FEWEST_TILES:
        return np.nan
    return float(ratios[int(_SHARP_QUANTILE * (len(ratios) - 1))])


def _tile_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (_TILES, _TILES), interpolation=cv2.INTER_AREA)


def _share(marked: np.ndarray) -> float:
    return np.count_nonzero(marked) / marked.size


@cache
def _without_corners(side: int) -> np.ndarray:
    """Returns bool [side, side], true in the middle third of the rows or of the columns."""
    is_middle = np.abs(np.arange(side) - (side - 1) / 2) < side / 6
    return is_middle[:, None] | is_middle
