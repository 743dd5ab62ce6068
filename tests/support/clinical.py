"""Simulated test sets with clustered patients, for sensitivity, the margin and the sample size."""

import math
from dataclasses import dataclass

import numpy as np

from endostride.metrics import Predictions
from endostride.metrics.binary import METRICS
from endostride.metrics.clinical import CLINICAL
from endostride.metrics.folds import estimate
from endostride.metrics.intervals import SeedScores, difference_interval, score_interval
from endostride.metrics.verdicts import Question, judged, verdict_of

MIN_PATIENTS = 5
MANY_PATIENTS = 20_000
"""A metric of this many counts as the true value."""
SEEDS = 3
LARGEST_STUDY = 2000
"""Advice beyond this many patients, or a fiftieth as many seeds, is followed only that far."""


@dataclass(frozen=True)
class World:
    """Two in three patients have a polyp, in a varying number of their clips.

    A clip's score is its signal plus noise of the patient, of the polyp and of the clip itself.
    """

    clips: int = 30
    separation: float = 2
    threshold: float = 1
    hidden: float = 0
    """The share of polyps that give no signal at all."""
    seed_sd: float = 0
    """By how much a seed moves the separation."""

    def cohort(self, rng, count):
        """Returns each clip's patient and label [N]."""
        patient = np.repeat(np.arange(count), self.clips)
        length = rng.lognormal(1.2, 0.9, count).clip(1, max(self.clips - 2, 1))
        length *= np.arange(count) % 3 < 2
        return patient, (np.tile(np.arange(self.clips), count) < length[patient]).astype(int)

    def noise(self, rng, patient, target):
        level, polyp = rng.normal(size=(2, patient[-1] + 1))[:, patient]
        return 0.6 * level + 0.8 * polyp * target + rng.normal(size=len(target))

    def predictions(self, patient, target, score):
        said = (score >= self.threshold).astype(int)
        return Predictions("binary", ("0", "1"), target, score[:, None], said, patient, patient)

    def test_set(self, rng, count):
        patient, target = self.cohort(rng, count)
        is_seen = (rng.random(count) >= self.hidden)[patient]
        score = self.separation * target * is_seen + self.noise(rng, patient, target)
        return self.predictions(patient, target, score)

    def coverage(self, name, count, runs):
        """Returns a clinical metric's true value, and how often its interval is given and holds it.

        The last number is the median width.
        """
        rng = np.random.default_rng(count)
        truth = CLINICAL[name](self.test_set(rng, MANY_PATIENTS)).value
        ends = []
        for _ in range(runs):
            sample = sample_of(CLINICAL[name], [self.test_set(rng, count)], is_share=True)
            interval = score_interval(sample, MIN_PATIENTS)
            if not math.isnan(interval.low):
                ends.append((interval.low, interval.high))
        low, high = np.array(ends).T
        covers = (low <= truth) & (truth <= high)
        return truth, len(ends) / runs, covers.mean(), np.median(high - low)

    def true_gain(self, gain):
        """Returns the AUROC that an encoder gains if its separation is higher by `gain`."""
        rng = np.random.default_rng(0)
        patient, target = self.cohort(rng, MANY_PATIENTS)
        separation = self.separation + rng.normal(0, self.seed_sd, MANY_PATIENTS)[patient]
        noise = self.noise(rng, patient, target)
        before, after = (
            METRICS["auroc"](self.predictions(patient, target, level * target + noise)).value
            for level in (separation, separation + gain)
        )
        return after - before

    def compared(self, rng, count, gain, margin=math.nan, seeds=SEEDS):
        """Returns the judged difference in AUROC of two encoders, and its verdict."""
        patient, target = self.cohort(rng, count)
        shared = self.noise(rng, patient, target)
        sides = []
        for separation in (self.separation + gain, self.separation):
            noise = 0.8 * shared + 0.6 * self.noise(rng, patient, target)
            levels = rng.normal(separation, self.seed_sd, seeds if self.seed_sd else 1)
            runs = [self.predictions(patient, target, level * target + noise) for level in levels]
            sides.append(sample_of(METRICS["auroc"], runs))
        gap = difference_interval(*sides, MIN_PATIENTS)
        if math.isnan(gap.p):
            return gap, ""
        (gap,) = judged([Question(gap, sides[0].plus(sides[1], -1), margin)])
        return gap, verdict_of(gap, gap.p, higher_is_better=True)

    def verdicts(self, count, gain, margin, runs):
        """Returns the verdict of each of `runs` studies."""
        rng = np.random.default_rng(count)
        return np.array([self.compared(rng, count, gain, margin)[1] for _ in range(runs)])

    def power_of_the_advice(self, count, gain, runs):
        """Follows the advice of each inconclusive pilot, whose margin is the true difference.

        Returns how often the advised study finds that, and its median patients and seeds.
        """
        rng = np.random.default_rng(count)
        margin = abs(self.true_gain(gain))
        followed = []
        while len(followed) < runs:
            pilot, verdict = self.compared(rng, count, gain, margin)
            if verdict != "inconclusive" or pilot.sought != margin:
                continue
            patients = int(min(np.fmax(pilot.patients_needed, count), LARGEST_STUDY))
            seeds = int(min(np.fmax(pilot.seeds_needed, SEEDS), LARGEST_STUDY // 50))
            gap, _ = self.compared(rng, patients, gain, seeds=seeds)
            followed.append((gap.p < 0.05 and gap.mean * gain > 0, patients, seeds))
        found, patients, seeds = np.array(followed).T
        return found.mean(), np.median(patients), np.median(seeds)


def sample_of(metric, runs, is_share=False):
    """Returns the `SeedScores` of a metric, from each seed's predictions."""
    patients = list(range(runs[0].patient[-1] + 1))
    found = [estimate({"metric": metric}, [run], patients)["metric"] for run in runs]
    return SeedScores(
        np.array([run.value for run in found]),
        np.array([run.replicates for run in found]),
        found[0].patients,
        found[0].informative,
        seeded=len(runs) > 1,
        is_share=is_share,
    )
