"""Ranking metrics without each block of patients, all at once.

The values themselves come from scikit-learn. Asking it again for each of 40 blocks, in each of
hundreds of cells, would take most of a small study's time.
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


def auroc_leaving_out(p: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
    target, score, one = p.target, p.scores[:, -1], np.zeros(len(p), int)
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
    order = np.argsort(-p.scores[:, -1])
    target, block = p.target[order], block[order]
    thresholds, values = np.flatnonzero(np.diff(p.scores[order, -1], append=-np.inf)), []
    for left_out in range(blocks):
        hits, alarms = (np.cumsum(n * (block != left_out))[thresholds] for n in (target, 1))
        area = (np.diff(hits, prepend=0) * hits / np.maximum(alarms, 1)).sum()
        values.append(area / hits[-1] if 0 < hits[-1] < alarms[-1] else np.nan)
    return np.array(values)


def _by_patient(p: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's own AUROC, NaN unless they have both classes; and one of their samples."""
    _, first, patient = np.unique(p.patient, return_index=True, return_inverse=True)
    wins, positives, negatives = (
        np.bincount(patient, each)
        for each in (_wins(p.target, p.scores[:, -1], patient), p.target, 1 - p.target)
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
