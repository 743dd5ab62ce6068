"""VideoMAE's multi-scale crop, its only augmentation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from endostride.data.images import resize

_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_EDGE = cv2.BORDER_REPLICATE
_SCALES = (1, 0.875, 0.75, 0.66)
_SCALE_PAIRS = [(w, h) for w in range(4) for h in range(4) if abs(w - h) <= 1]
_QUARTER_OFFSETS = [(a, b) for steps in ((0, 2, 4), (1, 3)) for a in steps for b in steps]


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def multi_scale_box(rng: np.random.Generator, side: int, size: int) -> Box:
    """One of 10 shapes at one of 13 places in a square of `side`, to be resized to `size`."""
    lengths = [int(side * scale) for scale in _SCALES]
    lengths = [size if abs(length - size) <= 2 and size <= side else length for length in lengths]
    width, height = (lengths[i] for i in _SCALE_PAIRS[rng.integers(len(_SCALE_PAIRS))])
    across, down = _QUARTER_OFFSETS[rng.integers(len(_QUARTER_OFFSETS))]
    return Box(across * ((side - width) // 4), down * ((side - height) // 4), width, height)


def cropper(image: np.ndarray, box: Box, size: int) -> Callable[[np.ndarray], object]:
    """It fills a uint8 [size, size, 3] with the box of `image` [H, W, 3], as that is by then."""
    window = image[box.top : box.top + box.height, box.left : box.left + box.width]
    if min(box.width, box.height) > size or box.width == box.height == size:
        return partial(resize, window, size)
    # The same bilinear enlargement as cv2.resize, which takes half as long again.
    across, down, shape = box.width / size, box.height / size, (size, size)
    to_source = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])
    return lambda out: cv2.warpAffine(window, to_source, shape, out, _BILINEAR, _EDGE)
