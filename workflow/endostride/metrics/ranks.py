"""Ranks encoders over several tasks and data sets, and says how sure the ranks are.

Rank 1 is the best, and equal scores share the mean of their ranks. An encoder's mean rank is the
mean over the data sets of its mean over each data set's tasks.

A resample draws the patients and the seeds again. It computes no metric: the jackknife has already
measured how far each block of patients moves a score, and a resample adds those moves up.

The interval of a mean rank is not read off the resamples, which seldom put the best of several
close encoders first on every task. It follows from the paired differences, as in Mogstad et al.
(2024).

In the shapes, E is the number of encoders, T that of the tasks, R that of the resamples, S that of
the seeds, and G that of the blocks of patients.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.metrics import Metric, Predictions
from endostride.metrics.folds import joined, on_one_scale
from endostride.metrics.intervals import (
    MAX_BLOCKS,
    MIN_PATIENTS_PER_CLASS,
    SeedScores,
    difference_interval,
    holm,
)

RESAMPLES = 10_000
LEADS_FROM = 0.975
"""The share of the resamples in which an encoder must be first to be called the leader. It is the
one side of a 95 % interval."""
_MOST_SINGLE_PATIENTS = 200
"""Up to so many patients are resampled one by one. Blocks of two or three would blur the few who
decide between close encoders. More go in the jackknife's usual blocks, which bounds the cost."""
_LEVEL = 0.05
_DECIMALS = 12
"""Scores that agree to so many are equal: a perfect average precision can be 0.9999999999999998."""


class TaskScores(NamedTuple):
    """Every encoder's score on one task. The tasks of one data set must have the same blocks."""

    name: str
    dataset: str
    scores: Sequence[SeedScores]
    """[E]"""
    higher_is_better: bool = True
    noun: str = "patient"
    """What notes call a patient."""


class Standing(NamedTuple):
    """Each encoder's rank [E], and the share of the resamples in which it is first [E]."""

    rank: np.ndarray
    first: np.ndarray


class Ranking(NamedTuple):
    """The encoders' mean ranks. Without an interval, `low`, `high` and every `first` are NaN."""

    overall: Standing
    by_dataset: dict[str, Standing]
    low: np.ndarray
    high: np.ndarray
    """[E], the ends of each mean rank's 95 % interval."""
    note: str
    """Why there are no intervals; or why no leader can be named, although there are."""


class _Pairs(NamedTuple):
    """The paired tests between all encoders on one task."""

    p: np.ndarray
    """[E, E]. It is NaN where two encoders cannot be tested, as two copies of one cannot."""
    why_no_interval: str = ""
    why_no_verdict: str = ""


def block_count(patients: int) -> int:
    """Returns in how many blocks so many patients are resampled."""
    return patients if patients <= _MOST_SINGLE_PATIENTS else MAX_BLOCKS


def replicates_over(
    patients: Sequence[str], metric: Metric, folds: Sequence[Predictions]
) -> np.ndarray:
    """Returns the metric without each block [G] of the sorted `patients`, who may lack samples."""
    predictions = on_one_scale(folds) if metric.ranks else joined(folds)
    blocks = block_count(len(patients))
    block_of = pd.Index(patients).get_indexer(predictions.patient) % blocks
    if metric.leaving_out:
        return metric.leaving_out(predictions, block_of, blocks)
    return np.array([metric(predictions.where(block_of != block)).value for block in range(blocks)])


def rank_encoders(
    tasks: Sequence[TaskScores], min_patients: int, resamples: int = RESAMPLES
) -> Ranking:
    """Returns the ranking of two or more encoders, which all have a score on every task."""
    pairs = [_test_pairs(task, min_patients) for task in tasks]
    ranks = np.concatenate([_ranks(task, _means(task)) for task in tasks])
    mean_rank = _weights(tasks) @ ranks
    dataset_ranks = _by_dataset(tasks, ranks)

    for task, tested in zip(tasks, pairs, strict=True):
        if tested.why_no_interval:
            unknown = np.full(len(mean_rank), math.nan)
            return Ranking(
                overall=Standing(mean_rank, unknown),
                by_dataset={name: Standing(rank, unknown) for name, rank in dataset_ranks.items()},
                low=unknown,
                high=unknown,
                note=f"in the task {task.name}, {tested.why_no_interval}",
            )

    resampled = resampled_ranks(tasks, resamples)
    low, high = _bounds(tasks, ranks, np.array([tested.p for tested in pairs]))
    return Ranking(
        overall=Standing(mean_rank, _share_first(np.mean(list(resampled.values()), axis=0))),
        by_dataset={
            name: Standing(rank, _share_first(resampled[name]))
            for name, rank in dataset_ranks.items()
        },
        low=low,
        high=high,
        note=next((tested.why_no_verdict for tested in pairs if tested.why_no_verdict), ""),
    )


def _means(task: TaskScores) -> np.ndarray:
    """Returns each encoder's mean over its seeds [1, E]."""
    return np.array([[score.values.mean() for score in task.scores]])


def _ranks(task: TaskScores, values: np.ndarray) -> np.ndarray:
    """Returns the ranks of the task's scores [R, E]."""
    losses = -values if task.higher_is_better else values
    return pd.DataFrame(losses.round(_DECIMALS)).rank(axis=1).to_numpy()


def _weights(tasks: Sequence[TaskScores]) -> np.ndarray:
    """Returns each task's share of the mean rank [T]. All data sets weigh alike."""
    datasets = [task.dataset for task in tasks]
    return np.array([1 / datasets.count(name) for name in datasets]) / len(set(datasets))


def _by_dataset(tasks: Sequence[TaskScores], ranks: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the mean of `ranks` [T, E] over each data set's tasks."""
    datasets = [task.dataset for task in tasks]
    return {
        name: ranks[[dataset == name for dataset in datasets]].mean(axis=0)
        for name in dict.fromkeys(datasets)
    }


def _share_first(ranks: np.ndarray) -> np.ndarray:
    """Returns how often each encoder has the lowest of `ranks` [R, E]. A tie splits a resample."""
    is_first = np.isclose(ranks, ranks.min(axis=1, keepdims=True), rtol=0, atol=1e-9)
    return (is_first / is_first.sum(axis=1, keepdims=True)).mean(axis=0)


# The intervals


def _test_pairs(task: TaskScores, min_patients: int) -> _Pairs:
    """Tests the difference between every two encoders, as a verdict does."""
    p = np.full((len(task.scores), len(task.scores)), math.nan)
    why_no_verdict = ""
    for (one, first), (other, second) in combinations(enumerate(task.scores), 2):
        if _score_alike(first, second, min_patients):
            continue
        gap = difference_interval(first, second, min_patients, task.noun)
        if math.isnan(gap.low):
            return _Pairs(p, why_no_interval=gap.note)
        if gap.note:  # Too few seeds withhold p, but not the interval that it stands for.
            why_no_verdict = gap.note
            gap = difference_interval(_testable(first), _testable(second), min_patients)
        p[one, other] = p[other, one] = gap.p
    return _Pairs(p, why_no_verdict=why_no_verdict)


def _testable(score: SeedScores) -> SeedScores:
    """Returns the same score, marked so that its differences get a p-value with any seeds."""
    return replace(score, seeded=False, one_encoder=False)


def _score_alike(first: SeedScores, second: SeedScores, min_patients: int) -> bool:
    """Tells whether no patient changes the difference, although there are enough of them.

    That is so for two copies of an encoder, or two perfect scores. It only leaves their order open.
    """
    gap = first.plus(second, -1)
    if gap.patients < min_patients or gap.informative < MIN_PATIENTS_PER_CLASS:
        return False
    return bool(gap.replicates.size and np.ptp(gap.replicates) < 10**-_DECIMALS)


def _bounds(
    tasks: Sequence[TaskScores], ranks: np.ndarray, p: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the best and the worst mean rank [E] that the tests allow.

    `ranks` is [T, E], and `p` is [T, E, E]. On a task, an encoder stands behind all that are shown
    to be better, and before all that are shown to be worse. Holm's method corrects its tests for
    their number.
    """
    count = ranks.shape[1]
    weights = _weights(tasks)
    low = np.empty(count)
    high = np.empty(count)
    for encoder in range(count):
        is_shown = holm(p[:, encoder].ravel()).reshape(ranks.shape) < _LEVEL
        own = ranks[:, [encoder]]
        low[encoder] = 1 + weights @ (is_shown & (ranks < own)).sum(axis=1)
        high[encoder] = count - weights @ (is_shown & (ranks > own)).sum(axis=1)
    return low, high


# The resamples


def resampled_ranks(tasks: Sequence[TaskScores], resamples: int) -> dict[str, np.ndarray]:
    """Returns each data set's ranks [R, E], as the mean over its tasks.

    One draw of a data set's patients serves all its tasks and encoders, and one draw of the seeds
    serves all data sets. A draw follows from the data set's name, so another one does not move it.
    """
    seed_counts = {len(score.values) for task in tasks for score in task.scores}
    seeds = {count: _draw("seeds", resamples, count, count - 1) for count in seed_counts}
    ranks = {}
    for dataset in dict.fromkeys(task.dataset for task in tasks):
        own = [task for task in tasks if task.dataset == dataset]
        scores = [score for task in own for score in task.scores]
        blocks = scores[0].replicates.shape[1]
        freedom = min(blocks, *(score.informative for score in scores)) - 1
        patients = _draw(f"patients of {dataset}", resamples, blocks, freedom)
        total = np.zeros((resamples, len(own[0].scores)))
        for task in own:
            values = [
                _resampled(score, patients, seeds[len(score.values)]) for score in task.scores
            ]
            total += _ranks(task, np.column_stack(values))
        ranks[dataset] = total / len(own)
    return ranks


def _draw(name: str, resamples: int, units: int, freedom: int) -> np.ndarray:
    """Draws `units` with replacement, and returns how much more than once each counts [R, units].

    A few units understate their own spread. So each resample is stretched by a random factor, the
    one that turns a normal variable into Student's t with that many degrees of `freedom`.
    """
    if units == 1:
        return np.zeros((resamples, 1))
    random = np.random.default_rng(zlib.crc32(name.encode()))
    counts = random.multinomial(units, np.full(units, 1 / units), resamples)
    stretch = np.sqrt(freedom / random.chisquare(freedom, (resamples, 1)))
    return (counts - 1) * stretch


def _resampled(score: SeedScores, patients: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Returns a score in each resample [R], from the draws of `patients` [R, G] and `seeds` [R, S].

    Both parts have the variance that they have in the score's own interval.
    """
    without_block = score.replicates.mean(axis=0)
    blocks = len(without_block)
    by_block = (without_block.mean() - without_block) * math.sqrt((blocks - 1) / blocks)
    if score.folds > 1:
        by_block *= math.sqrt(1 + score.folds / (score.folds - 1))

    mean = score.values.mean()
    runs = len(score.values)
    by_seed = (score.values - mean) / math.sqrt(max(runs * (runs - 1), 1))
    return np.clip(mean + patients @ by_block + seeds @ by_seed, *score.limits)
