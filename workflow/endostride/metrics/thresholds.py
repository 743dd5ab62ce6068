"""Chooses a threshold: the score from which on a probe answers yes.

The operating point says what the threshold aims at: a sensitivity, a specificity, or the best F1.
Every function takes the `target` [N] of 1 and 0, and the `score` [N].
"""

import numpy as np

from endostride.config.schema import OperatingPoint


def aim_of(point: OperatingPoint) -> tuple[str, float] | None:
    """Returns the metric that the threshold must reach and its value, or None for the best F1."""
    if point.sensitivity:
        return "sensitivity", point.sensitivity
    if point.specificity:
        return "specificity", point.specificity
    return None


def threshold_at(point: OperatingPoint, target: np.ndarray, score: np.ndarray) -> float:
    """Returns the threshold that meets the operating point, or NaN if a class is missing.

    Of those that reach a sensitivity, it takes the best specificity, and then the best sensitivity
    that this allows. For a specificity it is the other way round.
    """
    if len(np.unique(target)) < 2:
        return np.nan
    levels, level_of = np.unique(score, return_inverse=True)
    # Both count the samples at or above each level. One more level lies above all scores.
    hits = np.append(np.bincount(level_of, target)[::-1].cumsum()[::-1], 0)
    alarms = np.append(np.bincount(level_of)[::-1].cumsum()[::-1], 0)
    positives = hits[0]
    negatives = alarms[0] - positives
    sensitivity = hits / positives
    specificity = (negatives - (alarms - hits)) / negatives

    if point.sensitivity:
        best = _best_level(sensitivity >= point.sensitivity, specificity, sensitivity)
    elif point.specificity:
        best = _best_level(specificity >= point.specificity, sensitivity, specificity)
    else:
        half_f1 = hits / (alarms + positives)
        best = int(np.argmax(half_f1))
    return _just_below(levels, best)


def _best_level(allowed: np.ndarray, merit: np.ndarray, on_a_tie: np.ndarray) -> int:
    """Returns the position of the allowed level that has the highest merit."""
    return int(np.lexsort((on_a_tie, merit, allowed))[-1])


def _just_below(levels: np.ndarray, position: int) -> float:
    """Returns the score halfway between one of the sorted `levels` and the next lower one.

    At the lowest positive's own score, a probe that parts the classes perfectly would miss every
    new positive that is slightly weaker. The position after the last gives a score above them all.
    """
    if position == len(levels):
        usual_gap = np.ptp(levels) / len(levels) or 1
        return float(max(levels[-1] + usual_gap / 2, np.nextafter(levels[-1], np.inf)))
    below = levels[max(position - 1, 0)]
    halfway = (levels[position] + below) / 2
    return float(halfway if halfway > below else levels[position])
