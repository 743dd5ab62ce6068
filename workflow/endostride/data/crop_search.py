"""Finds which part of some pictures others were cut from."""

from functools import cache
from itertools import product

import numpy as np

_STEPS = 32
"""A side is divided into this many, and the edges of a crop lie between them."""
_MOST_STEPS_CUT = 12
_COARSE = 8
_ROUNDS = 2
_WINDOWS = list(
    product(range(_MOST_STEPS_CUT + 1), range(_STEPS, _STEPS - _MOST_STEPS_CUT - 1, -1))
)
"""Along one axis, from the whole of it on."""


def best_crop(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Returns the rectangle of `whole` that is most like `part`, resized to the shape of that.

    Both are [N, side, side], each with its own side, and hold differences around 0.
    """
    side, part_side = whole.shape[1], part.shape[1]
    shrink = _resizing(_WINDOWS[0], part_side, _COARSE)
    wanted = shrink @ part @ shrink.T
    windows = _coarse_windows(side)
    rows = columns = 0
    # Each axis in turn, which is far less work than every rectangle.
    for _ in range(_ROUNDS):
        columns = _best_window(windows, windows[rows] @ whole, wanted)
        rows = _best_window(windows, windows[columns] @ whole.swapaxes(1, 2), wanted.swapaxes(1, 2))
    cut_rows = _resizing(_WINDOWS[rows], side, part_side)
    cut_columns = _resizing(_WINDOWS[columns], side, part_side)
    return cut_rows @ whole @ cut_columns.T


def _best_window(windows: np.ndarray, pictures: np.ndarray, wanted: np.ndarray) -> int:
    """Returns the window over the last axis of `pictures` that correlates best with `wanted`."""
    cut = np.tensordot(windows, pictures, axes=(2, 2))  # [window, column, picture, row]
    cut = cut.reshape(len(windows), -1)
    agreement = cut @ wanted.transpose(2, 0, 1).ravel()
    return int((agreement / (np.linalg.norm(cut, axis=1) + 1e-9)).argmax())


@cache
def _coarse_windows(side: int) -> np.ndarray:
    return np.stack([_resizing(window, side, _COARSE) for window in _WINDOWS])


def _resizing(window: tuple[int, int], side: int, new_side: int) -> np.ndarray:
    """Returns [new_side, side]: the weights that resize this window of an axis, by area."""
    edges = np.linspace(window[0], window[1], new_side + 1)[:, None] * side / _STEPS
    pixels = np.arange(side)
    overlap = np.clip(edges[1:] - pixels, 0, 1) - np.clip(edges[:-1] - pixels, 0, 1)
    return overlap / overlap.sum(axis=1, keepdims=True)
