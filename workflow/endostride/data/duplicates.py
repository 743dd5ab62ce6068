"""Finds the same footage under two names, also if re-encoded, resized, trimmed or cropped.

Brightness proposes an alignment for each pair, and the pixels confirm it. Videos are aligned by
their times, and also frame by frame where a frame rate is in doubt. Among many videos, only those
that have alike turns of brightness are paired at all. A turn is a peak or a trough.

A video is given as its frame store, or as its trace: the brightness and the few small thumbnails
that an encoder's card keeps of a training video.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from endostride.data.crop_search import best_crop
from endostride.data.traces import SIDE, Trace, grey_thumbnails
from endostride.formats.frames import FrameStore

Footage = FrameStore | Trace
"""Of the two in a pair, at most one is a trace."""

_FINEST_PERIOD = 1 / 30
"""The least time between two samples of brightness, in seconds."""
_LONGEST_SIGNAL = 16384
_FEWEST_SAMPLES = 3
_FRAMES_COMPARED = 8
_FEWEST_FRAMES_COMPARED = 3
_THUMBNAIL_SIDE = 32
_SAME = 0.9
"""The correlation above which two signals count as one."""
_SAME_IN_A_TRACE = 0.95
"""Its thumbnails are smaller, so copies agree better, and so do unrelated videos."""
_SAME_FLICKER = 0.6
_FEWEST_FOR_FLICKER = 10
"""A crop is sought only if the changes of brightness correlate so well, over so many frames."""
_SAME_RATE = 0.01
"""Frame rates within this share of one another count as one."""
MOST_VIDEOS_IN_ALL_PAIRS = 300
_TURN_REACH = 4
"""A turn is described by this many samples on either side of it."""
_TURNS_SOUGHT = 32
"""At most this many of a video's turns are looked up among the other videos'."""
_NEIGHBOURS = 2
_PARTNERS = 4
"""Each turn votes for the videos of its nearest neighbours, and this many with the most votes
are compared."""
_VOTE_DAMPING = 0.02
"""A vote weighs one over the sum of this and the distance, which bounds it."""
_LEVEL_WEIGHT = 10


class _Match(NamedTuple):
    """An alignment of two signals, which `_best_match` explains."""

    row: int
    lag: int


def pairs_to_compare(videos: Sequence[Footage], groups: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the indices of videos of different `groups` that might share footage."""
    if len(videos) <= MOST_VIDEOS_IN_ALL_PAIRS:
        all_pairs = combinations(range(len(videos)), 2)
        return [(first, second) for first, second in all_pairs if groups[first] != groups[second]]
    pairs = _with_alike_turns([_turns(video, _times(video)) for video in videos], groups)
    if _rates_in_doubt(videos):
        by_frame = [_turns(video, np.arange(len(video)) * _FINEST_PERIOD) for video in videos]
        pairs |= _with_alike_turns(by_frame, groups)
    return sorted(pairs)


def _with_alike_turns(turns: Sequence[np.ndarray], groups: Sequence[str]) -> set[tuple[int, int]]:
    """Pairs each video with the few of other groups whose turns are nearest to its own."""
    from scipy.spatial import KDTree

    pairs = set()
    for group in set(groups):
        members = [video for video, own in enumerate(groups) if own == group]
        others = [video for video, own in enumerate(groups) if own != group and len(turns[video])]
        if not others:
            continue
        tree = KDTree(np.concatenate([turns[video] for video in others]))
        video_of_turn = np.repeat(others, [len(turns[video]) for video in others])
        ranks = range(1, 1 + min(_NEIGHBOURS, tree.n))
        for video in members:
            step = math.ceil(len(turns[video]) / _TURNS_SOUGHT) or 1
            distances, neighbours = tree.query(turns[video][::step], ranks, eps=1)
            candidates, voted_for = np.unique(
                video_of_turn[neighbours.ravel()], return_inverse=True
            )
            votes = np.bincount(voted_for, 1 / (distances.ravel() + _VOTE_DAMPING))
            partners = candidates[np.argsort(-votes)[:_PARTNERS]].tolist()
            pairs |= {(min(video, partner), max(video, partner)) for partner in partners}
    return pairs


def _turns(video: Footage, times: np.ndarray) -> np.ndarray:
    """Returns [N, 11]: the shape, size and level of the brightness around each peak and trough.

    A trimmed copy has these at the same moments.
    """
    brightness = np.nan_to_num(video.brightness)
    changes = np.diff(brightness)
    moments = times[1:-1][changes[:-1] * changes[1:] < 0]
    offsets = _FINEST_PERIOD * np.arange(-_TURN_REACH, _TURN_REACH + 1)
    reach = offsets[-1]
    moments = moments[(moments >= reach) & (moments <= times[-1] - reach)]
    around = np.interp(moments[:, None] + offsets, times, brightness)
    is_peak = around.argmax(axis=1) == _TURN_REACH
    is_trough = around.argmin(axis=1) == _TURN_REACH
    around = around[is_peak | is_trough]
    level = around.mean(axis=1, keepdims=True)
    size = np.linalg.norm(around - level, axis=1, keepdims=True) + 1e-3
    return np.hstack([(around - level) / size, np.log(size), _LEVEL_WEIGHT * level])


def shared_footage(
    videos: Sequence[Footage], pairs: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yields the `pairs` of indices in which at least half of the shorter video is in the other."""

    @cache
    def signal(index: int, period: float) -> np.ndarray:
        return _signal(videos[index], period)

    for pair in pairs:
        first_index, second_index = pair
        # A trace has pictures of only some frames, and the second video is the one to choose them.
        if isinstance(videos[first_index], Trace):
            first_index, second_index = second_index, first_index
        first = videos[first_index]
        second = videos[second_index]
        period = _period(min(video.times[-1] - video.times[0] for video in (first, second)))
        match = _best_match(signal(first_index, period)[None], signal(second_index, period))
        is_same = match is not None and _same_in_time(first, second, match.lag * period, period)
        if is_same or (_rates_in_doubt([first, second]) and _same_by_frame(first, second)):
            yield pair


def _times(video: Footage) -> np.ndarray:
    """Returns [N]: the seconds since the video's first frame."""
    return video.times - video.times[0]


def _is_assumed(video: Footage) -> bool:
    """Tells whether the video's frame rate is only a default."""
    return video.fps_assumed if isinstance(video, Trace) else video.info.fps_assumed


def _rates_in_doubt(videos: Sequence[Footage]) -> bool:
    """Tells whether the same frames could have other times in one video than in another."""
    rates = [video.fps for video in videos]
    only_some_are_assumed = len(set(map(_is_assumed, videos))) > 1
    return only_some_are_assumed or max(rates) > min(rates) * (1 + _SAME_RATE)


def _period(seconds: float) -> float:
    """Returns the seconds between samples, for a pair whose shorter video is this long.

    It goes in doublings, so that each video needs only a few signals.
    """
    steps = max(1.0, seconds / _FINEST_PERIOD / _LONGEST_SIGNAL)
    return _FINEST_PERIOD * 2 ** math.ceil(math.log2(steps))


def _signal(video: Footage, period: float) -> np.ndarray:
    """Returns the mean brightness in each `period` seconds."""
    times = _times(video)
    edges = np.arange(0, times[-1] + period, period)
    integral = np.cumsum(np.nan_to_num(video.brightness) * np.diff(times, prepend=0.0))
    return (np.diff(np.interp(edges, times, integral)) / period)[:-1]


def _best_match(rows: np.ndarray, second: np.ndarray) -> _Match | None:
    """Returns the row and the lag at which rows[row, i + lag] follows second[i] most closely.

    At least half of the shorter signal must overlap the other. It returns None if even the best
    correlation is too low.
    """
    length = rows.shape[1]
    shorter = min(length, len(second))
    if shorter < _FEWEST_SAMPLES:
        return None
    rows = rows - rows.mean()
    second = second - second.mean()
    least_overlap = max(_FEWEST_SAMPLES, shorter // 2)
    lags = np.arange(least_overlap - len(second), length - least_overlap + 1)

    # Pearson's correlation over the overlap at every lag, with the products from one FFT.
    padded = 1 << (length + len(second)).bit_length()
    spectrum = np.fft.rfft(rows, padded) * np.fft.rfft(second, padded).conj()
    products = np.fft.irfft(spectrum)[:, lags]
    begin = np.maximum(lags, 0)
    end = np.minimum(length, len(second) + lags)
    row_sums, row_spreads = _sum_and_spread(rows, begin, end)
    second_sums, second_spreads = _sum_and_spread(second[None], begin - lags, end - lags)
    centred_products = products - row_sums * second_sums / (end - begin)
    correlation = centred_products / np.sqrt(row_spreads * second_spreads)

    row, place = divmod(int(correlation.argmax()), len(lags))
    return _Match(row, int(lags[place])) if correlation[row, place] > _SAME else None


def _sum_and_spread(
    rows: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each row and stretch its sum, and its sum of squared deviations from its mean."""
    from_zero = np.hstack([np.zeros((len(rows), 1)), rows])
    sums = np.cumsum(from_zero, axis=1)
    squares = np.cumsum(from_zero**2, axis=1)
    total = sums[:, end] - sums[:, begin]
    spread = squares[:, end] - squares[:, begin] - total**2 / (end - begin)
    return total, np.maximum(spread, 1e-12)


def _same_in_time(first: Footage, second: Footage, lag: float, period: float) -> bool:
    """Tells whether `first` shows `lag` seconds later what `second` shows."""
    first_times = _times(first)
    moments = _times(second) + lag
    shared = np.flatnonzero((moments >= 0) & (moments <= first_times[-1]))
    chosen = _spread_out(shared[_has_picture(second, shared)])
    # The lag is known only to within a period, so every shift that small is tried.
    reach = math.ceil(period * first.fps)
    shifts = np.arange(-reach, reach + 1) / first.fps
    candidates = [_nearest_frames(first_times, moments[chosen] + shift) for shift in shifts]
    if _same_pictures(first, candidates, second, chosen):
        return True
    in_first = _nearest_frames(first_times, moments[shared])
    return _one_is_cropped(first, in_first, second, shared)


def _nearest_frames(times: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Returns for each of `moments` the position of the nearest of `times`."""
    return np.rint(np.interp(moments, times, np.arange(len(times)))).astype(int)


def _same_by_frame(first: Footage, second: Footage) -> bool:
    """Tells whether one video holds the other's frames, whatever their times.

    It may hold every frame. If its rate is only assumed, it may also hold one a second, or one in
    so many that they span the whole video.
    """
    if _is_assumed(first):
        first, second = second, first
    steps = {1}
    if _is_assumed(second):
        steps |= {round(first.fps), round(len(first) / len(second))} - {0}
    return any(_same_at_step(first, second, step) for step in sorted(steps))


def _same_at_step(first: Footage, second: Footage, step: int) -> bool:
    """Tells whether `second` has every `step`-th frame of `first`."""
    count = len(first) // step
    brightness = np.nan_to_num(first.brightness[: count * step]).astype(float)
    by_phase = brightness.reshape(count, step).T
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
    """Returns bool [N]: whether the video has pixels for each of `positions`."""
    if isinstance(video, Trace):
        return np.isin(positions, video.positions)
    return np.ones(len(positions), bool)


def _spread_out(items: np.ndarray) -> np.ndarray:
    """Returns the few of `items` that are compared, evenly spaced from the first to the last."""
    count = min(len(items), _FRAMES_COMPARED)
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


def _same_pictures(
    first: Footage, candidates: Sequence[np.ndarray], second: Footage, positions: np.ndarray
) -> bool:
    """Tells whether `first` shows at any of `candidates` what `second` shows at `positions`."""
    if len(positions) < _FEWEST_FRAMES_COMPARED:
        return False
    has_trace = isinstance(first, Trace) or isinstance(second, Trace)
    side = SIDE if has_trace else _THUMBNAIL_SIDE
    threshold = _SAME_IN_A_TRACE if has_trace else _SAME
    reference = _moving_detail(second, positions, side)
    return any(
        _agree(_moving_detail(first, candidate, side), reference, threshold)
        for candidate in candidates
    )


def _one_is_cropped(
    first: Footage, in_first: np.ndarray, second: Footage, in_second: np.ndarray
) -> bool:
    """Tells whether the frames of one video at these positions are a part of the other's.

    A trace's thumbnails are too small to tell.
    """
    if isinstance(first, Trace) or isinstance(second, Trace) or len(in_first) < _FEWEST_FOR_FLICKER:
        return False
    if not _flicker_alike(first.brightness[in_first], second.brightness[in_second]):
        return False
    side = 2 * _THUMBNAIL_SIDE
    details = [
        _moving_detail(video, _spread_out(positions), side).reshape(-1, side, side)
        for video, positions in ((first, in_first), (second, in_second))
    ]
    for whole, part in permutations(details):
        halved = part.reshape(-1, _THUMBNAIL_SIDE, 2, _THUMBNAIL_SIDE, 2).mean(axis=(2, 4))
        crop = best_crop(whole, halved)
        if _agree(crop - crop.mean(axis=(1, 2), keepdims=True), halved, _SAME):
            return True
    return False


def _flicker_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Tells whether two series of brightness [N] change alike from frame to frame."""
    first_changes = np.diff(np.nan_to_num(first))
    second_changes = np.diff(np.nan_to_num(second))
    threshold = _SAME_FLICKER * np.linalg.norm(first_changes) * np.linalg.norm(second_changes)
    return bool(first_changes @ second_changes > threshold)


def _agree(first: np.ndarray, second: np.ndarray, threshold: float) -> bool:
    """Tells whether two sets of pictures, each centred on 0, correlate above `threshold`."""
    scale = np.sqrt((first**2).sum() * (second**2).sum())
    # Pictures that differ by less than a grey level have nothing to agree on.
    return bool(scale > first.size and (first * second).sum() > threshold * scale)


def _moving_detail(video: Footage, positions: np.ndarray, side: int) -> np.ndarray:
    """Returns grey thumbnails [N, side * side], without what unrelated videos share.

    That is fixed borders and overall light: the mean picture and a constant are regressed out.
    """
    if isinstance(video, Trace):
        grey = video.thumbnails(positions)
    else:
        grey = grey_thumbnails(video, positions, side)
    still = np.stack([grey.mean(axis=0), np.ones(grey.shape[1])], axis=1)
    coefficients, *_ = np.linalg.lstsq(still, grey.T)
    return grey - (still @ coefficients).T
