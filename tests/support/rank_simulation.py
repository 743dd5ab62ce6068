"""Rankings of made-up encoders whose true order is known.

There are three data sets: clips of a few patients with two yes/no tasks that go together, one
yes/no image for each of 60 patients, and 100 images with a skewed score between 0 and 1, as Dice
is. Every encoder has three seeds.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

from endostride.metrics import Predictions
from endostride.metrics.binary import METRICS
from endostride.metrics.intervals import SeedScores
from endostride.metrics.ranks import (
    LEADS_FROM,
    TaskScores,
    block_count,
    rank_encoders,
    resampled_ranks,
)

SEEDS = 3
CLIPS = 20
RESAMPLES = 1000
SHARES = np.array([1 / 6, 1 / 6, 1 / 3, 1 / 3])
"""Of the four tasks in a mean rank."""


def mean_score(values, **fields):
    """The mean of `values` [seeds, patients], with its jackknife."""
    patients = values.shape[1]
    block = np.arange(patients) % block_count(patients)
    left = block != np.arange(block.max() + 1)[:, None]
    replicates = values @ left.T / left.sum(axis=1)
    fields = {"seeded": len(values) > 1} | fields
    return SeedScores(values.mean(axis=1), replicates, patients, patients, **fields)


def auroc_score(target, scores, patient):
    """The AUROC of `scores` [seeds, samples], with its jackknife."""
    auroc = METRICS["auroc"]
    block = patient % block_count(patient.max() + 1)
    values, replicates = [], []
    for own in scores:
        found = Predictions("binary", ("0", "1"), target, own[:, None], None, patient, patient)
        values.append(auroc(found).value)
        replicates.append(auroc.leaving_out(found, block, block.max() + 1))
    counts = patient.max() + 1, auroc.rests_on(found)
    return SeedScores(np.array(values), np.array(replicates), *counts, seeded=len(scores) > 1)


@dataclass
class Design:
    encoders: int = 4
    gap: float = 0.2
    """In signal, from one encoder to the next."""
    seed_sd: float = 0.05
    patients: int = 13
    mixed: bool = False
    """Whether the order is reversed on the last data set."""

    def signals(self):
        """[tasks, encoders]"""
        signals = np.tile(0.5 + self.gap * np.arange(self.encoders)[::-1], (4, 1))
        if self.mixed:
            signals[-1] = signals[-1, ::-1]
        return signals

    def study(self, rng):
        # The seeds' noise is the same on every task, as that of pre-training is.
        luck = rng.normal(0, self.seed_sd, (self.encoders, SEEDS, 1))
        patient = np.repeat(np.arange(self.patients), CLIPS)
        by_patient = 0.4 * rng.normal(size=(self.encoders, self.patients))[:, patient]

        def runs(signals, samples):
            shared = 0.7 * rng.normal(size=samples)
            for signal, own in zip(signals, luck, strict=True):
                yield signal + own, shared + 0.7 * rng.normal(size=samples)

        first, second, third, fourth = self.signals()
        tasks = []
        for name, signals in (("polyp", first), ("blood", second)):
            target = (np.arange(len(patient)) % CLIPS < 6).astype(int)
            scores = [
                auroc_score(target, (signal + own) * target + noise, patient)
                for (signal, noise), own in zip(runs(signals, len(target)), by_patient, strict=True)
            ]
            tasks.append(TaskScores(name, "clips", scores))
        target = np.arange(60) % 2
        scores = [
            auroc_score(target, signal * target + noise, np.arange(60))
            for signal, noise in runs(third, 60)
        ]
        tasks.append(TaskScores("class", "images", scores))
        scores = [mean_score(expit(signal + 1.5 * noise)) for signal, noise in runs(fourth, 100)]
        return [*tasks, TaskScores("outline", "outlines", scores)]

    def simulate(self, runs):
        """Coverage, of all encoders and of the one that is covered least; and the leaders named."""
        rng = np.random.default_rng(0)
        truth = SHARES @ rankdata(-self.signals(), axis=1)
        is_best = truth < np.sort(truth)[1]
        covered, by_percentiles, widths, leaders = [], [], [], []
        for _ in range(runs):
            tasks = self.study(rng)
            found = rank_encoders(tasks, 5, RESAMPLES)
            covered.append((found.low <= truth + 1e-9) & (truth - 1e-9 <= found.high))
            widths.append(found.high - found.low)
            leaders.append(found.overall.first >= LEADS_FROM)
            resampled = np.mean(list(resampled_ranks(tasks, RESAMPLES).values()), axis=0)
            low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
            by_percentiles.append((low <= truth + 1e-9) & (truth - 1e-9 <= high))
        return pd.Series(
            {
                "coverage": np.mean(covered),
                "least": np.mean(covered, axis=0).min(),
                "width": np.mean(widths),
                "percentiles": np.mean(by_percentiles),
                "their least": np.mean(by_percentiles, axis=0).min(),
                "true leader": np.array(leaders)[:, is_best].any(axis=1).mean(),
                "false leader": np.array(leaders)[:, ~is_best].any(axis=1).mean(),
            }
        )
