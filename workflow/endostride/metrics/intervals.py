"""95 % intervals that hold both sources of variation: which patients, and which seed.

Patients enter by a jackknife, since clips of one patient are far from independent. Seeds enter
by the standard error of their mean. The two variances are added, and the t quantile has
Satterthwaite's degrees of freedom.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import expit, logit, stdtrit

Result = TypeVar("Result")
MAX_BLOCKS = 40
"""More patients than this are left out in blocks, which bounds the cost."""
MIN_PATIENTS_PER_CLASS = 3
_ROUNDING = 1e-12
"""Scores that differ by less are equal: a perfect average precision can be 0.9999999999999998."""


def jackknife(
    statistic: Callable[[np.ndarray], Result], patient_of: np.ndarray, patients: Sequence[str]
) -> list[Result]:
    """`statistic` of the clips that remain when each of `patients` is left out in turn.

    `patient_of` [N] names each clip's patient, and `statistic` takes a mask [N]. `patients` is the
    whole split, with or without clips, so that the results of any two encoders line up.
    """
    block = {patient: i % MAX_BLOCKS for i, patient in enumerate(sorted(patients))}
    block_of = np.array([block[patient] for patient in patient_of])
    return [statistic(block_of != i) for i in range(min(len(patients), MAX_BLOCKS))]


@dataclass(frozen=True)
class Sample:
    """One number of one encoder, over its seeds."""

    values: np.ndarray
    """[S]"""
    replicates: np.ndarray
    """[S, G], from `jackknife`."""
    patients: int
    informative: int
    """The patients that the number rests on: those with the rarer of the classes that it needs."""
    seeded: bool = True
    """False if neither the encoder nor the probe has any randomness: one seed is then enough."""
    limits: tuple[float, float] = (0, 1)
    """Of the metric."""


def by_seed(replicates: Sequence[Sequence[float]]) -> np.ndarray:
    """[S, G]. A seed whose score is undefined has none, and keeps its place as a row of NaN."""
    blocks = max(map(len, replicates))
    return np.array([each if len(each) else [math.nan] * blocks for each in replicates], float)


class Interval(NamedTuple):
    mean: float
    sd: float
    low: float = math.nan
    high: float = math.nan
    note: str = ""


def score_interval(sample: Sample, min_patients: int) -> Interval:
    """Between two limits it is symmetric on the logit scale, so that it stays inside."""
    (mean, sd), (least, most) = _mean_and_sd(sample), sample.limits
    if reason := _obstacle(sample, min_patients):
        return Interval(mean, sd, note=reason)
    if min(mean - least, most - mean) < _ROUNDING:
        return Interval(mean, sd, note="the score is at the end of its range")
    reach, span = _half_width(sample), most - least
    low, high = max(mean - reach, least), min(mean + reach, most)
    if math.isfinite(span):
        share = (mean - least) / span
        reach /= span * share * (1 - share)
        low, high = least + span * expit(logit(share) + np.array([-reach, reach]))
    one_seed = sample.seeded and len(sample.values) == 1
    return Interval(
        mean, sd, low, high, "over patients only: there is one seed" if one_seed else ""
    )


def difference_interval(sample: Sample, reference: Sample, min_patients: int) -> Interval:
    """For `sample` minus `reference`, paired by patient and by seed."""
    aligned = sample.replicates.shape[1] == reference.replicates.shape[1]
    difference = Sample(
        sample.values - reference.values,
        sample.replicates - reference.replicates if aligned else np.empty((1, 0)),
        min(sample.patients, reference.patients),
        min(sample.informative, reference.informative),
    )
    mean, sd = _mean_and_sd(difference)
    reason = _obstacle(difference, min_patients)
    if not reason and len(difference.values) == 1 and (sample.seeded or reference.seeded):
        reason = "one seed cannot tell an effect from the luck of initialisation"
    if reason:
        return Interval(mean, sd, note=reason)
    reach, span = _half_width(difference), sample.limits[1] - sample.limits[0]
    return Interval(mean, sd, max(mean - reach, -span), min(mean + reach, span))


def _mean_and_sd(sample: Sample) -> tuple[float, float]:
    several = len(sample.values) > 1
    return float(sample.values.mean()), float(sample.values.std(ddof=1)) if several else math.nan


def _obstacle(sample: Sample, min_patients: int) -> str:
    if undefined := int(np.isnan(sample.values).sum()):
        some = f" for {undefined} of {len(sample.values)} seeds"
        return "the score is undefined" + (some if undefined < len(sample.values) else "")
    if sample.patients < min_patients:
        return f"{sample.patients} test patient(s) are too few; at least {min_patients} are needed"
    if sample.informative < MIN_PATIENTS_PER_CLASS or np.isnan(sample.replicates).any():
        return (
            f"only {sample.informative} test patient(s) have clips of the rarer class; "
            f"at least {MIN_PATIENTS_PER_CLASS} are needed"
        )
    if np.ptp(sample.replicates) < _ROUNDING:
        return "all test patients score alike, so their spread cannot be estimated"
    return ""


def _half_width(sample: Sample) -> float:
    seeds, blocks = sample.replicates.shape
    # Each source's variance, with its degrees of freedom.
    sources = [
        ((blocks - 1) * sample.replicates.mean(axis=0).var(), min(sample.informative, blocks) - 1)
    ]
    if seeds > 1:
        sources.append((sample.values.var(ddof=1) / seeds, seeds - 1))
    total = sum(variance for variance, _ in sources)
    if total < _ROUNDING**2:
        return 0.0
    freedom = total**2 / sum(variance**2 / degrees for variance, degrees in sources)
    return float(stdtrit(freedom, 0.975) * math.sqrt(total))
