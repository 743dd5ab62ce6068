"""Finds the same footage under two names, also if re-encoded, resized or trimmed.

Brightness over time proposes an alignment for each pair, and the pixels confirm it. Among many
videos, only those that have alike turns of brightness are paired at all.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from endostride.data.images import resize
from endostride.formats.frames import FrameStore

_FINEST_PERIOD = 1 / 30
_LONGEST_TRACE = 16384
_FRAMES_COMPARED = 8
_THUMBNAIL = 32
_SAME = 0.9
"""The correlation above which two signals count as one."""
MOST_VIDEOS_IN_ALL_PAIRS = 300
_TURN_REACH, _TURNS_SOUGHT, _NEIGHBOURS, _PARTNERS = 4, 32, 2, 4


def pairs_to_compare(stores: Sequence[FrameStore], groups: Sequence[str]) -> list[tuple[int, int]]:
    """Indices of videos of different `groups` that might share footage."""
    if len(stores) <= MOST_VIDEOS_IN_ALL_PAIRS:
        return [(a, b) for a, b in combinations(range(len(stores)), 2) if groups[a] != groups[b]]
    from scipy.spatial import KDTree

    turns, pairs = list(map(_turns, stores)), set()
    for group in set(groups):
        others = [video for video, own in enumerate(groups) if own != group and len(turns[video])]
        if not others:
            continue
        tree = KDTree(np.concatenate([turns[video] for video in others]))
        owner = np.repeat(others, [len(turns[video]) for video in others])
        for video in (video for video, own in enumerate(groups) if own == group):
            sought = turns[video][:: -(-len(turns[video]) // _TURNS_SOUGHT) or 1]
            distances, found = tree.query(sought, range(1, 1 + min(_NEIGHBOURS, tree.n)), eps=1)
            partners, which = np.unique(owner[found.ravel()], return_inverse=True)
            votes = np.bincount(which, 1 / (distances.ravel() + 0.02))
            best = partners[np.argsort(-votes)[:_PARTNERS]].tolist()
            pairs |= {(min(video, each), max(video, each)) for each in best}
    return sorted(pairs)


def _turns(store: FrameStore) -> np.ndarray:
    """[N, 11]: the shape, size and level of the brightness around each of its peaks and troughs. A
    trimmed copy has these at the same moments."""
    times, light = store.times, np.nan_to_num(store.brightness)
    offsets = _FINEST_PERIOD * np.arange(-_TURN_REACH, _TURN_REACH + 1)
    moments = times[1:-1][np.diff(light)[:-1] * np.diff(light)[1:] < 0]
    moments = moments[(moments >= offsets[-1]) & (moments <= times[-1] - offsets[-1])]
    around = np.interp(moments[:, None] + offsets, times, light)
    around = around[(around.argmax(axis=1) == _TURN_REACH) | (around.argmin(axis=1) == _TURN_REACH)]
    level = around.mean(axis=1, keepdims=True)
    size = np.linalg.norm(around - level, axis=1, keepdims=True) + 1e-3
    return np.hstack([(around - level) / size, np.log(size), 10 * level])


def shared_footage(
    stores: Sequence[FrameStore], pairs: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """The `pairs` of indices in which at least half of the shorter video is in the other."""
    trace = cache(lambda video, period: _trace(stores[video], period))
    for first, second in pairs:
        period = _period(min(stores[first].times[-1], stores[second].times[-1]))
        lag = _best_lag(trace(first, period), trace(second, period))
        if lag is not None and _same_pixels(stores[first], stores[second], lag * period, period):
            yield first, second


def _period(seconds: float) -> float:
    """Seconds between samples, for a pair whose shorter video is this long. It goes in doublings,
    so that each video needs only a few traces."""
    steps = max(1.0, seconds / _FINEST_PERIOD / _LONGEST_TRACE)
    return _FINEST_PERIOD * 2 ** math.ceil(math.log2(steps))


def _trace(store: FrameStore, period: float) -> np.ndarray:
    """Mean brightness in each `period` seconds, centred."""
    edges = np.arange(0, store.times[-1] + period, period)
    integral = np.cumsum(np.nan_to_num(store.brightness) * np.diff(store.times, prepend=0.0))
    trace = np.diff(np.interp(edges, store.times, integral)) / period
    return trace[:-1] - trace[:-1].mean() if len(trace) > 1 else trace[:0]


def _best_lag(first: np.ndarray, second: np.ndarray) -> int | None:
    """The shift at which first[i + lag] follows second[i] most closely, if it does at all."""
    if min(len(first), len(second)) < 3:
        return None
    least = max(3, min(len(first), len(second)) // 2)
    lags = np.arange(least - len(second), len(first) - least + 1)
    padded = 1 << (len(first) + len(second)).bit_length()
    products = np.fft.irfft(np.fft.rfft(first, padded) * np.fft.rfft(second, padded).conj())[lags]
    begin, end = np.maximum(lags, 0), np.minimum(len(first), len(second) + lags)

    def sum_and_spread(trace: np.ndarray, shift: np.ndarray | int) -> list[np.ndarray]:
        sums, squares = (np.concatenate([[0], np.cumsum(t)]) for t in (trace, trace**2))
        total = sums[end - shift] - sums[begin - shift]
        spread = squares[end - shift] - squares[begin - shift] - total**2 / (end - begin)
        return [total, np.maximum(spread, 1e-12)]

    sum_a, spread_a = sum_and_spread(first, 0)
    sum_b, spread_b = sum_and_spread(second, lags)
    correlation = (products - sum_a * sum_b / (end - begin)) / np.sqrt(spread_a * spread_b)
    return int(lags[correlation.argmax()]) if correlation.max() > _SAME else None


def _same_pixels(first: FrameStore, second: FrameStore, lag: float, period: float) -> bool:
    begin, end = max(0.0, -lag), min(second.times[-1], first.times[-1] - lag)
    chosen = _nearest(second, np.linspace(begin, end, _FRAMES_COMPARED))
    reference = _moving_detail(second, chosen)
    reach = int(np.ceil(period * first.fps))
    for shift in lag + np.arange(-reach, reach + 1) / first.fps:
        candidate = _moving_detail(first, _nearest(first, second.times[chosen] + shift))
        scale = np.sqrt((candidate**2).sum() * (reference**2).sum())
        if (candidate * reference).sum() > _SAME * scale > _SAME * reference.size:
            return True
    return False


def _nearest(store: FrameStore, times: np.ndarray) -> np.ndarray:
    return np.rint(np.interp(times, store.times, np.arange(len(store)))).astype(int)


def _moving_detail(store: FrameStore, positions: np.ndarray) -> np.ndarray:
    """Thumbnails without what unrelated videos share: fixed borders, and overall light."""
    pixels = np.stack([resize(frame, _THUMBNAIL) for frame in store.decode(positions)])
    grey = pixels.mean(axis=3).reshape(len(positions), -1)
    still = np.stack([grey.mean(axis=0), np.ones(grey.shape[1])], axis=1)
    return grey - (still @ np.linalg.lstsq(still, grey.T)[0]).T
