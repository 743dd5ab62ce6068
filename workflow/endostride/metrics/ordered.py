"""Scores that count how far off a prediction is."""

import math

import numpy as np

from endostride.formats.sheets import as_number
from endostride.metrics import Metric, Predictions, Value, reference_metric, undefined


def _kappa(p: Predictions) -> float | Value:
    from sklearn.metrics import cohen_kappa_score

    if np.ptp(p.target) == 0:
        return undefined("all clips are of one class")
    labels = range(len(p.classes))
    return cohen_kappa_score(p.target, p.decided, labels=labels, weights="quadratic")


def _levels(p: Predictions) -> np.ndarray:
    """The classes' own numbers; or, if they are words, their positions."""
    numbers = list(map(as_number, p.classes))
    return np.arange(len(numbers)) if None in numbers else np.array(numbers)


def _mae(p: Predictions) -> float:
    return np.abs(_levels(p)[p.target] - _levels(p)[p.decided]).mean()


def _mae_of_the_median(p: Predictions) -> float:
    true = _levels(p)[p.target]
    return np.abs(true - np.median(true)).mean()


def _r2(p: Predictions) -> float | Value:
    from sklearn.metrics import r2_score

    return r2_score(p.target, p.scores[:, 0]) if np.ptp(p.target) else undefined("nothing varies")


_ORDINAL = ("ordinal",)
METRICS = {
    "kappa": Metric(_kappa, "quadratic kappa", _ORDINAL, limits=(-1, 1), reference=0, usual=True),
    "mae": Metric(
        _mae,
        "mean absolute error",
        _ORDINAL,
        limits=(0, math.inf),
        higher_is_better=False,
        reference="mae_median",
        usual=True,
    ),
    "mae_median": reference_metric(_mae_of_the_median, "error of the median class", _ORDINAL),
    "r2": Metric(_r2, "R²", ("continuous",), False, reference=0, has_interval=False, usual=True),
}
