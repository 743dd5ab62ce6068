"""Says what paired differences allow one to conclude, and how large a study would settle them.

A gap is a paired difference with its interval. The margin is a difference too small to matter. A
family is a set of comparisons whose p-values Holm's method corrects together. The primary
comparison is a family of its own.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr

from endostride.metrics.intervals import (
    MAX_BLOCKS,
    POWER,
    Interval,
    SeedScores,
    Source,
    Spread,
    holm,
    sources_of,
)

LEVEL = 0.05
MOST_PATIENTS = 100_000
MOST_SEEDS = 1000
"""A difference that needs more than one of these is out of reach."""
_CAUTION = 0.6
"""Advice rests on each variance's upper confidence limit at this level. The estimate itself is too
low more often than not, above all that of three seeds, and would advise too small a study."""
Verdict = Literal["better", "worse", "equivalent", "not worse", "inconclusive", ""]


class Question(NamedTuple):
    """One comparison that can be tested."""

    gap: Interval
    difference: SeedScores
    """The first side minus the second, from which `gap` was made."""
    margin: float = math.nan
    higher_is_better: bool = True


def verdict_of(gap: Interval, p: float, higher_is_better: bool) -> Verdict:
    """Returns how the first side compares with the second. `p` is that of there being no gap.

    A difference that is shown to lie within the margin is "equivalent", even if it is not zero.
    """
    if math.isnan(p):
        return ""
    if gap.p_equivalent < LEVEL:
        return "equivalent"
    if p < LEVEL and (gap.mean > 0) == higher_is_better:
        return "better"
    if gap.p_not_worse < LEVEL:
        return "not worse"
    return "worse" if p < LEVEL else "inconclusive"


def judged(family: Sequence[Question]) -> list[Interval]:
    """Returns each gap with its corrected p-values, and if it is inconclusive, what it needs."""
    if not family:
        return []
    plain = np.array([(asked.gap.p, *_p_values_of_the_margin(asked)) for asked in family])
    corrected = np.column_stack([holm(column) for column in plain.T])
    gaps = []
    for asked, (p, p_equivalent, p_not_worse) in zip(family, corrected.tolist(), strict=True):
        gap = asked.gap._replace(
            p_holm=p, margin=asked.margin, p_equivalent=p_equivalent, p_not_worse=p_not_worse
        )
        if verdict_of(gap, p, asked.higher_is_better) == "inconclusive":
            # Holm's method asks this much of the smallest p.
            gap = _with_advice(gap, asked.difference, LEVEL / len(family))
        gaps.append(gap)
    return gaps


def _p_values_of_the_margin(asked: Question) -> tuple[float, float]:
    """Returns the p-values of "equivalent" and of "not worse". Without a margin, both are NaN.

    The first is under 0.05 if the 95 % interval lies within the margin, and the second if it rules
    out so large a loss. The 90 % interval that is also in use errs too often with few patients.
    """
    if math.isnan(asked.margin):
        return math.nan, math.nan
    spread = Spread.of(asked.difference)
    gain = asked.gap.mean if asked.higher_is_better else -asked.gap.mean
    of_a_loss = float(stdtr(spread.freedom, -(asked.margin + gain) / spread.error))
    of_a_gain = float(stdtr(spread.freedom, -(asked.margin - gain) / spread.error))
    return min(2 * max(of_a_loss, of_a_gain), 1.0), min(2 * of_a_loss, 1.0)


def _with_advice(gap: Interval, difference: SeedScores, level: float) -> Interval:
    """Adds the patients and seeds that would find a true difference four times in five.

    That difference is the margin; or the observed one, if there is no margin or the study is large
    enough for it already. A count that need not grow stays NaN, and one out of reach is infinite.
    """
    detectable = partial(_detectable, difference, sources_of(difference), level)
    had_patients = difference.patients
    had_seeds = difference.seeds
    sought = gap.margin if gap.margin < detectable(had_patients, had_seeds) else abs(gap.mean)

    # Seeds may take half of the variance. With more, the patients needed grow without bound.
    half = sought / math.sqrt(2)
    seeds = _least(had_seeds, MOST_SEEDS, lambda count: detectable(math.inf, count) <= half)
    patients = _least(had_patients, MOST_PATIENTS, lambda count: detectable(count, seeds) <= sought)
    if patients == had_patients:
        seeds = _least(had_seeds, MOST_SEEDS, lambda count: detectable(patients, count) <= sought)
    return gap._replace(
        sought=sought,
        patients_needed=patients if patients > had_patients else math.nan,
        seeds_needed=seeds if seeds > had_seeds else math.nan,
    )


def _detectable(
    difference: SeedScores, sources: Sequence[Source], level: float, patients: float, seeds: float
) -> float:
    """Returns what a study with that many patients and seeds finds four times in five.

    `sources` are the variances of `difference`, and a p under `level` counts as finding it.
    """
    grown = [
        Source(variance * freedom / chdtri(freedom, _CAUTION), freedom)
        for variance, freedom in sources
    ]
    growth = patients / difference.patients
    blocks = min(growth * (grown[0].freedom + 1), MAX_BLOCKS)
    grown[0] = Source(grown[0].variance / growth, blocks - 1)
    if difference.seeds > 1:
        grown[1] = Source(grown[1].variance * difference.seeds / seeds, seeds - 1)
    spread = Spread.adding(grown)
    return spread.margin(1 - level / 2) + spread.margin(POWER)


def _least(least: int, most: int, is_enough: Callable[[int], bool]) -> float:
    """Returns the smallest count from `least` to `most` that is enough, or else infinity."""
    if is_enough(least):
        return least
    count = least + bisect_left(range(least, most + 1), True, key=is_enough)
    return count if least < count <= most else math.inf
