"""Means over yes/no labels. A label counts if it is both present and absent among the samples."""

from collections.abc import Callable

import numpy as np

from endostride.metrics import Metric, Predictions, Value, reference_metric, undefined
from endostride.metrics.binary import binary_metric


def by_label(name: str, p: Predictions) -> dict[str, Value]:
    """The binary metric `name` of each label, over the samples in which that label is known."""
    values = {}
    for column, label in enumerate(p.classes):
        known = ~np.isnan(p.target[:, column])
        target, score = p.target[known, column].astype(int), p.scores[known, column]
        said = None if p.predicted is None else p.predicted[known, column]
        values[label] = (
            binary_metric(name, target, score, said)
            if len(np.unique(target)) == 2
            else undefined(f"{label} is always or never present")
        )
    return values


def _mean_of(name: str) -> Callable[[Predictions], float | Value]:
    def compute(p: Predictions) -> float | Value:
        values = [value for value, reason in by_label(name, p).values() if not reason]
        return (
            float(np.mean(values)) if values else undefined("no label is both present and absent")
        )

    return compute


def _metric(name: str, title: str, reference: str | float) -> Metric:
    return Metric(
        _mean_of(name), title, _KINDS, name == "f1", (0, 1), reference=reference, usual=True
    )


_KINDS = ("multilabel",)
METRICS = {
    "mean_average_precision": _metric("average_precision", "mean AP", "mean_prevalence"),
    "mean_auroc": _metric("auroc", "mean AUROC", 0.5),
    "macro_f1": _metric("f1", "macro F1", "macro_f1_always_positive"),
    "mean_prevalence": reference_metric(_mean_of("prevalence"), "mean prevalence", _KINDS, False),
    "macro_f1_always_positive": reference_metric(
        _mean_of("f1_always_positive"), "macro F1 of always saying yes", _KINDS
    ),
}
