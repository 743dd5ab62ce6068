"""The metrics that count how far off a prediction is, for grades and for quantities."""

import math

import numpy as np

from endostride.formats.sheets import as_number
from endostride.metrics import Metric, Predictions, Value, reference_metric, undefined
from endostride.metrics.multiclass import confusions


def _levels(predictions: Predictions) -> np.ndarray:
    """Returns each class's distance [C] from the first: by their numbers, or in steps if words."""
    numbers = [number for number in map(as_number, predictions.classes) if number is not None]
    if len(numbers) < len(predictions.classes):
        return np.arange(len(predictions.classes))
    return np.array([float(number - numbers[0]) for number in numbers])


def _kappa_of(matrices: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Returns the kappa of each confusion matrix [G, C, C], or NaN if one class is always true.

    An error weighs the square of the distance between the two classes' `levels` [C].
    """
    weights = np.subtract.outer(levels, levels) ** 2
    true = matrices.sum(axis=2)
    predicted = matrices.sum(axis=1)
    observed = (matrices * weights).sum(axis=(1, 2)) * true.sum(axis=1)
    by_chance = (true @ weights * predicted).sum(axis=1)
    varies = np.count_nonzero(true, axis=1) > 1
    return 1 - np.divide(observed, by_chance, out=np.full(len(true), np.nan), where=varies)


def _kappa(predictions: Predictions) -> float | Value:
    if np.ptp(predictions.target) == 0:
        return undefined("all clips are of one class")
    one_group = np.zeros(len(predictions), int)
    matrix = confusions(
        predictions.target, predictions.decided, one_group, len(predictions.classes)
    )
    return _kappa_of(matrix, _levels(predictions)).item()


def _kappa_leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    matrices = confusions(
        predictions.target, predictions.decided, block, len(predictions.classes), blocks
    )
    return _kappa_of(matrices.sum(axis=0) - matrices, _levels(predictions))


def _mae(predictions: Predictions) -> float:
    levels = _levels(predictions)
    return np.abs(levels[predictions.target] - levels[predictions.decided]).mean()


def _mae_of_the_median(predictions: Predictions) -> float:
    true = _levels(predictions)[predictions.target]
    return np.abs(true - np.median(true)).mean()


def _r2(predictions: Predictions) -> float | Value:
    from sklearn.metrics import r2_score

    if np.ptp(predictions.target) == 0:
        return undefined("nothing varies")
    return r2_score(predictions.target, predictions.scores[:, 0])


METRICS = {
    "kappa": Metric(
        _kappa,
        "quadratic kappa",
        limits=(-1, 1),
        reference=0,
        usual=True,
        leaving_out=_kappa_leaving_out,
        skewed=True,
    ),
    "mae": Metric(
        _mae,
        "mean absolute error",
        limits=(0, math.inf),
        higher_is_better=False,
        reference="mae_median",
        usual=True,
    ),
    "mae_median": reference_metric(_mae_of_the_median, "error of the median class"),
}
OF_QUANTITIES = {
    "r2": Metric(_r2, "R²", needs_decisions=False, reference=0, has_interval=False, usual=True),
}
