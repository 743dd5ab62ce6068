"""Draws and applies VideoMAE's multi-scale crop, its only augmentation."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from endostride.data.images import resize

_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_EDGE = cv2.BORDER_REPLICATE
_SCALES = (1, 0.875, 0.75, 0.66)
_SCALE_PAIRS = [
    (width, height)
    for width, height in product(range(len(_SCALES)), repeat=2)
    if abs(width - height) <= 1
]
"""The shapes, as indices into `_SCALES`. Width and height are at most one scale apart."""
_QUARTER_OFFSETS = [*product((0, 2, 4), repeat=2), *product((1, 3), repeat=2)]
"""The places, across and down, in quarters of the room that the box leaves."""
_SNAP_PIXELS = 2
"""A length within this of the final size becomes that size."""


class Box(NamedTuple):
    """A rectangle of a frame, in pixels."""

    left: int
    top: int
    width: int
    height: int


def multi_scale_box(rng: np.random.Generator, side: int, size: int) -> Box:
    """Draws one of 10 shapes at one of 13 places in a square of `side`, for resizing to `size`."""
    lengths = [int(side * scale) for scale in _SCALES]
    if size <= side:
        lengths = [size if abs(length - size) <= _SNAP_PIXELS else length for length in lengths]
    width_scale, height_scale = _SCALE_PAIRS[rng.integers(len(_SCALE_PAIRS))]
    width = lengths[width_scale]
    height = lengths[height_scale]
    across, down = _QUARTER_OFFSETS[rng.integers(len(_QUARTER_OFFSETS))]
    left = across * ((side - width) // 4)
    top = down * ((side - height) // 4)
    return Box(left, top, width, height)


def cropper(image: np.ndarray, box: Box, size: int) -> Callable[[np.ndarray], object]:
    """Returns a function that fills a uint8 [size, size, 3] with the box of `image` [H, W, 3].

    The function reads `image` when it is called, so it serves every frame that is decoded into
    that.
    """
    window = image[box.top : box.top + box.height, box.left : box.left + box.width]
    if min(box.width, box.height) > size or box.width == box.height == size:
        return partial(resize, window, size)
    # The same bilinear enlargement as cv2.resize, which takes half as long again.
    across = box.width / size
    down = box.height / size
    shape = (size, size)
    to_source = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])
    return lambda out: cv2.warpAffine(window, to_source, shape, out, _BILINEAR, _EDGE)
