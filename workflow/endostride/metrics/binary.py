"""Scores of a yes-or-no prediction."""

from typing import Any

import numpy as np

from endostride.metrics import (
    Metric,
    Predictions,
    Value,
    all_patients,
    ranking,
    reference_metric,
    undefined,
)

RANKING = ("auroc", "average_precision")
REFERENCES = ("prevalence", "f1_always_positive", "accuracy_majority")
"""What class balance alone gives."""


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


def _patients_with(predictions: Predictions, label: int) -> int:
    return len(set(predictions.patient[predictions.target == label]))


def _of_the_rarer_class(predictions: Predictions) -> int:
    return min(_patients_with(predictions, 0), _patients_with(predictions, 1))


def _metric(name: str, title: str, **facts: Any) -> dict[str, Metric]:
    def compute(p: Predictions) -> Value:
        return binary_metric(name, p.target, p.scores[:, -1], p.predicted)

    if name in REFERENCES:
        return {name: reference_metric(compute, title, ("binary",), name != "prevalence")}
    usual: dict[str, Any] = {
        "has_interval": "reference" in facts,
        "rests_on": _of_the_rarer_class,
        "usual": True,
    }
    return {name: Metric(compute, title, ("binary",), name not in RANKING, (0, 1), **usual | facts)}


METRICS = {
    **_metric("f1", "F1", reference="f1_always_positive", rests_on=lambda p: _patients_with(p, 1)),
    **_metric("macro_f1", "macro F1"),
    **_metric("precision", "precision"),
    **_metric("recall", "recall"),
    **_metric("accuracy", "accuracy", reference="accuracy_majority", rests_on=all_patients),
    **_metric("balanced_accuracy", "balanced accuracy"),
    **_metric("auroc", "AUROC", reference=0.5, leaving_out=ranking.auroc_leaving_out),
    **_metric(
        "average_precision",
        "average precision",
        reference="prevalence",
        leaving_out=ranking.average_precision_leaving_out,
    ),
    "within_patient_auroc": Metric(
        ranking.within_patients,
        "AUROC within patients",
        ("binary",),
        needs_decisions=False,
        limits=(0, 1),
        reference=0.5,
        usual=True,
        rests_on=ranking.patients_with_both_classes,
        leaving_out=ranking.within_patients_leaving_out,
    ),
    **_metric("prevalence", "prevalence"),
    **_metric("f1_always_positive", "F1 of always saying yes"),
    **_metric("accuracy_majority", "share of the commoner class"),
}
