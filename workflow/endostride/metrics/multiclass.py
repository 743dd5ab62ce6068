"""The metrics of several classes, computed from a confusion matrix for each video.

No boundary is relaxed: an answer that is wrong next to a change of class counts as any other error.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from endostride.metrics import Metric, Predictions, reference_metric


def confusions(
    target: np.ndarray, predicted: np.ndarray, video: np.ndarray, classes: int, videos: int = 0
) -> np.ndarray:
    """Returns the counts [videos, true class, predicted class], from class and video numbers [N].

    Without `videos`, the highest video number tells how many there are.
    """
    videos = videos or video.max() + 1
    cells = (video * classes + target) * classes + predicted
    return np.bincount(cells, minlength=videos * classes**2).reshape(-1, classes, classes)


def per_class(matrices: np.ndarray, jaccard: bool = False) -> np.ndarray:
    """Returns each class's F1 or Jaccard index [..., C], from confusion matrices [..., C, C]."""
    hits = matrices.diagonal(axis1=-2, axis2=-1)
    true_plus_predicted = matrices.sum(-1) + matrices.sum(-2)
    if jaccard:
        return hits / np.maximum(true_plus_predicted - hits, 1)
    return 2 * hits / np.maximum(true_plus_predicted, 1)


def _macro(matrices: np.ndarray, jaccard: bool = False, truth_only: bool = False) -> np.ndarray:
    """Returns each matrix's mean over the classes that are true or predicted in it (or true)."""
    counted = matrices.sum(-1)
    if not truth_only:
        counted = counted + matrices.sum(-2)
    return per_class(matrices, jaccard).mean(axis=-1, where=counted > 0)


def _accuracy(matrices: np.ndarray) -> np.ndarray:
    return matrices.trace(axis1=-2, axis2=-1) / matrices.sum(axis=(-2, -1))


def _balanced_accuracy(pooled: np.ndarray) -> np.ndarray:
    present = pooled.any(axis=1)
    return np.mean(pooled.diagonal()[present] / pooled.sum(axis=1)[present])


def _vote_is_right(matrices: np.ndarray) -> np.ndarray:
    """Tells whether each matrix's commonest prediction is its commonest true class."""
    return matrices.sum(axis=1).argmax(axis=1) == matrices.sum(axis=2).argmax(axis=1)


def _majority(pooled: np.ndarray) -> np.ndarray:
    """Returns the confusion matrix of always answering the commonest class."""
    true = pooled.sum(axis=1)
    constant = np.zeros_like(pooled)
    constant[:, true.argmax()] = true
    return constant


_OF_ALL_FRAMES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "f_f1": _macro,
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "chance": lambda pooled: 1 / pooled.any(axis=1).sum(),
    "jaccard": lambda pooled: _macro(pooled, jaccard=True),
    "f_f1_majority": lambda pooled: _macro(_majority(pooled)),
    "accuracy_majority": lambda pooled: _accuracy(_majority(pooled)),
}
_MEAN_OVER_VIDEOS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "v_f1": _macro,
    "v_f1_present": lambda matrices: _macro(matrices, truth_only=True),
    "accuracy_per_video": _accuracy,
    "vote_accuracy": _vote_is_right,
}


def class_metric(matrices: np.ndarray, name: str) -> float:
    """Computes a metric from the videos' `confusions`. It is NaN if there are no frames."""
    matrices = matrices[matrices.any(axis=(1, 2))]
    if not len(matrices):
        return np.nan
    if name in _MEAN_OVER_VIDEOS:
        return float(_MEAN_OVER_VIDEOS[name](matrices).mean())
    return float(_OF_ALL_FRAMES[name](matrices.sum(axis=0)))


SCORES = ("f_f1", "v_f1", "v_f1_present", "accuracy", "accuracy_per_video", "jaccard")
REFERENCES = ("f_f1_majority", "accuracy_majority")
"""What always answering the commonest class gives."""


def _by_video(predictions: Predictions) -> np.ndarray:
    """Returns each video's confusion matrix. A reference needs no answers, and may get none."""
    answers = predictions.target if predictions.predicted is None else predictions.predicted
    return confusions(predictions.target, answers, predictions.video, len(predictions.classes))


def _metric(name: str, title: str, reference: str | None = None, usual: bool = False) -> Metric:
    """Makes a metric of the formula that `class_metric` knows as `name`."""

    def compute(predictions: Predictions) -> float:
        return class_metric(_by_video(predictions), name)

    def leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        matrices = _by_video(predictions)
        block_of_video = np.zeros(len(matrices), int)
        block_of_video[predictions.video] = block
        remaining = (matrices[block_of_video != left_out] for left_out in range(blocks))
        return np.array([class_metric(kept, name) for kept in remaining])

    if name in (*REFERENCES, "chance"):
        metric = reference_metric(compute, title, usual=usual)
    else:
        metric = Metric(compute, title, limits=(0, 1), reference=reference, usual=usual)
    return replace(metric, leaving_out=leaving_out)


METRICS = {
    "macro_f1": _metric("f_f1", "macro F1", "macro_f1_majority", usual=True),
    "accuracy": _metric("accuracy", "accuracy", "accuracy_majority", usual=True),
    "balanced_accuracy": _metric("balanced_accuracy", "balanced accuracy", "chance", usual=True),
    "macro_f1_majority": _metric("f_f1_majority", "macro F1 of the commonest class", usual=True),
    "accuracy_majority": _metric("accuracy_majority", "share of the commonest class", usual=True),
    "chance": _metric("chance", "chance", usual=True),
    # EndoSSL's names: F1 over all frames, and the mean over videos.
    "f_f1": replace(
        _metric("f_f1", "F-F1", "f_f1_majority"),
        explanation="F-F1 is the F1 score over all frames, averaged over the classes; "
        "1 is perfect.",
    ),
    "f_f1_majority": _metric("f_f1_majority", "F-F1 of the commonest class"),
    "v_f1": _metric("v_f1", "V-F1"),
    "v_f1_present": _metric("v_f1_present", "V-F1 of the true classes"),
    "accuracy_per_video": _metric("accuracy_per_video", "accuracy per video"),
    "jaccard": _metric("jaccard", "Jaccard"),
    "vote_accuracy": _metric("vote_accuracy", "accuracy of each video's vote"),
}
