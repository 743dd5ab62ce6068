"""Scores of a fixed split or of several folds, each with its jackknife over the tested patients.

Under cross-validation a metric is computed once, on the predictions of all folds together. A mean
over folds would be biased where folds are small, and would drop a fold in which the metric is
undefined, such as a site with only normal examinations, with all its false alarms.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endostride.metrics import Metric, Predictions
from endostride.metrics.intervals import MIN_PATIENTS_PER_CLASS, blocks_of
from endostride.metrics.rare_classes import ClassCounts
from endostride.metrics.scale import balanced_ranks

_ONE_CLASS_CAVEAT = (
    "a fold lacks a class, so its scores are ranked against those of other folds' probes"
)


class Estimate(NamedTuple):
    """One metric of one encoder and seed."""

    value: float
    """NaN if it is undefined."""
    reason: str
    """Why it is undefined, or else empty."""
    replicates: np.ndarray
    """[G]: the metric without each block of patients. Empty if it gets no interval."""
    informative: int
    """How many patients it rests on, as `intervals.SeedScores` takes it."""
    samples: int
    patients: int
    """How many patients have at least one of the samples."""
    caveat: str
    """What a reader of the value should know, or else empty."""


def estimate(
    metrics: Mapping[str, Metric],
    folds: Sequence[Predictions],
    patients: Sequence[str] | None,
    noun: str = "patient",
) -> dict[str, Estimate]:
    """Computes each metric on the test predictions of `folds`. A fixed split is one fold.

    `patients` is the whole tested cohort, with or without samples, so that the replicates of any
    two encoders line up. None asks for no replicates. Caveats call a patient `noun`.
    """
    together = joined(folds)
    ranked = together
    if any(metric.ranks for metric in metrics.values()):
        ranked = on_one_scale(folds)
    counts = ClassCounts.of(together)
    rare_class_caveat = counts.caveat(noun)
    fold_caveat = _ONE_CLASS_CAVEAT if _has_a_fold_of_one_class(folds) else ""
    blocks = None if patients is None else blocks_of(together.patient, patients)

    estimates = {}
    for name, metric in metrics.items():
        predictions = ranked if metric.ranks else together
        value, reason = metric(predictions)
        replicates = np.empty(0)
        if blocks and not reason and (metric.has_interval or metric.is_reference):
            replicates = _leaving_out(metric, predictions, value, *blocks)
        informative = counts.contrasting
        if informative >= MIN_PATIENTS_PER_CLASS:
            informative = metric.rests_on(predictions)
        caveats = [rare_class_caveat]
        if metric.ranks:
            caveats.append(fold_caveat)
        caveat = "; ".join(filter(None, caveats))
        estimates[name] = Estimate(
            value=value,
            reason=reason,
            replicates=replicates,
            informative=informative,
            samples=len(predictions),
            patients=counts.patients,
            caveat=caveat if metric.has_interval and not reason else "",
        )
    return estimates


def joined(folds: Sequence[Predictions]) -> Predictions:
    """Returns the folds' predictions one after another, with each probe's scores as they are."""
    filled = [fold for fold in folds if len(fold)] or [folds[0]]
    first = filled[0]
    if len(filled) == 1:
        return first
    assert all(fold.classes == first.classes for fold in filled)

    videos = []
    next_video = 0
    for fold in filled:
        videos.append(fold.video - fold.video.min() + next_video)
        next_video = videos[-1].max() + 1
    predicted = None
    if all(fold.predicted is not None for fold in filled):
        predicted = np.concatenate([fold.decided for fold in filled])
    return replace(
        first,
        target=np.concatenate([fold.target for fold in filled]),
        scores=np.concatenate([fold.scores for fold in filled]),
        predicted=predicted,
        video=np.concatenate(videos),
        patient=np.concatenate([fold.patient for fold in filled]),
        details={
            name: np.concatenate([fold.details[name] for fold in filled])
            for name in first.details
            if all(name in fold.details for fold in filled)
        },
    )


def on_one_scale(folds: Sequence[Predictions]) -> Predictions:
    """Returns `joined(folds)` with the scores that AUROC and average precision are computed from.

    For several folds of a yes/no or multilabel task these are balanced ranks, between 0 and 1.
    Otherwise they are the probe's own.
    """
    together = joined(folds)
    sizes = [len(fold) for fold in folds if len(fold)]
    if len(sizes) < 2 or not together.target_kind.has_thresholds:
        return together
    fold_of = np.repeat(np.arange(len(sizes)), sizes)
    if together.target_kind.is_yes_or_no:
        ranks = balanced_ranks(together.target, together.scores[:, -1], fold_of)
        return replace(together, scores=np.column_stack([1 - ranks, ranks]))
    by_label = [
        balanced_ranks(target, score, fold_of)
        for target, score in zip(together.target.T, together.scores.T, strict=True)
    ]
    return replace(together, scores=np.column_stack(by_label))


def _has_a_fold_of_one_class(folds: Sequence[Predictions]) -> bool:
    """Tells whether a fold has only one answer to a yes/no label that has both elsewhere."""
    targets = [fold.target.reshape(len(fold), -1) for fold in folds if len(fold)]
    if not targets or not folds[0].target_kind.has_thresholds:
        return False
    # Both are [folds, labels].
    has_no = np.array([(target == 0).any(axis=0) for target in targets])
    has_yes = np.array([(target == 1).any(axis=0) for target in targets])
    varies = has_no.any(axis=0) & has_yes.any(axis=0)
    return bool(((has_no != has_yes) & varies).any())


def _leaving_out(
    metric: Metric, predictions: Predictions, value: float, block_of: np.ndarray, blocks: int
) -> np.ndarray:
    """Returns the metric without each block [G]. `value` is the metric with all of them."""
    if metric.leaving_out:
        return metric.leaving_out(predictions, block_of, blocks)
    replicates = np.full(blocks, value)
    for block in np.unique(block_of):
        replicates[block] = metric(predictions.where(block_of != block)).value
    return replicates
