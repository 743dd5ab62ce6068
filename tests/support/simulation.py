"""Stride studies on made-up features, with REAL-Colon's videos and with probes really fitted."""

import numpy as np
import pandas as pd

from endostride.datasets.splits import deal
from endostride.formats.dataset import Video
from endostride.metrics import Predictions
from endostride.metrics.binary import METRICS
from endostride.metrics.folds import estimate
from endostride.metrics.intervals import SeedScores, difference_interval
from support.cross_validation import real_colon_clips

SECONDS_PER_CLIP = 45
WIDTH = 6
SEEDS = 3
SEED_SD = 0.05


class Cohort:
    """Each video has its real length, and its real share of frames with a polyp."""

    def __init__(self, reference):
        counts = real_colon_clips(reference, SECONDS_PER_CLIP)
        self.names = counts.index.to_numpy()
        self.video = np.repeat(np.arange(len(counts)), counts["clips"])
        targets = [np.arange(row.clips) < row.positives for row in counts.itertuples()]
        self.target = np.concatenate(targets).astype(int)
        self._found = {name: ["polyp"] * bool(n) for name, n in counts["positives"].items()}

    def tests(self, folds, seed):
        """For each fold, the videos that are tested and those that train."""
        if folds == 1:  # The authors' split.
            number = np.array([int(name[-3:]) for name in self.names])
            return [(number > 12, number <= 10)]
        videos = [Video(name=n, patient=n, site=n[:3], source=n, fingerprint=n) for n in self.names]
        fold_of, parts = {}, dict.fromkeys(map(str, range(folds)), 1)
        deal(fold_of, videos, lambda video: self._found[video.name], parts, seed)
        tested = [np.array([fold_of[name] == part for name in self.names]) for part in parts]
        return [(each, ~each) for each in tested]

    def noise(self, rng):
        """Of patients, of their polyps, and of clips."""
        patient, polyp = rng.normal(size=(2, len(self.names), WIDTH))[:, self.video]
        return 0.4 * patient + 0.6 * polyp * self.target[:, None] + rng.normal(size=patient.shape)

    def score(self, features, tests):
        """Returns the `Estimate` of a ridge probe's AUROC."""
        folds = []
        for tested, train in tests:
            known = features[train[self.video]]
            centre = known.mean(axis=0)
            known = known - centre
            weights = np.linalg.solve(
                known.T @ known + np.eye(WIDTH), known.T @ self.target[train[self.video]]
            )
            new = tested[self.video]
            scores = (features[new] - centre) @ weights[:, None]
            video = self.video[new]
            folds.append(
                Predictions("binary", ("0", "1"), self.target[new], scores, None, video, video)
            )
        patients = np.flatnonzero(np.any([tested for tested, _ in tests], axis=0)).tolist()
        return estimate({"auroc": METRICS["auroc"]}, folds, patients)["auroc"]

    def primary(self, rng, folds, signal, gain):
        """The second encoder, whose signal is `gain` higher, minus the first; over two columns."""
        tests, shared = self.tests(folds, int(rng.integers(1000))), self.noise(rng)
        encoders = []
        for level in (signal, signal + gain):
            own, columns = 0.8 * shared + 0.5 * self.noise(rng), [[], []]
            for quality in rng.normal(level, SEED_SD, SEEDS):
                features = own + 0.25 * self.noise(rng)
                features[:, 0] += quality * self.target
                for column in columns:
                    column.append(self.score(features + rng.normal(0, 0.3, own.shape), tests))
            first, second = (_over_seeds(column, folds) for column in columns)
            encoders.append(first.plus(second, scale=0.5))
        return difference_interval(encoders[1], encoders[0], 5)

    def simulate(self, runs, folds, signal, gain=0.0):
        """The share of intervals that exclude zero, the mean Δ, and the mean detectable Δ."""
        rng = np.random.default_rng(0)
        found = pd.DataFrame([self.primary(rng, folds, signal, gain) for _ in range(runs)])
        assert found["low"].notna().all()
        claimed = ((found["low"] > 0) | (found["high"] < 0)).mean()
        return claimed, found["mean"].mean(), found["detectable"].mean()


def _over_seeds(estimates, folds):
    values = np.array([found.value for found in estimates])
    replicates = np.array([found.replicates for found in estimates])
    return SeedScores(
        values, replicates, estimates[0].patients, estimates[0].informative, folds=folds
    )
