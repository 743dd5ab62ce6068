"""The metrics of a number, such as a size. Samples are weighted so that lesions count alike."""

import math

import numpy as np

from endostride.metrics import Metric, Predictions, Value, reference_metric, undefined


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Returns the value with half of the weight on either side, or NaN if there are no values."""
    if not len(values):
        return math.nan
    order = np.argsort(values)
    share = np.cumsum(weights[order]) / weights.sum()
    # Where the halves meet exactly, it lies midway between two values.
    middle = np.searchsorted(share, [0.5 - 1e-9, 0.5 + 1e-9])
    return float(values[order][middle].mean())


def _weights(predictions: Predictions) -> np.ndarray:
    return predictions.details["weight"][:, 0]


def _mae(predictions: Predictions) -> float:
    errors = np.abs(predictions.scores[:, 0] - predictions.target)
    return float(np.average(errors, weights=_weights(predictions)))


def _r2(predictions: Predictions) -> float | Value:
    if np.ptp(predictions.target) == 0:
        return undefined("nothing varies")
    weights = _weights(predictions)
    error = weights @ (predictions.scores[:, 0] - predictions.target) ** 2
    spread = weights @ (predictions.target - np.average(predictions.target, weights=weights)) ** 2
    return 1 - error / spread


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns for each value the weight of all lower ones, and half of that of the equal ones."""
    _, level = np.unique(values, return_inverse=True)
    at_level = np.bincount(level, weights)
    return (np.cumsum(at_level) - at_level / 2)[level]


def _spearman(predictions: Predictions) -> float | Value:
    weights = _weights(predictions)
    sides = (predictions.target, predictions.scores[:, 0])
    if any(np.ptp(side) == 0 for side in sides):
        return undefined("nothing varies")
    covariance = np.cov([_ranks(side, weights) for side in sides], aweights=weights, ddof=0)
    return covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])


METRICS = {
    "mae": Metric(
        _mae,
        "mean absolute error",
        limits=(0, math.inf),
        higher_is_better=False,
        reference="mae_median",
        usual=True,
        explanation="The mean absolute error is in the label's own unit. Each lesion counts alike.",
    ),
    "r2": Metric(_r2, "R²", limits=(-math.inf, 1), reference=0, usual=True, skewed=True),
    "spearman": Metric(
        _spearman, "Spearman's correlation", limits=(-1, 1), reference=0, usual=True
    ),
    "mae_median": reference_metric(
        lambda predictions: _mae(predictions.constant()), "error of the training median"
    ),
}
