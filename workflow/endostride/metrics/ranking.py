"""AUROC and average precision, with all patients and without each block of them.

The values equal scikit-learn's, whose checks of its input would take most of a small study's time:
each of hundreds of cells needs a metric 41 times.
"""

import numpy as np

from endostride.metrics import Predictions, Value, undefined


def _wins(target: np.ndarray, score: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[N]: for a positive, how many negatives of its group it outranks; a tie counts half."""
    rank = np.unique(score, return_inverse=True)[1]
    first = group.astype(np.int64) * len(score)
    key = first + rank
    negatives = np.sort(key[target == 0])
    below = (np.searchsorted(negatives, key) + np.searchsorted(negatives, key, "right")) / 2
    return (below - np.searchsorted(negatives, first)) * target


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(whole), np.nan), where=whole > 0)


def finite_scores(p: Predictions) -> np.ndarray:
    """Returns the scores [N] of the positive class, or raises ValueError if they have no order."""
    score = p.scores[:, -1]
    if not np.isfinite(score).all():
        raise ValueError("some scores are missing or infinite")
    return score


def auroc(target: np.ndarray, score: np.ndarray) -> float:
    """The share of pairs of a positive and a negative that are in order; a tie counts half."""
    negatives = np.sort(score[target == 0])
    positives = score[target == 1]
    twice = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(twice.sum() / (2 * len(negatives) * len(positives)))


def average_precision(target: np.ndarray, score: np.ndarray) -> float:
    """The mean over the positives of the precision at a threshold of their own score."""
    positives = np.sort(score[target == 1])
    hits = len(positives) - np.searchsorted(positives, positives)
    alarms = len(score) - np.searchsorted(np.sort(score), positives)
    return float(np.mean(hits / alarms))


def auroc_leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    """Returns the AUROC without each block [G], by taking away the pairs that it is part of."""
    target = p.target
    score = p.scores[:, -1]
    one = np.zeros(len(p), int)
    won, lost, inside, positives, negatives = (
        np.bincount(block, each, blocks)
        for each in (
            _wins(target, score, one),
            _wins(1 - target, -score, one),
            _wins(target, score, block),
            target,
            1 - target,
        )
    )
    pairs = (positives.sum() - positives) * (negatives.sum() - negatives)
    return _ratio(won.sum() - won - lost + inside, pairs)


def average_precision_leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    """Returns the average precision without each block [G]."""
    score = p.scores[:, -1]
    positive = p.target == 1
    # Only the scores of positives matter as thresholds. Level 0 is below them all.
    thresholds = np.unique(score[positive])
    levels = len(thresholds) + 1
    cell = block * levels + np.searchsorted(thresholds, score, "right")

    def without_each_block(cells: np.ndarray) -> np.ndarray:
        """[G, levels]: how many samples remain at each level, from the highest level down."""
        counts = np.bincount(cells, minlength=blocks * levels).reshape(blocks, levels)
        return (counts.sum(axis=0) - counts)[:, ::-1]

    new_hits = without_each_block(cell[positive])
    hits = new_hits.cumsum(axis=1)
    alarms = without_each_block(cell).cumsum(axis=1)
    area = (new_hits * hits / np.maximum(alarms, 1)).sum(axis=1)
    has_negatives = hits[:, -1] < alarms[:, -1]
    return _ratio(area, hits[:, -1] * has_negatives)


def _by_patient(p: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's own AUROC, NaN unless they have both classes; and one of their samples."""
    _, first, patient = np.unique(p.patient, return_index=True, return_inverse=True)
    wins, positives, negatives = (
        np.bincount(patient, each)
        for each in (_wins(p.target, finite_scores(p), patient), p.target, 1 - p.target)
    )
    return _ratio(wins, positives * negatives), first


def patients_with_both_classes(p: Predictions) -> int:
    return len(set(p.patient[p.target == 0]) & set(p.patient[p.target == 1]))


def within_patients(p: Predictions) -> float | Value:
    """The mean of the patients' own AUROCs, which no difference between patients can raise."""
    own = _by_patient(p)[0]
    return undefined("no patient has both classes") if np.isnan(own).all() else np.nanmean(own)


def within_patients_leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    own, first = _by_patient(p)
    sums, counts = (
        np.bincount(block[first], n, blocks) for n in (np.nan_to_num(own), ~np.isnan(own))
    )
    return _ratio(sums.sum() - sums, counts.sum() - counts)
