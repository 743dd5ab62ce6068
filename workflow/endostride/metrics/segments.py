"""Scores of labels that follow one another in time. A segment is a longest run of one label.

Every flicker is a segment, so these depend on how far apart the samples are. Samples without a
label are dropped before the runs are found.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from endostride.metrics import Metric, Predictions
from endostride.metrics.multiclass import confusions, per_class

OVERLAPS = (10, 25, 50)
"""In per cent."""
SEGMENT_SCORES = ("edit", *(f"f1@{overlap}" for overlap in OVERLAPS))
_BEFORE_WITHDRAWAL = ("outside", "insertion")


def _segments(labels: np.ndarray, video: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's segment [N], and each segment's first sample [S]."""
    begins = (np.diff(labels, prepend=-1) != 0) | (np.diff(video, prepend=-1) != 0)
    return np.cumsum(begins) - 1, np.flatnonzero(begins)


def _edit(p: Predictions, videos: int) -> np.ndarray:
    from rapidfuzz.distance.Levenshtein import normalized_similarity

    orders: list[dict[int, list[int]]] = [{}, {}]
    for order, labels in zip(orders, (p.target, p.decided), strict=True):
        firsts = _segments(labels, p.video)[1]
        for video, label in zip(p.video[firsts].tolist(), labels[firsts].tolist(), strict=True):
            order.setdefault(video, []).append(label)
    sums = np.zeros((videos, 2))
    for video, true in orders[0].items():
        sums[video] = normalized_similarity(true, orders[1][video]), 1
    return sums


def _overlap_f1(least: float, p: Predictions, videos: int) -> np.ndarray:
    """Each predicted segment claims the true one of its label that it overlaps most, the earliest
    on a tie. A true segment can be claimed once."""
    (true, true_firsts), (said, said_firsts) = (
        _segments(x, p.video) for x in (p.target, p.decided)
    )
    firsts = np.union1d(true_firsts, said_firsts)  # Of the stretches that two segments share.
    right = p.target[firsts] == p.decided[firsts]
    shared, firsts = np.diff(firsts, append=len(p))[right], firsts[right]
    union = np.bincount(true)[true[firsts]] + np.bincount(said)[said[firsts]] - shared
    order = np.lexsort((-shared / union, said[firsts]))
    best = order[np.unique(said[firsts][order], return_index=True)[1]]
    hits = np.unique(true[firsts][best[(shared / union)[best] >= least]])
    counts = [true_firsts[hits], np.concatenate([true_firsts, said_firsts])]
    found, segments = (np.bincount(p.video[each], minlength=videos) for each in counts)
    return np.column_stack([2 * found, segments])


def _withdrawal_error(p: Predictions, videos: int) -> np.ndarray:
    """How far each video's predicted time of withdrawal is off, as a share of the true time. As in
    the published code, a video without any counts as right."""
    names = [name.casefold() for name in p.classes]
    if "insertion" not in names:
        raise ValueError("it needs the class insertion, which ends where withdrawal begins")
    withdrawing = ~np.isin(names, _BEFORE_WITHDRAWAL)
    true, said = (np.bincount(p.video, withdrawing[x], videos) for x in (p.target, p.decided))
    error = np.abs(true - said) / np.maximum(true, 1) * (true > 0)
    return np.column_stack([error, np.bincount(p.video, minlength=videos) > 0])


def _matrices(p: Predictions, videos: int) -> np.ndarray:
    return confusions(p.target, p.decided, p.video, len(p.classes), videos)


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / sums[..., 1]


def _weighted(jaccard: bool, matrices: np.ndarray) -> np.ndarray:
    true = matrices.sum(axis=-1)
    return (per_class(matrices, jaccard) * true).sum(axis=-1) / true.sum(axis=-1)


def _of_the_commonest(matrices: np.ndarray) -> np.ndarray:
    share = matrices.sum(axis=-1).max(axis=-1) / matrices.sum(axis=(-2, -1))
    return share * 2 * share / (1 + share)


def _labels_of(p: Predictions) -> list[Predictions]:
    """A multilabel task's labels that occur, each as a yes/no task. Any other task is itself."""
    if p.predicted is None:  # Nothing was fitted, and only a reference is asked for.
        p = replace(p, predicted=np.nan_to_num(p.target).astype(int))
    if not p.target_kind.has_several_labels:
        return [p]
    alone = (
        replace(p, classes=("0", "1"), target=target, predicted=said).where(~np.isnan(target))
        for target, said in zip(p.target.T, p.decided.T, strict=True)
    )
    found = [
        replace(each, target=each.target.astype(int), predicted=each.decided.astype(int))
        for each in alone
        if each.target.any()
    ]
    if not found:
        raise ValueError("no label is present")
    return found


def _summed_over_videos(
    tally: Callable[[Predictions, int], np.ndarray],
    value: Callable[[np.ndarray], np.ndarray],
    title: str,
) -> Metric:
    """`tally` gives counts for each video, and `value` makes the score of their sum."""

    def tallies(p: Predictions) -> np.ndarray:
        """[videos, labels, ...]."""
        return np.stack([tally(each, p.video.max() + 1) for each in _labels_of(p)], axis=1)

    def leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        by_video = tallies(p)
        block_of = np.zeros(len(by_video), int)
        block_of[p.video] = block
        by_block = np.zeros((blocks, *by_video.shape[1:]))
        np.add.at(by_block, block_of, by_video)
        stays = np.ones(by_block.shape[:2], bool)
        if p.target_kind.has_several_labels:
            # Without the block that holds all its positives, a label leaves the mean.
            for number, label in enumerate(_labels_of(p)):
                positives = np.bincount(block_of[label.video], label.target, blocks)
                stays[:, number] = positives < positives.sum()
        with np.errstate(invalid="ignore"):
            values = value(by_block.sum(axis=0) - by_block)
            return values.sum(axis=1, where=stays) / stays.sum(axis=1)

    def compute(p: Predictions) -> float:
        return float(value(tallies(p).sum(axis=0)).mean())

    return Metric(compute, title, limits=(0, 1), over_time=True, leaving_out=leaving_out)


METRICS = {
    "weighted_f1": replace(
        _summed_over_videos(_matrices, partial(_weighted, False), "weighted F1"),
        reference="weighted_f1_majority",
    ),
    "weighted_f1_majority": replace(
        _summed_over_videos(_matrices, _of_the_commonest, "weighted F1 of the commonest class"),
        is_reference=True,
        has_interval=False,
    ),
    "weighted_jaccard": _summed_over_videos(
        _matrices, partial(_weighted, True), "weighted Jaccard"
    ),
}
OVERLAP = {
    "edit": _summed_over_videos(_edit, _ratio, "edit score"),
    **{
        f"f1@{k}": _summed_over_videos(partial(_overlap_f1, k / 100), _ratio, f"F1@{k}")
        for k in OVERLAPS
    },
}
WITHDRAWAL = {
    "withdrawal_error": replace(
        _summed_over_videos(_withdrawal_error, _ratio, "error in withdrawal time"),
        limits=(0, np.inf),
        higher_is_better=False,
        over_time=False,
    ),
}
