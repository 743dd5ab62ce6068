"""Tells whether a frame is blank, how sharp it is, and whether it repeats another.

Frames are first shrunk to `SIDE` pixels, so that the answers hardly depend on the size at which
they were stored. Grey levels run from 0 to 255.
"""

from functools import cache

import cv2
import numpy as np

from endostride.data.images import resize

SIDE = 64

_FLAT_LEVELS = 3
"""A pixel is flat if a sixth of its row around it, or of its column, varies by no more."""
_LEAST_SHARE_FLAT = 0.6

_VIVID = (0, 200, 100), (255, 255, 255)
"""The least and the most hue, saturation and value of a test card's colours."""
_HUES = 6
_LEAST_SHARE_OF_HUE = 0.005

_CHANGED_LEVELS = 3
"""Compression alone changes a held picture by less."""
_MOST_SHARE_CHANGED = 0.01

TILES = 8
"""A frame is cut into this many tiles a side."""
_BLACK_LEVEL = 16
_FIXED_SHARE = 0.1
"""A pixel is fixed if it changes by less than this share of what the picture's pixels do."""
_PICTURE_QUANTILE = 0.8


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
    length = max(3, side // 6)
    grey = cv2.medianBlur(grey, 3)  # JPEG leaves ripples beside every edge.
    along_rows = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((1, length), np.uint8))
    along_columns = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((length, 1), np.uint8))
    flat = np.minimum(along_rows, along_columns) <= _FLAT_LEVELS
    middle = slice(side // 4, side - side // 4)
    # The middle too, since a small picture in a wide border leaves most of the frame flat.
    return min(_share(flat), _share(flat[middle, middle])) >= _LEAST_SHARE_FLAT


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


def tile_sharpness(grey: np.ndarray) -> np.ndarray:
    """Returns [TILES, TILES]: the fine detail over the coarse detail in uint8 [S, S].

    That is about 0.8 where it is sharp, and 0.3 where it is very blurred. It is NaN for a tile with
    any black, which may be a mask or the edge of the picture.
    """
    picture = grey.astype(np.float32)
    smooth = cv2.GaussianBlur(picture, (3, 3), 0)
    smoother = cv2.GaussianBlur(smooth, (9, 9), 1.5)
    fine = np.sqrt(_tile_means((picture - smooth) ** 2))
    coarse = np.sqrt(_tile_means((smooth - smoother) ** 2))
    # The added grey level keeps the noise of an even tile from counting as detail.
    return np.where(_tiles_with(grey <= _BLACK_LEVEL), np.nan, fine / (coarse + 1))


def fixed_tiles(change: np.ndarray) -> np.ndarray:
    """Returns bool [TILES, TILES]: the tiles at a border or a panel, which never blur.

    `change` [S, S] is how much each pixel has changed in the course of the video.
    """
    is_fixed = change < _FIXED_SHARE * np.quantile(change, _PICTURE_QUANTILE)
    with_their_edge = cv2.dilate(is_fixed.astype(np.uint8), np.ones((3, 3), np.uint8))
    return _tiles_with(with_their_edge)


def _tiles_with(marked: np.ndarray) -> np.ndarray:
    return _tile_means(marked.astype(np.float32)) > 0


def _tile_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (TILES, TILES), interpolation=cv2.INTER_AREA)


def _share(marked: np.ndarray) -> float:
    return np.count_nonzero(marked) / marked.size


@cache
def _without_corners(side: int) -> np.ndarray:
    """Returns bool [side, side], true in the middle third of the rows or of the columns."""
    is_middle = np.abs(np.arange(side) - (side - 1) / 2) < side / 6
    return is_middle[:, None] | is_middle
