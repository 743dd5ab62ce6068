"""The metrics of labels that follow one another in time, such as phases.

A segment is a longest run of one label. Every flicker is a segment, so these metrics depend on how
far apart the samples are. Samples without a label are dropped before the runs are found.

Each metric has a tally, which gives counts for each video, and a formula of their sum. The
jackknife can then leave a block of patients out by a subtraction.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from endostride.metrics import Metric, Predictions
from endostride.metrics.multiclass import confusions, per_class

OVERLAPS = (10, 25, 50)
"""The least intersection over union at which a segment counts as found, in per cent."""
SEGMENT_SCORES = ("edit", *(f"f1@{overlap}" for overlap in OVERLAPS))
_BEFORE_WITHDRAWAL = ("outside", "insertion")


def _segments(labels: np.ndarray, video: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each sample's segment [N], and each segment's first sample [S]."""
    begins = (np.diff(labels, prepend=-1) != 0) | (np.diff(video, prepend=-1) != 0)
    return np.cumsum(begins) - 1, np.flatnonzero(begins)


def _labels_in_order(labels: np.ndarray, video: np.ndarray) -> dict[int, list[int]]:
    """Returns the labels of each video's segments, in the order of time."""
    _, starts = _segments(labels, video)
    by_video: dict[int, list[int]] = {}
    for number, label in zip(video[starts].tolist(), labels[starts].tolist(), strict=True):
        by_video.setdefault(number, []).append(label)
    return by_video


def _edit(predictions: Predictions, videos: int) -> np.ndarray:
    """Tallies each video's edit score, and a 1 if it has samples: [videos, 2]."""
    from rapidfuzz.distance.Levenshtein import normalized_similarity

    true = _labels_in_order(predictions.target, predictions.video)
    predicted = _labels_in_order(predictions.decided, predictions.video)
    sums = np.zeros((videos, 2))
    for video in true:
        sums[video] = normalized_similarity(true[video], predicted[video]), 1
    return sums


def _overlap_f1(least_overlap: float, predictions: Predictions, videos: int) -> np.ndarray:
    """Tallies twice each video's found segments, and its true plus predicted ones: [videos, 2].

    Each predicted segment claims the true one of its label that it overlaps most, the earliest on
    a tie. A true segment can be claimed once.
    """
    video = predictions.video
    true_segment, true_starts = _segments(predictions.target, video)
    predicted_segment, predicted_starts = _segments(predictions.decided, video)

    # A stretch is what one true and one predicted segment share. Only those of one label count.
    starts = np.union1d(true_starts, predicted_starts)
    is_right = predictions.target[starts] == predictions.decided[starts]
    intersection = np.diff(starts, append=len(predictions))[is_right]
    true = true_segment[starts[is_right]]
    predicted = predicted_segment[starts[is_right]]
    lengths = np.bincount(true_segment)[true] + np.bincount(predicted_segment)[predicted]
    overlap = intersection / (lengths - intersection)

    order = np.lexsort((-overlap, predicted))
    _, first_in_order = np.unique(predicted[order], return_index=True)
    claims = order[first_in_order]
    hits = np.unique(true[claims[overlap[claims] >= least_overlap]])

    found = np.bincount(video[true_starts[hits]], minlength=videos)
    segments = np.bincount(video[np.concatenate([true_starts, predicted_starts])], minlength=videos)
    return np.column_stack([2 * found, segments])


def _withdrawal_error(predictions: Predictions, videos: int) -> np.ndarray:
    """Tallies each video's error in withdrawal time, and a 1 if it has samples: [videos, 2].

    The error is a share of the true time. As in the published code, a video without any withdrawal
    counts as right.
    """
    names = [name.casefold() for name in predictions.classes]
    if "insertion" not in names:
        raise ValueError("it needs the class insertion, which ends where withdrawal begins")
    withdrawing = ~np.isin(names, _BEFORE_WITHDRAWAL)
    true = np.bincount(predictions.video, withdrawing[predictions.target], videos)
    predicted = np.bincount(predictions.video, withdrawing[predictions.decided], videos)
    error = np.abs(true - predicted) / np.maximum(true, 1) * (true > 0)
    has_samples = np.bincount(predictions.video, minlength=videos) > 0
    return np.column_stack([error, has_samples])


def _matrices(predictions: Predictions, videos: int) -> np.ndarray:
    """Tallies each video's confusion matrix: [videos, C, C]."""
    return confusions(
        predictions.target, predictions.decided, predictions.video, len(predictions.classes), videos
    )


def _ratio(sums: np.ndarray) -> np.ndarray:
    """Divides the first of a tally's two counts by the second."""
    return sums[..., 0] / sums[..., 1]


def _weighted(jaccard: bool, matrices: np.ndarray) -> np.ndarray:
    """Returns the classes' mean F1 or Jaccard index, weighted by their true samples."""
    true = matrices.sum(axis=-1)
    return (per_class(matrices, jaccard) * true).sum(axis=-1) / true.sum(axis=-1)


def _of_the_commonest(matrices: np.ndarray) -> np.ndarray:
    """Returns the weighted F1 of always answering the commonest class."""
    share = matrices.sum(axis=-1).max(axis=-1) / matrices.sum(axis=(-2, -1))
    return share * 2 * share / (1 + share)


def _labels_of(predictions: Predictions) -> list[Predictions]:
    """Returns each label that occurs in a multilabel task as a yes/no task; or else the task."""
    if predictions.predicted is None:  # Nothing was fitted, and only a reference is asked for.
        predictions = replace(predictions, predicted=np.nan_to_num(predictions.target).astype(int))
    if not predictions.target_kind.has_several_labels:
        return [predictions]
    labels = []
    for target, predicted in zip(predictions.target.T, predictions.decided.T, strict=True):
        label = replace(predictions, classes=("0", "1"), target=target, predicted=predicted)
        known = label.where(~np.isnan(target))
        if known.target.any():
            labels.append(
                replace(known, target=known.target.astype(int), predicted=known.decided.astype(int))
            )
    if not labels:
        raise ValueError("no label is present")
    return labels


def _summed_over_videos(
    tally: Callable[[Predictions, int], np.ndarray],
    value: Callable[[np.ndarray], np.ndarray],
    title: str,
) -> Metric:
    """Makes a metric whose `tally` counts in each video, and whose `value` scores the sum.

    With several labels, it is the mean of their scores.
    """

    def tallies(predictions: Predictions) -> np.ndarray:
        """Returns the counts [videos, labels, ...]."""
        videos = predictions.video.max() + 1
        return np.stack([tally(label, videos) for label in _labels_of(predictions)], axis=1)

    def leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        by_video = tallies(predictions)
        block_of = np.zeros(len(by_video), int)
        block_of[predictions.video] = block
        by_block = np.zeros((blocks, *by_video.shape[1:]))
        np.add.at(by_block, block_of, by_video)
        stays = np.ones(by_block.shape[:2], bool)
        if predictions.target_kind.has_several_labels:
            # Without the block that holds all its positives, a label leaves the mean.
            for number, label in enumerate(_labels_of(predictions)):
                positives = np.bincount(block_of[label.video], label.target, blocks)
                stays[:, number] = positives < positives.sum()
        with np.errstate(invalid="ignore"):
            values = value(by_block.sum(axis=0) - by_block)
            return values.sum(axis=1, where=stays) / stays.sum(axis=1)

    def compute(predictions: Predictions) -> float:
        return float(value(tallies(predictions).sum(axis=0)).mean())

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
        f"f1@{percent}": _summed_over_videos(
            partial(_overlap_f1, percent / 100), _ratio, f"F1@{percent}"
        )
        for percent in OVERLAPS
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
