"""Puts the scores of different folds' probes on one scale, so that they can be ranked together."""

import numpy as np


def balanced_ranks(target: np.ndarray, score: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Replaces each score s by (F0(s) + F1(s)) / 2, which lies between 0 and 1.

    F0 and F1 are the shares of the negatives and of the positives of its own fold that score below
    s, where a tie counts half. As both classes weigh alike, a fold's prevalence does not move its
    ranks, and a perfect probe stays perfect. A fold that lacks a class takes that class's scores
    from the other folds.

    All arguments are [N]. `target` is 1, 0, or NaN where unknown. If a class is in no fold, or a
    score is not finite, no ranking metric is defined, and the scores are returned as they are.
    """
    negative = target == 0
    positive = target == 1
    if not (negative.any() and positive.any() and np.isfinite(score).all()):
        return score
    ranks = np.empty(len(score))
    for number in np.unique(fold):
        inside = fold == number
        negatives = _scores_of_class(score, negative, inside)
        positives = _scores_of_class(score, positive, inside)
        # One division of whole numbers, so that equal ranks of two folds tie exactly.
        below = _twice_below(negatives, score[inside]) * len(positives)
        below += _twice_below(positives, score[inside]) * len(negatives)
        ranks[inside] = below / (4 * len(negatives) * len(positives))
    return ranks


def _scores_of_class(score: np.ndarray, in_class: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Returns the sorted scores of a class inside a fold; or in all folds, if it has none."""
    own = score[in_class & inside]
    return np.sort(own if len(own) else score[in_class])


def _twice_below(ordered: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Counts for each score twice the values of `ordered` below it, plus those that equal it."""
    return np.searchsorted(ordered, score) + np.searchsorted(ordered, score, "right")
