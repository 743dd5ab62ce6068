"""AUROC and average precision, with all patients and without each block of them.

The values equal scikit-learn's, whose checks of its input would take most of a small study's time:
each of hundreds of cells needs a metric 41 times.

A block is a group of patients that the jackknife leaves out together. `block` [N] holds each
sample's, and `blocks` is their number G. `target` [N] is 1 or 0, and a higher `score` [N] means 1.
"""

import numpy as np

from endostride.metrics import Predictions, Value, undefined


def _wins(target: np.ndarray, score: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Returns how many negatives of its own group each positive outranks, and 0 for a negative.

    All arrays are [N]. A tie counts half.
    """
    _, rank = np.unique(score, return_inverse=True)
    # Each group gets a range of keys of its own, so that one sort serves all groups.
    first_key = group.astype(np.int64) * len(score)
    key = first_key + rank
    negatives = np.sort(key[target == 0])
    below = (np.searchsorted(negatives, key) + np.searchsorted(negatives, key, "right")) / 2
    return (below - np.searchsorted(negatives, first_key)) * target


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Returns `part` over `whole`, or NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(len(whole), np.nan), where=whole > 0)


def finite_scores(predictions: Predictions) -> np.ndarray:
    """Returns the scores [N] of the positive class, or raises ValueError if they have no order."""
    score = predictions.scores[:, -1]
    if not np.isfinite(score).all():
        raise ValueError("some scores are missing or infinite")
    return score


def auroc(target: np.ndarray, score: np.ndarray) -> float:
    """Returns the share of pairs of a positive and a negative in order. A tie counts half."""
    negatives = np.sort(score[target == 0])
    positives = score[target == 1]
    twice = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(twice.sum() / (2 * len(negatives) * len(positives)))


def average_precision(target: np.ndarray, score: np.ndarray) -> float:
    """Returns the mean over the positives of the precision at a threshold of their own score."""
    positives = np.sort(score[target == 1])
    hits = len(positives) - np.searchsorted(positives, positives)
    alarms = len(score) - np.searchsorted(np.sort(score), positives)
    return float(np.mean(hits / alarms))


def auroc_leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    """Returns the AUROC without each block [G], by taking away the pairs that it is part of."""
    target = predictions.target
    score = predictions.scores[:, -1]
    one_group = np.zeros(len(predictions), int)
    # The pairs in order that have their positive in each block, their negative, and both.
    won = np.bincount(block, _wins(target, score, one_group), blocks)
    lost = np.bincount(block, _wins(1 - target, -score, one_group), blocks)
    inside = np.bincount(block, _wins(target, score, block), blocks)
    positives = np.bincount(block, target, blocks)
    negatives = np.bincount(block, 1 - target, blocks)
    pairs = (positives.sum() - positives) * (negatives.sum() - negatives)
    return _ratio(won.sum() - won - lost + inside, pairs)


def average_precision_leaving_out(
    predictions: Predictions, block: np.ndarray, blocks: int
) -> np.ndarray:
    """Returns the average precision without each block [G]."""
    score = predictions.scores[:, -1]
    positive = predictions.target == 1
    # Only the scores of positives matter as thresholds. Level 0 is below them all.
    thresholds = np.unique(score[positive])
    levels = len(thresholds) + 1
    cell = block * levels + np.searchsorted(thresholds, score, "right")

    def without_each_block(cells: np.ndarray) -> np.ndarray:
        """Counts the samples that remain at each level [G, levels], the highest level first."""
        counts = np.bincount(cells, minlength=blocks * levels).reshape(blocks, levels)
        return (counts.sum(axis=0) - counts)[:, ::-1]

    new_hits = without_each_block(cell[positive])
    hits = new_hits.cumsum(axis=1)
    alarms = without_each_block(cell).cumsum(axis=1)
    area = (new_hits * hits / np.maximum(alarms, 1)).sum(axis=1)
    has_negatives = hits[:, -1] < alarms[:, -1]
    return _ratio(area, hits[:, -1] * has_negatives)


def _by_patient(predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Returns each patient's own AUROC, and the position of their first sample.

    The AUROC is NaN unless the patient has both classes.
    """
    target = predictions.target
    _, first_sample, patient = np.unique(
        predictions.patient, return_index=True, return_inverse=True
    )
    wins = np.bincount(patient, _wins(target, finite_scores(predictions), patient))
    positives = np.bincount(patient, target)
    negatives = np.bincount(patient, 1 - target)
    return _ratio(wins, positives * negatives), first_sample


def patients_with_both_classes(predictions: Predictions) -> int:
    """Returns how many patients have both a positive and a negative sample."""
    with_negatives = set(predictions.patient[predictions.target == 0])
    with_positives = set(predictions.patient[predictions.target == 1])
    return len(with_negatives & with_positives)


def within_patients(predictions: Predictions) -> float | Value:
    """Returns the mean of the patients' own AUROCs. No difference between patients can raise it."""
    aurocs, _ = _by_patient(predictions)
    if np.isnan(aurocs).all():
        return undefined("no patient has both classes")
    return np.nanmean(aurocs)


def within_patients_leaving_out(
    predictions: Predictions, block: np.ndarray, blocks: int
) -> np.ndarray:
    """Returns the mean of the patients' own AUROCs without each block [G]."""
    aurocs, first_sample = _by_patient(predictions)
    block_of_patient = block[first_sample]
    sums = np.bincount(block_of_patient, np.nan_to_num(aurocs), blocks)
    counts = np.bincount(block_of_patient, ~np.isnan(aurocs), blocks)
    return _ratio(sums.sum() - sums, counts.sum() - counts)
