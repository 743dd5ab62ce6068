"""Turns a probe's scores into probabilities and answers, as the validation patients suggest.

A yes/no label gets Platt's logistic curve and a threshold. Classes that exclude one another get one
temperature. Both maps rise strictly, so they change no rank and no answer.

Scores are [N, C] as they are stored, which is `TargetKind.final_scores` of what a probe returns.
"""

from typing import Literal

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from endostride.config.base import Record
from endostride.config.schema import OperatingPoint
from endostride.metrics import Predictions
from endostride.metrics.thresholds import threshold_at

_LEAST_SLOPE = 1e-3
_MOST_SLOPE = 1e3
"""Both are logits for each standard deviation of the scores on val. A probe that is no better than
chance there gets the least, and so nearly the same probability for every sample."""
_SURE_LOGIT = 15
"""Beyond this a logit grows only as a logarithm, or different scores would all round to 1."""
_LEAST_PROBABILITY = 1e-6
"""Added before the logarithm, since a vote of neighbours gives some classes exactly 0."""


class Calibration(Record):
    """The map from one fitted probe's scores to probabilities, with its thresholds.

    `model_dump(mode="json")` stores it, and `model_validate` reads it again.
    """

    method: Literal["platt", "temperature"]
    classes: tuple[str, ...]
    """The names of the C columns: no and yes, the labels, or the classes."""
    is_fitted: tuple[bool, ...]
    """For each yes/no label, or once for a temperature: whether val had two classes. If not, the
    scores count as they are, and the threshold is a probability of 0.5."""
    thresholds: tuple[float, ...] = ()
    """For each yes/no label, the lowest score at which the answer is yes."""
    slopes: tuple[float, ...] = ()
    intercepts: tuple[float, ...] = ()
    """For each yes/no label, the logit of yes is slope * score + intercept."""
    temperature: float = 1
    takes_probabilities: bool = False
    """For a temperature: whether the scores are probabilities, and not logits."""

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Returns the probability [N, C] of each of `classes`, as float64."""
        scores = scores.astype(np.float64)
        if self.method == "temperature":
            return softmax(_logits(scores, self.takes_probabilities) / self.temperature, axis=1)
        of_yes = self._probability_of_yes(self._scores_of_yes(scores))
        if len(self.classes) == len(self.thresholds):
            return of_yes
        return np.hstack([1 - of_yes, of_yes])

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """Returns 1 where a yes/no label reaches its threshold, and else 0: [N, labels]."""
        return (self._scores_of_yes(scores) >= np.array(self.thresholds)).astype(np.int64)

    @property
    def probability_thresholds(self) -> tuple[float, ...]:
        """Returns `thresholds` on the scale of the probabilities."""
        return tuple(self._probability_of_yes(np.array(self.thresholds)).tolist())

    def _scores_of_yes(self, scores: np.ndarray) -> np.ndarray:
        """Returns [N, labels]: every column for several labels, and else the one for yes."""
        return scores[:, -len(self.thresholds) :]

    def _probability_of_yes(self, scores_of_yes: np.ndarray) -> np.ndarray:
        logits = np.array(self.slopes) * scores_of_yes + np.array(self.intercepts)
        bounded = logits.clip(-_SURE_LOGIT, _SURE_LOGIT)
        return expit(bounded + np.sign(logits) * np.log1p(np.abs(logits - bounded)))


def calibrate(val: Predictions, point: OperatingPoint) -> Calibration:
    """Fits the calibration, and any thresholds, to predictions that hold no test patient."""
    if not val.target_kind.has_thresholds:
        return _with_temperature(val)
    targets = val.target if val.target.ndim > 1 else val.target[:, None]
    scores = val.scores[:, -targets.shape[1] :]
    is_fitted = []
    thresholds = []
    slopes = []
    intercepts = []
    for target, score in zip(targets.T.astype(float), scores.T, strict=True):
        known = ~np.isnan(target) & np.isfinite(score)
        threshold = threshold_at(point, target[known], score[known])
        is_fitted.append(not np.isnan(threshold))
        # Every probe gives a score of 0 where it finds yes and no equally likely.
        thresholds.append(threshold if is_fitted[-1] else 0.0)
        slope, intercept = _platt(target[known], score[known]) if is_fitted[-1] else (1.0, 0.0)
        slopes.append(slope)
        intercepts.append(intercept)
    return Calibration(
        method="platt",
        classes=val.classes,
        is_fitted=tuple(is_fitted),
        thresholds=tuple(thresholds),
        slopes=tuple(slopes),
        intercepts=tuple(intercepts),
    )


def _platt(target: np.ndarray, score: np.ndarray) -> tuple[float, float]:
    """Returns the slope and the intercept of a logistic regression of `target` on `score` [N].

    As in Platt's paper, each class counts as if it had one more sample of each answer. That keeps
    the slope finite where the classes lie apart. Unlike scikit-learn's, this slope stays positive.
    """
    from scipy.optimize import minimize

    positives = target.sum()
    negatives = len(target) - positives
    softened = np.where(target == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = score.mean()
    spread = score.std() if np.ptp(score) else 1.0
    standardised = (score - centre) / spread

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = parameters[0] * standardised + parameters[1]
        errors = expit(logits) - softened
        loss = (np.logaddexp(0, logits) - softened * logits).mean()
        return loss, np.array([errors @ standardised, errors.sum()]) / len(errors)

    slope, intercept = minimize(
        loss_and_gradient,
        [_LEAST_SLOPE, logit(softened.mean())],
        jac=True,
        bounds=[(_LEAST_SLOPE, _MOST_SLOPE), (None, None)],
        tol=1e-10,
    ).x
    return float(slope / spread), float(intercept - slope * centre / spread)


def _logits(scores: np.ndarray, are_probabilities: bool) -> np.ndarray:
    return np.log(scores.clip(min=0) + _LEAST_PROBABILITY) if are_probabilities else scores


def _with_temperature(val: Predictions) -> Calibration:
    """Returns the calibration whose temperature gives val the lowest cross-entropy."""
    val = val.where(np.isfinite(val.scores).all(axis=1))
    sums = val.scores.sum(axis=1)
    are_probabilities = bool((val.scores >= 0).all() and np.allclose(sums, 1, atol=1e-3))
    is_fitted = len(np.unique(val.target)) > 1
    temperature = 1.0
    if is_fitted:
        temperature = _temperature(val.target, _logits(val.scores, are_probabilities))
    return Calibration(
        method="temperature",
        classes=val.classes,
        is_fitted=(is_fitted,),
        temperature=temperature,
        takes_probabilities=are_probabilities,
    )


def _temperature(target: np.ndarray, logits: np.ndarray) -> float:
    """Returns the number to divide `logits` [N, C] by. `target` [N] holds the true columns.

    Each class counts as if it had one more sample, which keeps a faultless val from giving 0.
    """
    from scipy.optimize import minimize_scalar

    samples, classes = logits.shape
    softened = (samples * np.eye(classes)[target] + 1) / (samples + classes)
    spread = logits.std(axis=1).mean() or 1.0

    def loss(log_slope: float) -> float:
        return -(softened * log_softmax(logits * np.exp(log_slope) / spread, axis=1)).sum()

    best = minimize_scalar(loss, bounds=np.log([_LEAST_SLOPE, _MOST_SLOPE]), method="bounded")
    return float(spread / np.exp(best.x))
