"""Cross-validated studies on made-up features, with probes that are fitted anew in each fold.

The noise is Gaussian, so each fitted probe's true AUROC and average precision are known.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from endostride.datasets.splits import deal
from endostride.formats.dataset import Video
from endostride.metrics import Predictions
from endostride.metrics.binary import METRICS
from endostride.metrics.folds import estimate
from endostride.metrics.intervals import SeedScores, difference_interval, score_interval
from endostride.metrics.ranking import auroc

WIDTH = 12
PATIENT_SD = 0.7
POLYP_SD = 0.6
PENALTIES = np.array([30, 1, 0.03])
"""Val chooses one in each fold, so the scale of the scores differs widely between folds."""
SIGNAL = 1.6
DEALS = 40
MIN_PATIENTS = 5


def dealt(has_polyp, shares, seed):
    """Returns each patient's part [P], by the product's own stratified deal."""
    names = [f"p{number:03}" for number in range(len(has_polyp))]
    videos = [Video(name=name, patient=name, source=name, fingerprint=name) for name in names]
    findings = {name: ["polyp"] * int(found) for name, found in zip(names, has_polyp, strict=True)}
    part_of = {}
    deal(part_of, videos, lambda video: findings[video.name], shares, seed)
    return np.array([part_of[name] for name in names])


def sample_of(found, metric, folds=1):
    """Makes the `SeedScores` of an `Estimate` that no seed changes."""
    return SeedScores(
        np.array([found.value]),
        found.replicates[None],
        found.patients,
        found.informative,
        seeded=False,
        limits=metric.limits,
        folds=folds,
        skewed=metric.skewed,
    )


class Fitted(NamedTuple):
    folds: list[Predictions]
    truth: dict[str, float]
    """What the folds' probes score on endless new patients, on average; by metric."""


@dataclass
class Design:
    clips: np.ndarray
    """[P]: how many each patient has."""
    positives: np.ndarray
    """[P]: how many of them show a polyp."""
    better_signal: float
    """That of the encoder which is really better."""
    site: np.ndarray | None = None
    """[P]. If it is given, each site is a fold. Otherwise there are five."""
    balanced: bool = True
    """Whether both classes weigh alike in the probe's loss, as in the linear probe's."""

    def __post_init__(self):
        self.patient = np.repeat(np.arange(len(self.clips)), self.clips)
        position = np.concatenate([np.arange(count) for count in self.clips])
        self.target = (position < self.positives[self.patient]).astype(int)
        self.names = np.array([f"p{number:03}" for number in range(len(self.clips))])

    @cached_property
    def deals(self):
        """Several ways to make the folds. Each fold is a mask of its test and of its val clips."""
        return [self._deal(seed) for seed in range(DEALS)]

    def _deal(self, seed):
        has_polyp = self.positives > 0
        fold_of = self.site
        if fold_of is None:
            fold_of = dealt(has_polyp, dict.fromkeys("12345", 1), seed)
        folds = []
        for fold in np.unique(fold_of):
            test = fold_of == fold
            parts = dealt(has_polyp[~test], {"train": 0.8, "val": 0.2}, f"{seed}/{fold}")
            val = np.zeros_like(test)
            val[~test] = parts == "val"
            folds.append((test[self.patient], val[self.patient]))
        return folds

    def noise(self, rng):
        """Returns [N, WIDTH]: that of patients, of their polyps, and of clips."""
        patient, polyp = rng.normal(size=(2, len(self.clips), WIDTH))[:, self.patient]
        clip = rng.normal(size=patient.shape)
        return PATIENT_SD * patient + POLYP_SD * polyp * self.target[:, None] + clip

    def fit(self, noise, signal, folds):
        """Fits a probe in each fold, to features whose first is higher by `signal` in a polyp."""
        features = noise.copy()
        features[:, 0] += signal * self.target
        predictions = []
        truths = []
        for test, val in folds:
            train = ~test & ~val
            centre, offset, candidates = ridge(features[train], self.target[train], self.balanced)
            weights = candidates[1]
            if 0 < self.target[val].mean() < 1:
                merits = [auroc(self.target[val], features[val] @ each) for each in candidates]
                weights = candidates[np.argmax(merits)]
            score = (features[test] - centre) @ weights + offset
            patient = self.patient[test]
            predictions.append(
                Predictions(
                    kind="binary",
                    classes=("0", "1"),
                    target=self.target[test],
                    scores=np.column_stack([-score, score]),
                    predicted=(score > 0).astype(int),
                    video=patient,
                    patient=self.names[patient],
                )
            )
            truths.append(self._truth(signal * weights[0] / np.linalg.norm(weights)))
        auroc_truth, precision_truth = np.mean(truths, axis=0)
        return Fitted(predictions, {"auroc": auroc_truth, "average_precision": precision_truth})

    def _truth(self, separation):
        """Returns the AUROC and the average precision of a probe with weights of length 1."""
        negative_sd = np.sqrt(PATIENT_SD**2 + 1)
        positive_sd = np.hypot(negative_sd, POLYP_SD)
        recall = (np.arange(200) + 0.5) / 200
        threshold = separation - positive_sd * ndtri(recall)
        hits = self.target.mean() * recall
        false_alarms = (1 - self.target.mean()) * ndtr(-threshold / negative_sd)
        true_auroc = ndtr(separation / np.hypot(negative_sd, positive_sd))
        return true_auroc, np.mean(hits / (hits + false_alarms))

    def studies(self, runs, seed=0):
        """Yields five encoders for each study: two blind, two equally good, and a better one."""
        rng = np.random.default_rng(seed)
        for run in range(runs):
            folds = self.deals[run % DEALS]
            shared = self.noise(rng)
            first = 0.8 * shared + 0.6 * self.noise(rng)
            second = 0.8 * shared + 0.6 * self.noise(rng)
            encoders = [(first, 0), (second, 0), (first, SIGNAL), (second, SIGNAL)]
            encoders.append((second, self.better_signal))
            yield [self.fit(noise, signal, folds) for noise, signal in encoders]

    def sample(self, name, folds):
        found = estimate({name: METRICS[name]}, folds, self.names.tolist())[name]
        return sample_of(found, METRICS[name], len(folds))

    def simulate(self, runs, names=("auroc",)):
        """Returns a row of rates and means for each metric, through the product's intervals."""
        rows = []
        for encoders in self.studies(runs):
            for name in names:
                samples = [self.sample(name, encoder.folds) for encoder in encoders]
                truths = [encoder.truth[name] for encoder in encoders]
                rows.append({"metric": name} | outcome(samples, truths))
        return pd.DataFrame(rows).groupby("metric", sort=False).mean()


def outcome(samples, truths):
    """Returns what one study of `Design.studies` found, from each encoder's sample and truth."""
    blind, other_blind, good, other_good, better = samples
    truth = truths[2]
    score = score_interval(good, MIN_PATIENTS)
    gain = difference_interval(better, good, MIN_PATIENTS)
    return {
        "false, blind": difference_interval(other_blind, blind, MIN_PATIENTS).p < 0.05,
        "false, signal": difference_interval(other_good, good, MIN_PATIENTS).p < 0.05,
        "true gain": truths[4] - truth,
        "power": gain.p < 0.05 and gain.mean > 0,
        "bias": score.mean - truth,
        "coverage": score.low <= truth <= score.high,
    }


def ridge(features, target, balanced):
    """Returns the features' centre, the score there, and the weights for each of PENALTIES."""
    share = np.full(len(target), 1 / len(target))
    if balanced:
        share = 0.5 / np.bincount(target)[target]
    sign = 2 * target - 1
    centre = share @ features
    weighted = (features - centre).T * share
    covariance = weighted @ (features - centre)
    penalised = covariance + PENALTIES[:, None, None] * np.eye(WIDTH)
    return centre, share @ sign, np.linalg.inv(penalised) @ (weighted @ sign)


def polypgen(reference):
    """PolypGen's 13 patients, with a clip for every two frames."""
    folder = reference / "data/polypgen"
    frames = pd.read_csv(folder / "labels.csv").groupby(["video", "frame"])["polyp"].max()
    frames = frames.reset_index().merge(pd.read_csv(folder / "videos.csv"))
    counts = np.ceil(frames.groupby("patient")["polyp"].agg(["size", "sum"]) / 2).astype(int)
    return Design(counts["size"].to_numpy(), counts["sum"].to_numpy(), better_signal=3.0)


def real_colon_clips(reference, seconds):
    """Returns for each of REAL-Colon's 60 videos how many clips, and positive clips, it has."""
    folder = reference / "data/real-colon"
    info = pd.read_csv(folder / "video_info.csv", index_col=0)
    coverage = pd.read_csv(folder / "annotation_coverage.csv", index_col=0)
    frames = pd.DataFrame({"clips": info["num_frames"], "positives": coverage["n_polyp_frames"]})
    return np.ceil(frames.div(info["fps"] * seconds, axis=0)).astype(int)


def real_colon(reference):
    """REAL-Colon's 60 patients, with a clip for every minute."""
    counts = real_colon_clips(reference, seconds=60)
    return Design(counts["clips"].to_numpy(), counts["positives"].to_numpy(), better_signal=2.1)


def labelled_videos():
    """30 videos with one label each, of which 10 are positive."""
    return Design(np.ones(30, int), (np.arange(30) < 10).astype(int), better_signal=4.0)


def sites(sizes, normal_sites=0):
    """A fold for each site. A third of the patients have no polyp, nor has any of the last
    `normal_sites` sites."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(len(sizes)), sizes)
    clips = rng.integers(15, 50, len(site))
    positives = np.ceil(clips * rng.uniform(0.1, 0.4, len(site))).astype(int)
    positives[2::3] = 0
    positives[site >= len(sizes) - normal_sites] = 0
    return Design(clips, positives, better_signal=2.4, site=site)


def few_polyps():
    """15 patients, of whom 4 have a polyp, so that one of five folds has none."""
    positives = np.zeros(15, int)
    positives[:4] = 10
    return Design(np.full(15, 30), positives, better_signal=4.0)
