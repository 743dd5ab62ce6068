"""The metrics of a yes/no prediction.

Most are a formula of the confusion matrix. A block is a group of patients that the jackknife leaves
out together, and G is the number of blocks.
"""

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
    def of_blocks(cls, predictions: Predictions, block: np.ndarray, blocks: int) -> Self:
        """Counts the samples of each block [G]. A probe that only ranks counts as saying no."""
        answers = predictions.predicted
        if answers is None:
            answers = np.zeros(len(predictions))
        cell = (4 * block + 2 * predictions.target + answers).astype(int)
        table = np.bincount(cell, minlength=4 * blocks).reshape(blocks, 4)
        rejections, false_alarms, misses, hits = table.T
        return cls(hits, misses, false_alarms, rejections)

    @property
    def positives(self) -> np.ndarray:
        """Returns how many samples have the label."""
        return self.hits + self.misses

    @property
    def negatives(self) -> np.ndarray:
        """Returns how many samples do not have the label."""
        return self.false_alarms + self.rejections

    @property
    def errors(self) -> np.ndarray:
        """Returns how many answers are wrong."""
        return self.misses + self.false_alarms

    @property
    def total(self) -> np.ndarray:
        """Returns how many samples there are."""
        return self.positives + self.negatives

    @property
    def swapped(self) -> "Counts":
        """Returns the counts with yes and no exchanged."""
        return Counts(self.rejections, self.false_alarms, self.misses, self.hits)


# Each of these is NaN where it is undefined.


def _f1(counts: Counts) -> np.ndarray:
    f1 = 2 * counts.hits / (2 * counts.hits + counts.errors)
    return np.where(counts.positives > 0, f1, np.nan)


def _macro_f1(counts: Counts) -> np.ndarray:
    return (_f1(counts) + _f1(counts.swapped)) / 2


def precision(counts: Counts) -> np.ndarray:
    """Returns the share of the answers yes that are right."""
    return np.where(counts.positives > 0, counts.hits / (counts.hits + counts.false_alarms), np.nan)


def recall(counts: Counts) -> np.ndarray:
    """Returns the share of the positives that get the answer yes."""
    return counts.hits / counts.positives


def specificity(counts: Counts) -> np.ndarray:
    """Returns the share of the negatives that get the answer no."""
    return counts.rejections / counts.negatives


def _accuracy(counts: Counts) -> np.ndarray:
    return (counts.hits + counts.rejections) / counts.total


def _balanced_accuracy(counts: Counts) -> np.ndarray:
    return (recall(counts) + specificity(counts)) / 2


def _prevalence(counts: Counts) -> np.ndarray:
    return counts.positives / counts.total


def _f1_always_positive(counts: Counts) -> np.ndarray:
    return 2 * counts.positives / (counts.positives + counts.total)


def _accuracy_majority(counts: Counts) -> np.ndarray:
    return np.maximum(counts.positives, counts.negatives) / counts.total


def _with_positives(predictions: Predictions) -> int:
    """Returns how many patients have a positive sample."""
    return len(set(predictions.patient[predictions.target == 1]))


def _with_the_rarer_class(predictions: Predictions) -> int:
    """Returns how many patients have the class that fewer patients have."""
    with_negatives = len(set(predictions.patient[predictions.target == 0]))
    return min(with_negatives, _with_positives(predictions))


def counted(
    formula: Callable[[Counts], np.ndarray],
    title: str,
    reference: str | None = None,
    rests_on: Callable[[Predictions], int] = _with_the_rarer_class,
    otherwise: str = "no clip is negative",
) -> Metric:
    """Makes the metric of a confusion matrix. It gets an interval if it has a `reference`.

    `otherwise` is the reason if it is undefined although some sample is positive.
    """

    def compute(predictions: Predictions) -> Value:
        counts = Counts.of_blocks(predictions, np.zeros(len(predictions), int), 1)
        with np.errstate(invalid="ignore"):
            value = formula(counts).item()
        if math.isnan(value):
            return undefined(otherwise if predictions.target.any() else "no clip is positive")
        return Value(value)

    def leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        others = [count.sum() - count for count in Counts.of_blocks(predictions, block, blocks)]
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


def counted_reference(
    formula: Callable[[Counts], np.ndarray], title: str, needs_decisions: bool = True
) -> Metric:
    """Makes a reference: what the balance of the classes alone gives."""
    metric = counted(formula, title, rests_on=all_patients)
    return replace(metric, is_reference=True, needs_decisions=needs_decisions)


def _ranked(
    formula: Callable[[np.ndarray, np.ndarray], float],
    leaving_out: Callable[[Predictions, np.ndarray, int], np.ndarray],
    title: str,
    reference: str | float,
) -> Metric:
    """Makes the metric of a `formula` of the targets and the scores."""

    def compute(predictions: Predictions) -> Value:
        if not predictions.target.any():
            return undefined("no clip is positive")
        if predictions.target.all():
            return undefined("no clip is negative")
        return Value(formula(predictions.target, ranking.finite_scores(predictions)))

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
    "f1": counted(_f1, "F1", "f1_always_positive", _with_positives),
    "macro_f1": counted(_macro_f1, "macro F1"),
    "precision": counted(precision, "precision", otherwise="no clip is predicted positive"),
    "recall": counted(recall, "recall"),
    "accuracy": counted(_accuracy, "accuracy", "accuracy_majority", all_patients),
    "balanced_accuracy": counted(_balanced_accuracy, "balanced accuracy"),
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
    "prevalence": counted_reference(_prevalence, "prevalence", needs_decisions=False),
    "f1_always_positive": counted_reference(_f1_always_positive, "F1 of always saying yes"),
    "accuracy_majority": counted_reference(_accuracy_majority, "share of the commoner class"),
}


def binary_metric(
    name: str, target: np.ndarray, score: np.ndarray, predicted: np.ndarray | None = None
) -> Value:
    """Computes one of METRICS from arrays [N], as if all samples were of one patient.

    `target` and `predicted` are 0 or 1, and a higher `score` means positive.
    """
    all_the_same = np.zeros(len(target), int)
    predictions = Predictions(
        kind="binary",
        classes=("0", "1"),
        target=target,
        scores=score[:, None],
        predicted=predicted,
        video=all_the_same,
        patient=all_the_same,
    )
    return METRICS[name](predictions)
