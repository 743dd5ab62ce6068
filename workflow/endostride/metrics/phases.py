"""Multi-class scores, from a confusion matrix for each video. No boundary is relaxed."""

from collections.abc import Sequence

import numpy as np


def confusions(
    target: np.ndarray, predicted: np.ndarray, video: np.ndarray, classes: int
) -> np.ndarray:
    """[videos, true class, predicted class], from class and video numbers [N]."""
    cells = (video * classes + target) * classes + predicted
    return np.bincount(cells, minlength=(video.max() + 1) * classes**2).reshape(
        -1, classes, classes
    )


def _macro(matrices: np.ndarray, jaccard: bool = False, truth_only: bool = False) -> np.ndarray:
    """Each matrix's mean over the classes that are true or predicted in it (or only true)."""
    hits, true, said = matrices.diagonal(axis1=-2, axis2=-1), matrices.sum(-1), matrices.sum(-2)
    either = true + said
    per_class = hits / np.maximum(either - hits, 1) if jaccard else 2 * hits / np.maximum(either, 1)
    return per_class.mean(axis=-1, where=(true if truth_only else either) > 0)


def phase_metrics(matrices: np.ndarray, names: Sequence[str] | None = None) -> dict[str, float]:
    """From `confusions`. NaN if there are no frames."""
    matrices = matrices[matrices.any(axis=(1, 2))]
    if not len(matrices):
        return dict.fromkeys(names or METRICS, np.nan)
    pooled, frames = matrices.sum(axis=0), matrices.sum(axis=(1, 2))
    constant = np.zeros_like(pooled)
    constant[:, pooled.sum(axis=1).argmax()] = pooled.sum(axis=1)
    values = {
        "f_f1": _macro(pooled),
        "v_f1": _macro(matrices).mean(),
        "v_f1_present": _macro(matrices, truth_only=True).mean(),
        "accuracy": pooled.trace() / frames.sum(),
        "accuracy_per_video": (matrices.trace(axis1=1, axis2=2) / frames).mean(),
        "jaccard": _macro(pooled, jaccard=True),
        "vote_accuracy": (matrices.sum(axis=1).argmax(1) == matrices.sum(axis=2).argmax(1)).mean(),
        "f_f1_majority": _macro(constant),
        "accuracy_majority": constant.trace() / frames.sum(),
    }
    return {name: float(values[name]) for name in names or METRICS}


SCORES = ("f_f1", "v_f1", "v_f1_present", "accuracy", "accuracy_per_video", "jaccard")
REFERENCES = ("f_f1_majority", "accuracy_majority")
"""What always answering the commonest class gives."""
METRICS = (*SCORES, *REFERENCES)
