"""Scores of a yes-or-no prediction. An undefined score is NaN with a reason, never 0."""

import math
from typing import NamedTuple

import numpy as np

RANKING = ("auroc", "average_precision")
THRESHOLDED = ("f1", "macro_f1", "precision", "recall", "accuracy", "balanced_accuracy")
REFERENCES = ("prevalence", "f1_always_positive", "accuracy_majority")
"""What class balance alone gives."""


class Value(NamedTuple):
    value: float
    reason: str = ""


def undefined(reason: str) -> Value:
    return Value(math.nan, reason)


def binary_metric(
    name: str, target: np.ndarray, score: np.ndarray, predicted: np.ndarray | None = None
) -> Value:
    """`target` and `predicted` are 0 or 1, and a higher `score` means positive. All are [N]."""
    total, positives = len(target), int(target.sum())
    negatives = total - positives
    if not total:
        return undefined("there are no labelled clips")
    if name in REFERENCES:
        prevalence = positives / total
        f1, majority = 2 * prevalence / (1 + prevalence), max(prevalence, 1 - prevalence)
        return Value((prevalence, f1, majority)[REFERENCES.index(name)])
    if not positives and name != "accuracy":
        return undefined("no clip is positive")
    if not negatives and name in (*RANKING, "macro_f1", "balanced_accuracy"):
        return undefined("no clip is negative")
    if name in RANKING:
        # Imported here, as it takes seconds and several jobs need only the counts below.
        from sklearn.metrics import average_precision_score, roc_auc_score

        function = roc_auc_score if name == "auroc" else average_precision_score
        return Value(float(function(target, score)))
    assert predicted is not None
    alarms, hits = int(predicted.sum()), int((predicted * target).sum())
    rejections = negatives - (alarms - hits)
    if name == "precision":
        return Value(hits / alarms) if alarms else undefined("no clip is predicted positive")
    if name == "accuracy":
        return Value((hits + rejections) / total)
    recall, f1 = hits / positives, 2 * hits / (positives + alarms)
    if name == "macro_f1":
        return Value((f1 + 2 * rejections / (negatives + total - alarms)) / 2)
    if name == "balanced_accuracy":
        return Value((recall + rejections / negatives) / 2)
    return Value({"recall": recall, "f1": f1}[name])
