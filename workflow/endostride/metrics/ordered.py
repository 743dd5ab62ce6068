"""Scores that count how far off a prediction is."""

import math

import numpy as np

from endostride.formats.sheets import as_number
from endostride.metrics import Metric, Predictions, Value, reference_metric, undefined
from endostride.metrics.multiclass import confusions


def _levels(p: Predictions) -> np.ndarray:
    """Returns each class's distance [C] from the first: by their numbers, or in steps if words."""
    numbers = [number for name in p.classes if (number := as_number(name)) is not None]
    if len(numbers) < len(p.classes):
        return np.arange(len(p.classes))
    return np.array([float(number - numbers[0]) for number in numbers])


def _kappa_of(matrices: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Returns the kappa of each confusion matrix [G, C, C], or NaN if one class is always true.

    An error weighs the square of the distance between the two classes' `levels` [C].
    """
    weights = np.subtract.outer(levels, levels) ** 2
    true = matrices.sum(axis=2)
    said = matrices.sum(axis=1)
    observed = (matrices * weights).sum(axis=(1, 2)) * true.sum(axis=1)
    by_chance = (true @ weights * said).sum(axis=1)
    varies = np.count_nonzero(true, axis=1) > 1
    return 1 - np.divide(observed, by_chance, out=np.full(len(true), np.nan), where=varies)


def _kappa(p: Predictions) -> float | Value:
    if np.ptp(p.target) == 0:
        return undefined("all clips are of one class")
    matrix = confusions(p.target, p.decided, np.zeros(len(p), int), len(p.classes))
    return _kappa_of(matrix, _levels(p)).item()


def _kappa_leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    matrices = confusions(p.target, p.decided, block, len(p.classes), blocks)
    return _kappa_of(matrices.sum(axis=0) - matrices, _levels(p))


def _mae(p: Predictions) -> float:
    return np.abs(_levels(p)[p.target] - _levels(p)[p.decided]).mean()


def _mae_of_the_median(p: Predictions) -> float:
    true = _levels(p)[p.target]
    return np.abs(true - np.median(true)).mean()


def _r2(p: Predictions) -> float | Value:
    from sklearn.metrics import r2_score

    return r2_score(p.target, p.scores[:, 0]) if np.ptp(p.target) else undefined("nothing varies")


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
