"""Finds the same footage under two names, also if re-encoded, resized, trimmed or cropped.

Brightness proposes an alignment for each pair, and the pixels confirm it. Videos are aligned by
their times, and also frame by frame where a frame rate is in doubt. Among many videos, only those
that have alike turns of brightness are paired at all.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, permutations

import numpy as np

from endostride.data.crop_search import best_crop
from endostride.data.traces import SIDE, Trace, grey_thumbnails
from endostride.formats.frames import FrameStore

Footage = FrameStore | Trace
"""Of the two in a pair, at most one is a trace."""

_FINEST_PERIOD = 1 / 30
_LONGEST_SIGNAL = 16384
_FRAMES_COMPARED = 8
_THUMBNAIL = 32
_SAME = 0.9
"""The correlation above which two signals count as one."""
_SAME_IN_A_TRACE = 0.95
"""Its thumbnails are smaller, so copies agree better, and so do strangers."""
_SAME_FLICKER, _FEWEST_FOR_FLICKER = 0.6, 10
"""A crop is sought only if the changes of brightness correlate so well, over so many frames."""
_SAME_RATE = 0.01
MOST_VIDEOS_IN_ALL_PAIRS = 300
_TURN_REACH, _TURNS_SOUGHT, _NEIGHBOURS, _PARTNERS = 4, 32, 2, 4


def pairs_to_compare(videos: Sequence[Footage], groups: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the indices of videos of different `groups` that might share footage."""
    if len(videos) <= MOST_VIDEOS_IN_ALL_PAIRS:
        return [(a, b) for a, b in combinations(range(len(videos)), 2) if groups[a] != groups[b]]
    pairs = _with_alike_turns([_turns(video, _times(video)) for video in videos], groups)
    if _rates_in_doubt(videos):
        by_frame = [_turns(video, np.arange(len(video)) * _FINEST_PERIOD) for video in videos]
        pairs |= _with_alike_turns(by_frame, groups)
    return sorted(pairs)


def _with_alike_turns(turns: Sequence[np.ndarray], groups: Sequence[str]) -> set[tuple[int, int]]:
    from scipy.spatial import KDTree

    pairs = set()
    for group in set(groups):
        others = [video for video, own in enumerate(groups) if own != group and len(turns[video])]
        if not others:
            continue
        tree = KDTree(np.concatenate([turns[video] for video in others]))
        owner = np.repeat(others, [len(turns[video]) for video in others])
        for video in (video for video, own in enumerate(groups) if own == group):
            sought = turns[video][:: math.ceil(len(turns[video]) / _TURNS_SOUGHT) or 1]
            distances, found = tree.query(sought, range(1, 1 + min(_NEIGHBOURS, tree.n)), eps=1)
            partners, which = np.unique(owner[found.ravel()], return_inverse=True)
            votes = np.bincount(which, 1 / (distances.ravel() + 0.02))
            best = partners[np.argsort(-votes)[:_PARTNERS]].tolist()
            pairs |= {(min(video, each), max(video, each)) for each in best}
    return pairs


def _turns(video: Footage, times: np.ndarray) -> np.ndarray:
    """[N, 11]: the shape, size and level of the brightness around each of its peaks and troughs. A
    trimmed copy has these at the same moments."""
    light = np.nan_to_num(video.brightness)
    offsets = _FINEST_PERIOD * np.arange(-_TURN_REACH, _TURN_REACH + 1)
    moments = times[1:-1][np.diff(light)[:-1] * np.diff(light)[1:] < 0]
    moments = moments[(moments >= offsets[-1]) & (moments <= times[-1] - offsets[-1])]
    around = np.interp(moments[:, None] + offsets, times, light)
    around = around[(around.argmax(axis=1) == _TURN_REACH) | (around.argmin(axis=1) == _TURN_REACH)]
    level = around.mean(axis=1, keepdims=True)
    size = np.linalg.norm(around - level, axis=1, keepdims=True) + 1e-3
    return np.hstack([(around - level) / size, np.log(size), 10 * level])


def shared_footage(
    videos: Sequence[Footage], pairs: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yields the `pairs` of indices in which at least half of the shorter video is in the other."""
    signal = cache(lambda video, period: _signal(videos[video], period))
    for pair in pairs:
        # A trace has pictures of only some frames, so it is the one that chooses them.
        a, b = reversed(pair) if isinstance(videos[pair[0]], Trace) else pair
        first, second = videos[a], videos[b]
        period = _period(min(video.times[-1] - video.times[0] for video in (first, second)))
        match = _best_match(signal(a, period)[None], signal(b, period))
        is_same = match is not None and _same_in_time(first, second, match[1] * period, period)
        if is_same or (_rates_in_doubt([first, second]) and _same_by_frame(first, second)):
            yield pair


def _times(video: Footage) -> np.ndarray:
    return video.times - video.times[0]


def _is_assumed(video: Footage) -> bool:
    return video.fps_assumed if isinstance(video, Trace) else video.info.fps_assumed


def _rates_in_doubt(videos: Sequence[Footage]) -> bool:
    """Whether the same frames could have other times in one of these videos than in another."""
    rates = [video.fps for video in videos]
    return len(set(map(_is_assumed, videos))) > 1 or max(rates) > min(rates) * (1 + _SAME_RATE)


def _period(seconds: float) -> float:
    """Seconds between samples, for a pair whose shorter video is this long. It goes in doublings,
    so that each video needs only a few signals."""
    steps = max(1.0, seconds / _FINEST_PERIOD / _LONGEST_SIGNAL)
    return _FINEST_PERIOD * 2 ** math.ceil(math.log2(steps))


def _signal(video: Footage, period: float) -> np.ndarray:
    """Returns the mean brightness in each `period` seconds."""
    times = _times(video)
    edges = np.arange(0, times[-1] + period, period)
    integral = np.cumsum(np.nan_to_num(video.brightness) * np.diff(times, prepend=0.0))
    return (np.diff(np.interp(edges, times, integral)) / period)[:-1]


def _best_match(rows: np.ndarray, second: np.ndarray) -> tuple[int, int] | None:
    """Returns the row and the lag at which rows[row, i + lag] follows second[i] most closely, if
    any does at all."""
    length = rows.shape[1]
    if min(length, len(second)) < 3:
        return None
    rows, second = rows - rows.mean(), second - second.mean()
    least = max(3, min(length, len(second)) // 2)
    lags = np.arange(least - len(second), length - least + 1)
    padded = 1 << (length + len(second)).bit_length()
    spectrum = np.fft.rfft(rows, padded) * np.fft.rfft(second, padded).conj()
    products = np.fft.irfft(spectrum)[:, lags]
    begin, end = np.maximum(lags, 0), np.minimum(length, len(second) + lags)
    sum_a, spread_a = _sum_and_spread(rows, begin, end)
    sum_b, spread_b = _sum_and_spread(second[None], begin - lags, end - lags)
    correlation = (products - sum_a * sum_b / (end - begin)) / np.sqrt(spread_a * spread_b)
    row, place = divmod(int(correlation.argmax()), len(lags))
    return (row, int(lags[place])) if correlation[row, place] > _SAME else None


def _sum_and_spread(
    rows: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row and stretch: its sum, and the sum of its squared deviations from its mean."""
    from_zero = np.hstack([np.zeros((len(rows), 1)), rows])
    sums = np.cumsum(from_zero, axis=1)
    squares = np.cumsum(from_zero**2, axis=1)
    total = sums[:, end] - sums[:, begin]
    spread = squares[:, end] - squares[:, begin] - total**2 / (end - begin)
    return total, np.maximum(spread, 1e-12)


def _same_in_time(first: Footage, second: Footage, lag: float, period: float) -> bool:
    """Whether `first` shows `lag` seconds later what `second` shows."""
    first_times, moments = _times(first), _times(second) + lag
    shared = np.flatnonzero((moments >= 0) & (moments <= first_times[-1]))
    chosen = _spread_out(shared[_has_picture(second, shared)])
    reach = math.ceil(period * first.fps)
    candidates = [
        np.rint(np.interp(moments[chosen] + shift, first_times, np.arange(len(first)))).astype(int)
        for shift in np.arange(-reach, reach + 1) / first.fps
    ]
    if _same_pictures(first, candidates, second, chosen):
        return True
    in_first = np.rint(np.interp(moments[shared], first_times, np.arange(len(first)))).astype(int)
    return _one_is_cropped(first, in_first, second, shared)


def _same_by_frame(first: Footage, second: Footage) -> bool:
    """Whether one holds the other's frames: each in turn; or, if its rate is only assumed, one a
    second, or one in so many that they span the whole video."""
    if _is_assumed(first):
        first, second = second, first
    steps = {1}
    if _is_assumed(second):
        steps |= {round(first.fps), round(len(first) / len(second))} - {0}
    return any(_same_at_step(first, second, step) for step in sorted(steps))


def _same_at_step(first: Footage, second: Footage, step: int) -> bool:
    """Whether `second` has every `step`-th frame of `first`."""
    count = len(first) // step
    light = np.nan_to_num(first.brightness[: count * step]).astype(float)
    by_phase = light.reshape(count, step).T
    match = _best_match(by_phase, np.nan_to_num(second.brightness).astype(float))
    if match is None:
        return False
    phase, lag = match
    shared = np.arange(max(0, -lag), min(len(second), count - lag))
    in_first = phase + (shared + lag) * step
    usable = _has_picture(first, in_first) & _has_picture(second, shared)
    chosen = _spread_out(np.flatnonzero(usable))
    if _same_pictures(first, [in_first[chosen]], second, shared[chosen]):
        return True
    return _one_is_cropped(first, in_first, second, shared)


def _has_picture(video: Footage, positions: np.ndarray) -> np.ndarray:
    if isinstance(video, Trace):
        return np.isin(positions, video.positions)
    return np.ones(len(positions), bool)


def _spread_out(items: np.ndarray) -> np.ndarray:
    count = min(len(items), _FRAMES_COMPARED)
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


def _same_pictures(
    first: Footage, candidates: Sequence[np.ndarray], second: Footage, positions: np.ndarray
) -> bool:
    """Whether the frames of `first` in any of `candidates` are those of `second` at `positions`."""
    if len(positions) < 3:
        return False
    side, same = _THUMBNAIL, _SAME
    if isinstance(first, Trace) or isinstance(second, Trace):
        side, same = SIDE, _SAME_IN_A_TRACE
    reference = _moving_detail(second, positions, side)
    return any(_agree(_moving_detail(first, each, side), reference, same) for each in candidates)


def _one_is_cropped(
    first: Footage, in_first: np.ndarray, second: Footage, in_second: np.ndarray
) -> bool:
    """Whether the frames of one at these positions are a part of the other's. A trace's thumbnails
    are too small to tell."""
    if isinstance(first, Trace) or isinstance(second, Trace) or len(in_first) < _FEWEST_FOR_FLICKER:
        return False
    sides = ((first, in_first), (second, in_second))
    a, b = (np.diff(np.nan_to_num(video.brightness[positions])) for video, positions in sides)
    if a @ b <= _SAME_FLICKER * np.linalg.norm(a) * np.linalg.norm(b):
        return False
    side = 2 * _THUMBNAIL
    details = [_moving_detail(video, _spread_out(positions), side) for video, positions in sides]
    for whole, part in permutations(detail.reshape(-1, side, side) for detail in details):
        halved = part.reshape(-1, _THUMBNAIL, 2, _THUMBNAIL, 2).mean(axis=(2, 4))
        crop = best_crop(whole, halved)
        if _agree(crop - crop.mean(axis=(1, 2), keepdims=True), halved, _SAME):
            return True
    return False


def _agree(first: np.ndarray, second: np.ndarray, same: float) -> bool:
    scale = np.sqrt((first**2).sum() * (second**2).sum())
    # Pictures that differ by less than a grey level have nothing to agree on.
    return bool(scale > first.size and (first * second).sum() > same * scale)


def _moving_detail(video: Footage, positions: np.ndarray, side: int) -> np.ndarray:
    """Thumbnails without what unrelated videos share: fixed borders, and overall light."""
    if isinstance(video, Trace):
        grey = video.thumbnails(positions)
    else:
        grey = grey_thumbnails(video, positions, side)
    still = np.stack([grey.mean(axis=0), np.ones(grey.shape[1])], axis=1)
    return grey - (still @ np.linalg.lstsq(still, grey.T)[0]).T
