"""95 % intervals that hold both sources of variation: which patients, and which seed.

Patients enter by a jackknife, since clips of one patient are far from independent. Seeds enter
by the standard error of their mean. The two variances are added, and the t quantile has
Satterthwaite's degrees of freedom.

Under cross-validation each patient also trains the other folds' models, which a jackknife of fixed
predictions cannot see. Its variance is then scaled as Nadeau and Bengio (2003) scale that of folds.

A block is a group of patients that the jackknife leaves out together, and a replicate is the score
without one block. In the shapes, G is the number of blocks and S that of the runs. A draw is one
random choice of the labelled training data. A verdict is a test of whether a difference is real.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import betaincinv, expit, logit, stdtr, stdtrit

Result = TypeVar("Result")
MAX_BLOCKS = 40
"""More patients than this are left out in blocks, which bounds the cost."""
MIN_PATIENTS_PER_CLASS = 3
SEEDS_FOR_A_VERDICT = 3
_UPPER_QUANTILE = 0.975
"""The upper end of a two-sided 95 % interval."""
POWER = 0.8
"""How often a study finds a difference that counts as detectable."""
_ROUNDING = 1e-12
"""Scores that differ by less are equal: a perfect average precision can be 0.9999999999999998."""
UNDEFINED = "the score is undefined"
_ALIKE = "all test {noun}s score alike, so their spread cannot be estimated"


def jackknife(
    statistic: Callable[[np.ndarray], Result], patient_of: np.ndarray, patients: Sequence[str]
) -> list[Result]:
    """Returns `statistic` of the clips that remain when each block is left out in turn.

    `patient_of` [N] names each clip's patient, and `statistic` takes a mask [N]. `patients` is the
    whole split, with or without clips, so that the results of any two encoders line up.
    """
    block_of, count = blocks_of(patient_of, patients)
    return [statistic(block_of != block) for block in range(count)]


def blocks_of(patient_of: np.ndarray, patients: Sequence[str]) -> tuple[np.ndarray, int]:
    """Returns the block of each sample [N], and how many blocks there are."""
    block = {patient: number % MAX_BLOCKS for number, patient in enumerate(sorted(patients))}
    block_of = np.array([block[patient] for patient in patient_of.tolist()], int)
    return block_of, min(len(patients), MAX_BLOCKS)


@dataclass(frozen=True)
class SeedScores:
    """One score of one encoder over its seeds, with all that its interval is made from."""

    values: np.ndarray
    """[S], the score of each run."""
    replicates: np.ndarray
    """[S, G], from `jackknife`."""
    patients: int
    informative: int
    """The patients that the number rests on, as `folds.estimate` counts them."""
    seeded: bool = True
    """False if neither the encoder nor the probe has any randomness: one seed is then enough."""
    limits: tuple[float, float] = (0, 1)
    """The lowest and the highest value that the metric can have."""
    folds: int = 1
    one_encoder: bool = False
    """True if all `values` come from one trained encoder, such as a saved one, whatever seeds its
    probe has. How another seed would have trained it is unknown, so it gets no verdict."""
    skewed: bool = False
    """As `Metric.skewed`."""
    draws: int = 1
    """With several draws of the labels, `values` holds all draws of the first seed, then all of
    the second, and so on."""
    is_share: bool = False
    """True for a share of some samples, such as a sensitivity. It counts as `skewed`, and has an
    exact interval where all patients score alike."""

    @property
    def seeds(self) -> int:
        """Returns how many seeds it has."""
        return len(self.values) // self.draws

    def plus(self, other: "SeedScores", weight: float = 1, scale: float = 1) -> "SeedScores":
        """Returns scale * (self + weight * other), paired by patient and by seed.

        Where one has fewer seeds, they are used in turn.
        """
        runs = max(len(self.values), len(other.values))

        def combined(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return scale * (in_turn(own, runs) + weight * in_turn(theirs, runs))

        replicates = np.empty((runs, 0))
        if self.replicates.shape[1] == other.replicates.shape[1]:
            replicates = combined(self.replicates, other.replicates)
        return replace(
            self,
            values=combined(self.values, other.values),
            replicates=replicates,
            patients=min(self.patients, other.patients),
            informative=min(self.informative, other.informative),
            seeded=self.seeded or other.seeded,
            one_encoder=self.one_encoder or other.one_encoder,
        )


def in_turn(values: np.ndarray, runs: int) -> np.ndarray:
    """Repeats the rows of `values` [S, ...] in turn, to pair them with as many `runs`.

    Their mean stays the same, also where some are repeated more often than others.
    """
    repeated = values[np.arange(runs) % len(values)]
    if runs % len(values):
        return repeated + (values.mean(axis=0) - repeated.mean(axis=0))
    return repeated


def by_seed(replicates: Sequence[Sequence[float]]) -> np.ndarray:
    """Returns the replicates of all seeds as one array [S, G].

    A seed whose score is undefined has none, and keeps its place as a row of NaN.
    """
    missing = [math.nan] * max(map(len, replicates))
    return np.array([row if len(row) else missing for row in replicates], float)


class Interval(NamedTuple):
    """A mean and a standard deviation over runs, with a 95 % interval or a note on its lack."""

    mean: float
    sd: float
    low: float = math.nan
    high: float = math.nan
    note: str = ""
    p: float = math.nan
    """Of a difference that can carry a verdict: the two-sided p-value of there being none."""
    detectable: float = math.nan
    """The true difference that a study like this one finds four times in five."""
    from_patients: float = math.nan
    """The patients' share of the variance. The rest is the seeds'."""
    p_holm: float = math.nan
    """`p`, corrected for the number of comparisons in the study's family, if it is one of them."""
    lead_low: float = math.nan
    """Of a score: the lower end of the paired interval of its lead over a constant answer."""
    margin: float = math.nan
    """Of a difference that gets a verdict: the difference that is too small to matter."""
    p_equivalent: float = math.nan
    p_not_worse: float = math.nan
    """With a margin, the p-values of these two verdicts. They are corrected like `p_holm`."""
    sought: float = math.nan
    patients_needed: float = math.nan
    seeds_needed: float = math.nan
    """Of an inconclusive difference: what it takes to find a true one of `sought` four times in
    five. A count is NaN if the study has enough, and infinite if it is out of reach."""


def score_interval(sample: SeedScores, min_patients: int, noun: str = "patient") -> Interval:
    """Returns the interval of a score, or a note that says why there is none.

    Between two limits it is made on the logit scale, so that it stays inside. Notes call a patient
    `noun`.
    """
    mean, sd = _mean_and_sd(sample)
    least, most = sample.limits
    if reason := _why_no_interval(sample, min_patients, noun):
        return Interval(mean, sd, note=reason)
    is_at_an_end = min(mean - least, most - mean) < _ROUNDING
    if sample.is_share and (is_at_an_end or _all_score_alike(sample)):
        note = f"exact, with each {noun} as one trial, where all {noun}s score alike"
        return Interval(mean, sd, *_exact_ends(mean, sample.informative), note)
    if _all_score_alike(sample):
        return Interval(mean, sd, note=_ALIKE.format(noun=noun))
    if is_at_an_end:
        return Interval(mean, sd, note="the score is at the end of its range")

    above = below = Spread.of(sample).margin(_UPPER_QUANTILE)
    # The variance of several folds is already more than doubled, which widens as much.
    if (sample.skewed or sample.is_share) and sample.folds == 1:
        below = Spread.of(sample, _effective_freedom(sample)).margin(_UPPER_QUANTILE)
    span = most - least
    if math.isfinite(span):
        share = (mean - least) / span
        slope = span * share * (1 - share)
        low, high = least + span * expit(logit(share) + np.array([-below, above]) / slope)
    else:
        low = max(mean - below, least)
        high = min(mean + above, most)
    if sample.is_share:
        # A few mistakes must not make a score look surer than none would.
        low = min(low, _exact_ends(1, sample.informative)[0])
        high = max(high, _exact_ends(0, sample.informative)[1])
    one_seed = sample.seeded and sample.seeds == 1
    draws = ", and over the draws at a share of the labels" if sample.draws > 1 else ""
    note = f"over {noun}s only{draws}: there is one seed" if one_seed else ""
    return Interval(mean, sd, low, high, note)


def _exact_ends(share: float, patients: int) -> tuple[float, float]:
    """Returns Clopper and Pearson's 95 % interval, with each patient as one trial.

    However many samples they have, so few patients cannot rule out others who fail on all.
    """
    right = share * patients
    wrong = patients - right
    low = betaincinv(right, wrong + 1, 1 - _UPPER_QUANTILE) if share > _ROUNDING else 0
    high = betaincinv(right + 1, wrong, _UPPER_QUANTILE) if share < 1 - _ROUNDING else 1
    return float(low), float(high)


def difference_interval(
    sample: SeedScores, reference: SeedScores, min_patients: int, noun: str = "patient"
) -> Interval:
    """Returns the interval of `sample` minus `reference`, paired by patient and by seed.

    It has a p-value if the seeds allow a verdict, and else a note that says why they do not.
    """
    difference = sample.plus(reference, -1)
    mean, sd = _mean_and_sd(difference)
    seeds = min((side.seeds for side in (sample, reference) if side.seeded), default=0)
    if reason := _why_no_interval(difference, min_patients, noun):
        return Interval(mean, sd, note=reason)
    if _all_score_alike(difference):
        return Interval(mean, sd, note=_ALIKE.format(noun=noun))
    is_single_run = seeds == 1 and len(difference.values) == 1
    if is_single_run and not difference.one_encoder:
        reason = "one seed cannot tell an effect from the luck of initialisation"
        return Interval(mean, sd, note=reason)

    spread = Spread.of(difference)
    margin = spread.margin(_UPPER_QUANTILE)
    least, most = sample.limits
    span = most - least
    interval = Interval(mean, sd, max(mean - margin, -span), min(mean + margin, span))
    if difference.one_encoder:
        return interval._replace(note="a verdict needs three seeds, and a saved encoder has one")
    if 0 < seeds < SEEDS_FOR_A_VERDICT:
        present = "is only one" if seeds == 1 else f"are only {seeds}"
        return interval._replace(note=f"a verdict needs three seeds, and there {present}")
    if not spread.error:
        return interval._replace(note="it does not vary at all, so it cannot be tested")
    return interval._replace(
        p=2 * float(stdtr(spread.freedom, -abs(mean) / spread.error)),
        detectable=margin + spread.margin(POWER),
        from_patients=spread.from_patients,
    )


def holm(p: np.ndarray) -> np.ndarray:
    """Returns the p-values [N] of one family, corrected for their number by Holm's method.

    NaN stays, and does not count.
    """
    count = int((~np.isnan(p)).sum())
    order = np.argsort(p)[:count]  # NaN sorts last.
    corrected = np.full(len(p), math.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(count, 0, -1)).clip(max=1)
    return corrected


def _mean_and_sd(sample: SeedScores) -> tuple[float, float]:
    values = sample.values
    sd = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    return float(values.mean()), sd


def _why_no_interval(sample: SeedScores, min_patients: int, noun: str) -> str:
    """Returns why `sample` can have no interval. It is empty if it can."""
    if undefined := int(np.isnan(sample.values).sum()):
        if undefined == len(sample.values):
            return UNDEFINED
        return f"the score is undefined for {undefined} of {len(sample.values)} seeds"
    if sample.patients < min_patients:
        subject = (
            f"1 test {noun} is" if sample.patients == 1 else f"{sample.patients} test {noun}s are"
        )
        return f"{subject} too few; at least {min_patients} are needed"
    if sample.informative < MIN_PATIENTS_PER_CLASS:
        needed = f"at least {MIN_PATIENTS_PER_CLASS} are needed"
        if not sample.informative:
            return f"the score rests on no test {noun}, as each lacks a class; {needed}"
        few = f"1 test {noun}" if sample.informative == 1 else f"{sample.informative} test {noun}s"
        cause = ", as the others lack a class" if sample.informative < sample.patients else ""
        return f"the score rests on only {few}{cause}; {needed}"
    if not sample.replicates.size:
        return f"its parts were not measured on the same test {noun}s"
    if np.isnan(sample.replicates).any():
        return f"the score is undefined without certain test {noun}s, so their spread is unknown"
    return ""


def _all_score_alike(sample: SeedScores) -> bool:
    return bool(np.ptp(sample.replicates) < _ROUNDING)


def _effective_freedom(sample: SeedScores) -> float:
    """Returns Satterthwaite's degrees of freedom, with each block as a source of variance.

    It is the number of blocks if all move the score alike, and falls where a few dominate. It is
    never lower than that of the fewest patients who may have an interval.
    """
    replicates = sample.replicates.mean(axis=0)
    variances = (replicates - replicates.mean()) ** 2
    if not variances.any():
        return math.inf
    return max(variances.sum() ** 2 / (variances**2).sum(), MIN_PATIENTS_PER_CLASS - 1)


class Source(NamedTuple):
    """One part of a score's variance, with the degrees of freedom of its estimate."""

    variance: float
    freedom: float


def sources_of(sample: SeedScores, most_freedom: float = math.inf) -> list[Source]:
    """Returns the variance of the patients; then, if there are several, of the seeds and draws.

    The first has at most `most_freedom` degrees of freedom.
    """
    blocks = sample.replicates.shape[1]
    folds = sample.folds
    patients = (blocks - 1) * sample.replicates.mean(axis=0).var()
    if folds > 1:
        patients *= 1 + folds / (folds - 1)
    sources = [Source(patients, min(sample.informative - 1, blocks - 1, most_freedom))]
    # Every seed has the same draws, so their product is not as many independent runs.
    runs = sample.values.reshape(sample.seeds, sample.draws)
    for means in (runs.mean(axis=1), runs.mean(axis=0)):
        if len(means) > 1:
            sources.append(Source(means.var(ddof=1) / len(means), len(means) - 1))
    return sources


class Spread(NamedTuple):
    """A standard error, its degrees of freedom, and the patients' share of its variance."""

    error: float
    freedom: float
    from_patients: float

    @classmethod
    def of(cls, sample: SeedScores, most_freedom: float = math.inf) -> "Spread":
        """Adds the patients' variance, of at most `most_freedom` degrees, to that of the seeds."""
        return cls.adding(sources_of(sample, most_freedom))

    @classmethod
    def adding(cls, sources: Sequence[Source]) -> "Spread":
        """Adds up these variances, of which the first is the patients'."""
        total = sum(variance for variance, _ in sources)
        if total < _ROUNDING**2:
            return cls(0, 1, 0)
        freedom = total**2 / sum(variance**2 / degrees for variance, degrees in sources)
        return cls(math.sqrt(total), float(freedom), float(sources[0].variance / total))

    def margin(self, probability: float) -> float:
        """Returns the standard error times Student's quantile at that probability."""
        return float(stdtrit(self.freedom, probability) * self.error)
