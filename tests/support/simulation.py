"""Stride studies on made-up features, with REAL-Colon's videos and with probes really fitted."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from endostride.datasets.splits import deal
from endostride.formats.dataset import Video
from endostride.metrics import Predictions
from endostride.metrics.binary import METRICS
from endostride.metrics.folds import over_folds, replicates
from endostride.metrics.intervals import Sample, difference_interval

SECONDS_PER_CLIP, WIDTH, SEEDS, SEED_SD = 45, 6, 3, 0.05


class Cohort:
    """Each video has its real length, and its real share of frames with a polyp."""

    def __init__(self, reference):
        folder = reference / "data/real-colon"
        info = pd.read_csv(folder / "video_info.csv", index_col=0)
        polyp = pd.read_csv(folder / "annotation_coverage.csv", index_col=0)["n_polyp_frames"]
        clips, positives = (
            np.ceil(frames / info["fps"] / SECONDS_PER_CLIP).astype(int)
            for frames in (info["num_frames"], polyp)
        )
        self.names, self.video = info.index.to_numpy(), np.repeat(np.arange(len(info)), clips)
        self.target = np.concatenate([np.arange(clips[v]) < positives[v] for v in self.names]) * 1
        self._found = {name: ["polyp"] * bool(positives[name]) for name in self.names}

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
        """The AUROC of a ridge probe, and its replicates."""
        patients = self.names[np.any([tested for tested, _ in tests], axis=0)].tolist()
        values, spreads = [], []
        for tested, train in tests:
            known, new = features[train[self.video]], tested[self.video]
            known = known - known.mean(axis=0)
            weights = np.linalg.solve(
                known.T @ known + np.eye(WIDTH), known.T @ self.target[train[self.video]]
            )
            target, score, video = self.target[new], features[new] @ weights, self.video[new]
            ranks = rankdata(score)[target == 1]
            values.append((ranks.mean() - (len(ranks) + 1) / 2) / (len(target) - len(ranks)))
            p = Predictions("binary", (), target, score[:, None], None, video, self.names[video])
            spreads.append(replicates(p, {"auroc": METRICS["auroc"]}, {}, patients)["auroc"])
        with_polyp = sum(bool(self._found[name]) for name in patients)
        return over_folds(values), over_folds(spreads), len(patients), with_polyp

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
            first, second = (
                Sample(*map(np.array, list(zip(*each, strict=True))[:2]), *each[0][2:], folds=folds)
                for each in columns
            )
            encoders.append(first.plus(second, scale=0.5))
        return difference_interval(encoders[1], encoders[0], 5)

    def simulate(self, runs, folds, signal, gain=0.0):
        """The share of intervals that exclude zero, the mean Δ, and the mean detectable Δ."""
        rng = np.random.default_rng(0)
        found = pd.DataFrame([self.primary(rng, folds, signal, gain) for _ in range(runs)])
        assert found["low"].notna().all()
        claimed = ((found["low"] > 0) | (found["high"] < 0)).mean()
        return claimed, found["mean"].mean(), found["detectable"].mean()
