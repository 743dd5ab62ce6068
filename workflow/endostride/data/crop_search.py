"""Finds which part of some pictures others were cut from.

A window is a crop along one axis, so a rectangle is one window of rows and one of columns.
"""

from functools import cache
from itertools import product

import numpy as np

_STEPS = 32
"""A side is divided into this many, and the edges of a crop lie between them."""
_MOST_STEPS_CUT = 12
_COARSE = 8
"""The side, in pixels, at which the candidates are compared."""
_ROUNDS = 2
_WINDOWS = list(
    product(range(_MOST_STEPS_CUT + 1), range(_STEPS, _STEPS - _MOST_STEPS_CUT - 1, -1))
)
"""The start and stop of every window that is tried, in steps. The first is the whole axis."""


def best_crop(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Returns the rectangle of `whole` that is most like `part`, resized to the shape of that.

    Both are [N, side, side], each with its own side, and hold differences around 0.
    """
    side = whole.shape[1]
    part_side = part.shape[1]
    shrink = _resizing(_WINDOWS[0], part_side, _COARSE)
    wanted = shrink @ part @ shrink.T
    windows = _coarse_windows(side)
    row_window = 0
    column_window = 0
    # Each axis in turn, which is far less work than every rectangle.
    for _ in range(_ROUNDS):
        with_rows_cut = windows[row_window] @ whole
        column_window = _best_window(windows, with_rows_cut, wanted)
        with_columns_cut = windows[column_window] @ whole.swapaxes(1, 2)
        row_window = _best_window(windows, with_columns_cut, wanted.swapaxes(1, 2))
    cut_rows = _resizing(_WINDOWS[row_window], side, part_side)
    cut_columns = _resizing(_WINDOWS[column_window], side, part_side)
    return cut_rows @ whole @ cut_columns.T


def _best_window(windows: np.ndarray, pictures: np.ndarray, wanted: np.ndarray) -> int:
    """Returns the window over the last axis of `pictures` that correlates best with `wanted`."""
    cut = np.tensordot(windows, pictures, axes=(2, 2))  # [window, column, picture, row]
    cut = cut.reshape(len(windows), -1)
    agreement = cut @ wanted.transpose(2, 0, 1).ravel()
    return int((agreement / (np.linalg.norm(cut, axis=1) + 1e-9)).argmax())


@cache
def _coarse_windows(side: int) -> np.ndarray:
    """Returns [windows, _COARSE, side]: the weights that cut and shrink an axis to each window."""
    return np.stack([_resizing(window, side, _COARSE) for window in _WINDOWS])


def _resizing(window: tuple[int, int], side: int, new_side: int) -> np.ndarray:
    """Returns [new_side, side]: the weights that resize this window of an axis, by area."""
    start, stop = window
    edges = np.linspace(start, stop, new_side + 1)[:, None] * side / _STEPS
    pixels = np.arange(side)
    overlap = np.clip(edges[1:] - pixels, 0, 1) - np.clip(edges[:-1] - pixels, 0, 1)
    return overlap / overlap.sum(axis=1, keepdims=True)
