"""The metrics of a yes/no prediction that a clinical reviewer asks for.

Sensitivity, specificity and the predictive values are taken at the operating point: the threshold
that val chose. The Brier score is that of the probabilities after they were calibrated on val. A
block is a group of patients that the jackknife leaves out together.
"""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

import numpy as np

from endostride.metrics import Metric, Predictions, Value, undefined
from endostride.metrics.binary import METRICS as USUAL
from endostride.metrics.binary import (
    Counts,
    counted,
    counted_reference,
    precision,
    recall,
    specificity,
)

CALIBRATED = "calibrated"
"""The name in `Predictions.details` of the probabilities. They are NaN where val gave none."""
AT_THRESHOLD = "at_threshold"
"""The name of the answers at the operating point, where `predicted` follows a paper's rule.
Both have one column for each yes/no label."""
SHARES = ("sensitivity", "specificity", "ppv", "npv")
CONFUSION = ("true_positives", "false_negatives", "false_positives", "true_negatives")
_NOT_CALIBRATED = "train and val had too few of a class to calibrate the scores"


class Share(Metric):
    """A metric that is a share of some samples, so that it has an exact interval at 0 and at 1."""


def _at_threshold(predictions: Predictions) -> Predictions:
    if AT_THRESHOLD not in predictions.details:
        return predictions
    return replace(predictions, predicted=predictions.details[AT_THRESHOLD][:, -1])


def _at_half(predictions: Predictions) -> Predictions:
    """Answers yes above a score of 0, where the probe finds yes and no equally likely."""
    return replace(predictions, predicted=(predictions.scores[:, -1] > 0).astype(np.int64))


def _deciding(answer: Callable[[Predictions], Predictions], metric: Metric) -> Metric:
    """Returns the metric of the predictions that `answer` makes of the stored ones."""

    def leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        assert metric.leaving_out
        return metric.leaving_out(answer(predictions), block, blocks)

    return replace(
        metric,
        compute=lambda predictions: metric.compute(answer(predictions)),
        rests_on=lambda predictions: metric.rests_on(answer(predictions)),
        leaving_out=leaving_out,
    )


def _share(
    formula: Callable[[Counts], np.ndarray],
    title: str,
    among: Callable[[Predictions], np.ndarray],
    otherwise: str = "no clip is negative",
) -> Metric:
    """Makes a share of the samples that `among` selects [N]. `otherwise` is as in `counted`."""

    def patients(predictions: Predictions) -> int:
        return len(set(predictions.patient[among(predictions)]))

    metric = counted(formula, title, rests_on=patients, otherwise=otherwise)
    return _deciding(_at_threshold, replace(Share(**vars(metric)), has_interval=True))


def _count(field: str, title: str) -> Metric:
    """Makes one cell of the confusion matrix. It has no interval, and so needs no patients."""
    metric = counted(attrgetter(field), title, rests_on=lambda _: 0)
    return _deciding(_at_threshold, replace(metric, limits=(0, np.inf)))


def _squared_errors(predictions: Predictions) -> np.ndarray:
    """Returns each sample's squared error [N].

    While a probe is tuned there is no calibration yet, and its scores count as logits.
    """
    if CALIBRATED in predictions.details:
        probability = predictions.details[CALIBRATED][:, -1]
    else:
        probability = (1 + np.tanh(predictions.scores[:, -1] / 2)) / 2
    return (probability - predictions.target) ** 2


def _brier(predictions: Predictions) -> Value:
    errors = _squared_errors(predictions)
    return undefined(_NOT_CALIBRATED) if np.isnan(errors).any() else Value(float(errors.mean()))


def _brier_leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    sums = np.bincount(block, _squared_errors(predictions), blocks)
    samples = np.bincount(block, minlength=blocks)
    with np.errstate(invalid="ignore"):
        return (sums.sum() - sums) / (samples.sum() - samples)


def _brier_of_the_prevalence(counts: Counts) -> np.ndarray:
    return counts.positives * counts.negatives / counts.total**2


CLINICAL = {
    "sensitivity": _share(recall, "sensitivity", lambda given: given.target == 1),
    "specificity": _share(specificity, "specificity", lambda given: given.target == 0),
    "ppv": _share(
        precision,
        "positive predictive value",
        lambda given: np.asarray(given.predicted == np.ones(len(given))),
        "no clip is predicted positive",
    ),
    "npv": _share(
        lambda counts: precision(counts.swapped),
        "negative predictive value",
        lambda given: np.asarray(given.predicted == np.zeros(len(given))),
        "no clip is negative, or none is predicted so",
    ),
    "true_positives": _count("hits", "true positives"),
    "false_negatives": _count("misses", "false negatives"),
    "false_positives": _count("false_alarms", "false positives"),
    "true_negatives": _count("rejections", "true negatives"),
    "brier": Metric(
        _brier,
        "Brier score",
        limits=(0, 1),
        higher_is_better=False,
        reference="brier_prevalence",
        usual=True,
        leaving_out=_brier_leaving_out,
        explanation="The Brier score is the mean squared error of the probabilities: 0 is perfect.",
    ),
    "brier_prevalence": counted_reference(
        _brier_of_the_prevalence, "Brier score of the prevalence"
    ),
}

AT_HALF = {
    f"{name}_at_half": replace(_deciding(_at_half, USUAL[name]), usual=False)
    for name in ("f1", "accuracy")
}
"""What a paper's own table shows, once `predicted` follows an operating point of the user's."""
