"""Finds the blank, frozen and blurred stretches of a video, from its stored frames.

Only five frames a second are decoded, which are called samples. Every other frame counts as the
nearest sample does. Shapes use N for the samples of one piece, which is a run of frames of which
none is excluded.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from endostride.config.schema import Unusable
from endostride.data import appearance
from endostride.formats.frames import FrameStore, stretches
from endostride.formats.unusable import REASONS, Stretch

_SAMPLES_PER_SECOND = 5
_ROUNDING_SECONDS = 1e-3
_SHORTEST_SECONDS: dict[Unusable, float] = {"blank": 0.3, "frozen": 0.75, "blurred": 0.75}
_FEWEST_HELD_SAMPLES = 3
"""Two equal frames are no held picture, however slow the video is."""

_FEWEST_TILES = 4
_SHARP_QUANTILE = 0.8
"""A frame is as sharp as this quantile of its tiles, since some tissue has no detail to show."""
_ALWAYS_BLURRED = 0.39
_NEVER_BLURRED = 0.62
_SHARE_OF_USUAL_SHARPNESS = 0.72
"""Between those two, a frame is blurred if it has less than this share of its video's sharpness."""
_USUAL_QUANTILE = 0.75
_SAMPLES_SMOOTHED = 5


class _Samples(NamedTuple):
    """What was seen in the samples of one piece."""

    edges: np.ndarray
    """[N + 1]: the first frame that each sample stands for, and then the end of the piece."""
    is_blank: np.ndarray
    picture: np.ndarray
    """[N]: a number that stays the same while the picture does."""
    sharpness: np.ndarray
    """[N], or NaN where it cannot be told."""


def find_unusable(store: FrameStore) -> list[Stretch]:
    """Returns the unusable stretches in the order of time. Still images have none."""
    if store.is_still:
        return []
    clock = frame_edges(store)
    pieces = [_look_at(store, *piece) for piece in stretches(~np.isnan(store.brightness))]
    least_sharpness = _least_sharpness(pieces, store.info.size)
    found = [stretch for piece in pieces for stretch in _stretches(piece, clock, least_sharpness)]
    return sorted(found, key=lambda stretch: stretch.first)


def frame_edges(store: FrameStore) -> np.ndarray:
    """Returns [frames + 1]: the second at which each frame appears, and then the video's end."""
    return np.append(store.times, store.times[-1] + 1 / store.fps)


def _look_at(store: FrameStore, first: int, stop: int) -> _Samples:
    """Decodes and measures the samples of the frames from `first` to before `stop`."""
    seconds = store.times[first:stop] - store.times[first] + _ROUNDING_SECONDS
    _, offsets = np.unique(np.floor(seconds * _SAMPLES_PER_SECOND), return_index=True)
    positions = first + offsets

    is_blank = np.zeros(len(positions), bool)
    picture = np.arange(len(positions))
    tiles = np.full((len(positions), appearance.TILES, appearance.TILES), np.nan, np.float32)
    side = min(store.info.size, appearance.SIDE)
    change = np.zeros((side, side), np.float32)
    held = None
    frame, decoding = store.in_turn(positions)
    for sample, _ in enumerate(decoding):
        small = appearance.shrunk(frame)
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        if appearance.is_flat(grey) or appearance.has_every_hue(small):
            is_blank[sample] = True
            held = None
            continue
        # Against the first of its kind and not the last, so that a slow drift adds up.
        if held is None:
            held = grey
        elif appearance.is_same_picture(grey, held):
            picture[sample] = picture[sample - 1]
        else:
            change += cv2.absdiff(grey, held)
            held = grey
        tiles[sample] = appearance.tile_sharpness(grey)

    sharpness = _sharpness(tiles[:, ~appearance.fixed_tiles(change)])
    halfway = (positions[:-1] + positions[1:] + 1) // 2
    return _Samples(np.concatenate([[first], halfway, [stop]]), is_blank, picture, sharpness)


def _sharpness(tiles: np.ndarray) -> np.ndarray:
    """Returns each sample's sharpness [N] from that of its tiles [N, K], of which some are NaN."""
    known = np.count_nonzero(~np.isnan(tiles), axis=1)
    has_enough = known >= _FEWEST_TILES
    ordered = np.sort(tiles[has_enough], axis=1)  # NaN comes last.
    ranks = (_SHARP_QUANTILE * (known[has_enough] - 1)).astype(int)
    sharpness = np.full(len(tiles), np.nan)
    sharpness[has_enough] = ordered[np.arange(len(ordered)), ranks]
    return sharpness


def _least_sharpness(pieces: list[_Samples], size: int) -> float:
    """Returns the sharpness below which this video is blurred. Some endoscopes are always soft."""
    known = [value for piece in pieces for value in piece.sharpness[~np.isnan(piece.sharpness)]]
    usual = np.quantile(known, _USUAL_QUANTILE) if known else 0
    # In fewer pixels, the same picture has finer detail.
    scale = np.sqrt(max(1, appearance.SIDE / size))
    bounds = scale * _ALWAYS_BLURRED, scale * _NEVER_BLURRED
    return float(np.clip(_SHARE_OF_USUAL_SHARPNESS * usual, *bounds))


def _stretches(samples: _Samples, clock: np.ndarray, least_sharpness: float) -> Iterator[Stretch]:
    """Yields a piece's stretches, reason by reason. `clock` is from `frame_edges`."""
    marked = {
        "blank": samples.is_blank,
        "frozen": _is_held(samples, clock),
        "blurred": _mostly(samples.sharpness < least_sharpness),
    }
    taken = np.zeros_like(samples.is_blank)
    for reason in REASONS:
        for first_sample, stop_sample in stretches(marked[reason] & ~taken):
            first, stop = samples.edges[[first_sample, stop_sample]].tolist()
            start, end = clock[[first, stop]].tolist()
            if end - start >= _SHORTEST_SECONDS[reason]:
                taken[first_sample:stop_sample] = True
                yield Stretch(reason, first, stop, start, end)


def _is_held(samples: _Samples, clock: np.ndarray) -> np.ndarray:
    """Returns bool [N]: whether each sample's picture stands for long enough to be frozen."""
    _, firsts, counts = np.unique(samples.picture, return_index=True, return_counts=True)
    seconds = clock[samples.edges[firsts + counts]] - clock[samples.edges[firsts]]
    is_long = (counts >= _FEWEST_HELD_SAMPLES) & (seconds >= _SHORTEST_SECONDS["frozen"])
    return np.repeat(is_long, counts)


def _mostly(marked: np.ndarray) -> np.ndarray:
    """Returns bool [N]: whether most samples around each one are `marked`."""
    reach = _SAMPLES_SMOOTHED // 2
    windows = sliding_window_view(np.pad(marked, reach, mode="edge"), _SAMPLES_SMOOTHED)
    return windows.sum(axis=1) > reach
