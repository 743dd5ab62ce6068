"""Scores of a yes-or-no prediction."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from endostride.metrics import Metric, Predictions, Value, all_patients, ranking, undefined


class Counts(NamedTuple):
    """A confusion matrix. Each field is one number, or an array of as many as there are sets."""

    hits: np.ndarray
    misses: np.ndarray
    false_alarms: np.ndarray
    rejections: np.ndarray

    @classmethod
    def of_blocks(cls, p: Predictions, block: np.ndarray, blocks: int) -> Self:
        """Counts the samples of each block [G]. A probe that only ranks counts as saying no."""
        said = np.zeros(len(p)) if p.predicted is None else p.predicted
        cell = (4 * block + 2 * p.target + said).astype(int)
        table = np.bincount(cell, minlength=4 * blocks).reshape(blocks, 4)
        rejections, false_alarms, misses, hits = table.T
        return cls(hits, misses, false_alarms, rejections)

    @property
    def positives(self) -> np.ndarray:
        return self.hits + self.misses

    @property
    def negatives(self) -> np.ndarray:
        return self.false_alarms + self.rejections

    @property
    def errors(self) -> np.ndarray:
        return self.misses + self.false_alarms

    @property
    def total(self) -> np.ndarray:
        return self.positives + self.negatives


# Each of these is NaN where it is undefined.


def _f1(c: Counts) -> np.ndarray:
    return np.where(c.positives > 0, 2 * c.hits / (2 * c.hits + c.errors), np.nan)


def _macro_f1(c: Counts) -> np.ndarray:
    swapped = Counts(c.rejections, c.false_alarms, c.misses, c.hits)
    return (_f1(c) + _f1(swapped)) / 2


def _precision(c: Counts) -> np.ndarray:
    return np.where(c.positives > 0, c.hits / (c.hits + c.false_alarms), np.nan)


def _recall(c: Counts) -> np.ndarray:
    return c.hits / c.positives


def _accuracy(c: Counts) -> np.ndarray:
    return (c.hits + c.rejections) / c.total


def _balanced_accuracy(c: Counts) -> np.ndarray:
    return (_recall(c) + c.rejections / c.negatives) / 2


def _prevalence(c: Counts) -> np.ndarray:
    return c.positives / c.total


def _f1_always_positive(c: Counts) -> np.ndarray:
    return 2 * c.positives / (c.positives + c.total)


def _accuracy_majority(c: Counts) -> np.ndarray:
    return np.maximum(c.positives, c.negatives) / c.total


def _with_positives(p: Predictions) -> int:
    return len(set(p.patient[p.target == 1]))


def _with_the_rarer_class(p: Predictions) -> int:
    return min(len(set(p.patient[p.target == 0])), _with_positives(p))


def _counted(
    formula: Callable[[Counts], np.ndarray],
    title: str,
    reference: str | None = None,
    rests_on: Callable[[Predictions], int] = _with_the_rarer_class,
    otherwise: str = "no clip is negative",
) -> Metric:
    """Makes the metric of a confusion matrix. It gets an interval if it has a `reference`.

    `otherwise` is the reason if it is undefined although some sample is positive.
    """

    def compute(p: Predictions) -> Value:
        counts = Counts.of_blocks(p, np.zeros(len(p), int), 1)
        with np.errstate(invalid="ignore"):
            value = formula(counts).item()
        if math.isnan(value):
            return undefined(otherwise if p.target.any() else "no clip is positive")
        return Value(value)

    def leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        others = [count.sum() - count for count in Counts.of_blocks(p, block, blocks)]
        with np.errstate(invalid="ignore"):
            return formula(Counts(*others))

    return Metric(
        compute,
        title,
        limits=(0, 1),
        reference=reference,
        has_interval=reference is not None,
        usual=True,
        rests_on=rests_on,
        leaving_out=leaving_out,
    )


def _of_the_labels(
    formula: Callable[[Counts], np.ndarray], title: str, needs_decisions: bool = True
) -> Metric:
    """Makes a reference: what the balance of the classes alone gives."""
    metric = _counted(formula, title, rests_on=all_patients)
    return replace(metric, is_reference=True, needs_decisions=needs_decisions)


def _ranked(
    formula: Callable[[np.ndarray, np.ndarray], float],
    leaving_out: Callable[[Predictions, np.ndarray, int], np.ndarray],
    title: str,
    reference: str | float,
) -> Metric:
    """Makes the metric of a `formula` of the targets and the scores."""

    def compute(p: Predictions) -> Value:
        if not p.target.any():
            return undefined("no clip is positive")
        if p.target.all():
            return undefined("no clip is negative")
        return Value(formula(p.target, ranking.finite_scores(p)))

    return Metric(
        compute,
        title,
        needs_decisions=False,
        limits=(0, 1),
        reference=reference,
        usual=True,
        rests_on=_with_the_rarer_class,
        leaving_out=leaving_out,
        ranks=True,
    )


METRICS = {
    "f1": _counted(_f1, "F1", "f1_always_positive", _with_positives),
    "macro_f1": _counted(_macro_f1, "macro F1"),
    "precision": _counted(_precision, "precision", otherwise="no clip is predicted positive"),
    "recall": _counted(_recall, "recall"),
    "accuracy": _counted(_accuracy, "accuracy", "accuracy_majority", all_patients),
    "balanced_accuracy": _counted(_balanced_accuracy, "balanced accuracy"),
    "auroc": replace(
        _ranked(ranking.auroc, ranking.auroc_leaving_out, "AUROC", 0.5),
        explanation="AUROC is the chance that a sample with the label scores higher than one "
        "without: 0.5 is guessing, and 1 is perfect.",
    ),
    "average_precision": _ranked(
        ranking.average_precision,
        ranking.average_precision_leaving_out,
        "average precision",
        "prevalence",
    ),
    "within_patient_auroc": Metric(
        ranking.within_patients,
        "AUROC within patients",
        needs_decisions=False,
        limits=(0, 1),
        reference=0.5,
        usual=True,
        rests_on=ranking.patients_with_both_classes,
        leaving_out=ranking.within_patients_leaving_out,
    ),
    "prevalence": _of_the_labels(_prevalence, "prevalence", needs_decisions=False),
    "f1_always_positive": _of_the_labels(_f1_always_positive, "F1 of always saying yes"),
    "accuracy_majority": _of_the_labels(_accuracy_majority, "share of the commoner class"),
}


def binary_metric(
    name: str, target: np.ndarray, score: np.ndarray, predicted: np.ndarray | None = None
) -> Value:
    """Computes one of METRICS from arrays [N], as if all samples were of one patient.

    `target` and `predicted` are 0 or 1, and a higher `score` means positive.
    """
    nobody = np.zeros(len(target), int)
    scores = score[:, None]
    return METRICS[name](
        Predictions("binary", ("0", "1"), target, scores, predicted, nobody, nobody)
    )
