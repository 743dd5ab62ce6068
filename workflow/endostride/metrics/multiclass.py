"""Multi-class scores, from a confusion matrix for each video. No boundary is relaxed."""

from collections.abc import Sequence

import numpy as np

from endostride.metrics import Metric, Predictions, reference_metric


def confusions(
    target: np.ndarray, predicted: np.ndarray, video: np.ndarray, classes: int, videos: int = 0
) -> np.ndarray:
    """[videos, true class, predicted class], from class and video numbers [N]."""
    cells = (video * classes + target) * classes + predicted
    return np.bincount(cells, minlength=(videos or video.max() + 1) * classes**2).reshape(
        -1, classes, classes
    )


def per_class(matrices: np.ndarray, jaccard: bool = False) -> np.ndarray:
    """[..., C]: each class's F1, or its Jaccard index."""
    hits, either = matrices.diagonal(axis1=-2, axis2=-1), matrices.sum(-1) + matrices.sum(-2)
    return hits / np.maximum(either - hits, 1) if jaccard else 2 * hits / np.maximum(either, 1)


def _macro(matrices: np.ndarray, jaccard: bool = False, truth_only: bool = False) -> np.ndarray:
    """Each matrix's mean over the classes that are true or predicted in it (or only true)."""
    counted = matrices.sum(-1) + (0 if truth_only else matrices.sum(-2))
    return per_class(matrices, jaccard).mean(axis=-1, where=counted > 0)


def class_metrics(matrices: np.ndarray, names: Sequence[str] | None = None) -> dict[str, float]:
    """From `confusions`. NaN if there are no frames."""
    matrices = matrices[matrices.any(axis=(1, 2))]
    if not len(matrices):
        return dict.fromkeys(names or (*SCORES, *REFERENCES), np.nan)
    pooled, frames = matrices.sum(axis=0), matrices.sum(axis=(1, 2))
    constant, present = np.zeros_like(pooled), pooled.any(axis=1)
    constant[:, pooled.sum(axis=1).argmax()] = pooled.sum(axis=1)
    values = {
        "f_f1": _macro(pooled),
        "v_f1": _macro(matrices).mean(),
        "v_f1_present": _macro(matrices, truth_only=True).mean(),
        "accuracy": pooled.trace() / frames.sum(),
        "accuracy_per_video": (matrices.trace(axis1=1, axis2=2) / frames).mean(),
        "balanced_accuracy": (pooled.diagonal()[present] / pooled.sum(axis=1)[present]).mean(),
        "chance": 1 / present.sum(),
        "jaccard": _macro(pooled, jaccard=True),
        "vote_accuracy": (matrices.sum(axis=1).argmax(1) == matrices.sum(axis=2).argmax(1)).mean(),
        "f_f1_majority": _macro(constant),
        "accuracy_majority": constant.trace() / frames.sum(),
    }
    return {name: float(values[name]) for name in names or (*SCORES, *REFERENCES)}


SCORES = ("f_f1", "v_f1", "v_f1_present", "accuracy", "accuracy_per_video", "jaccard")
REFERENCES = ("f_f1_majority", "accuracy_majority")
"""What always answering the commonest class gives."""
_KINDS = ("multiclass", "ordinal")


def _metric(name: str, title: str, reference: str | None = None, usual: bool = False) -> Metric:
    def compute(p: Predictions) -> float:
        answers = p.target if p.predicted is None else p.predicted
        return class_metrics(confusions(p.target, answers, p.video, len(p.classes)), [name])[name]

    if name in (*REFERENCES, "chance"):
        return reference_metric(compute, title, _KINDS, usual=usual)
    return Metric(compute, title, _KINDS, limits=(0, 1), reference=reference, usual=usual)


METRICS = {
    "macro_f1": _metric("f_f1", "macro F1", "macro_f1_majority", usual=True),
    "accuracy": _metric("accuracy", "accuracy", "accuracy_majority", usual=True),
    "balanced_accuracy": _metric("balanced_accuracy", "balanced accuracy", "chance", usual=True),
    "macro_f1_majority": _metric("f_f1_majority", "macro F1 of the commonest class", usual=True),
    "accuracy_majority": _metric("accuracy_majority", "share of the commonest class", usual=True),
    "chance": _metric("chance", "chance", usual=True),
    # EndoSSL's names: F1 over all frames, and the mean over videos.
    "f_f1": _metric("f_f1", "F-F1", "f_f1_majority"),
    "f_f1_majority": _metric("f_f1_majority", "F-F1 of the commonest class"),
    "v_f1": _metric("v_f1", "V-F1"),
    "v_f1_present": _metric("v_f1_present", "V-F1 of the true classes"),
    "accuracy_per_video": _metric("accuracy_per_video", "accuracy per video"),
    "jaccard": _metric("jaccard", "Jaccard"),
    "vote_accuracy": _metric("vote_accuracy", "accuracy of each video's vote"),
}
