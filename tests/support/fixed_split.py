"""Test sets of a fixed split. Each world draws the predictions of two equally good classifiers."""

import numpy as np
import pandas as pd

from endostride.metrics import Predictions, metric_named
from endostride.metrics.folds import estimate
from endostride.metrics.intervals import difference_interval, score_interval
from support.cross_validation import MIN_PATIENTS, sample_of

MANY_PATIENTS = 20_000
"""A metric of this many counts as the true value."""


def _predictions(kind, classes, target, scores, predicted, patient):
    names = tuple(map(str, range(classes)))
    return Predictions(kind, names, target, scores, predicted, patient, patient)


def _ordered(classes, target, predicted, patient):
    return _predictions("ordinal", classes, target, np.zeros((len(target), 0)), predicted, patient)


def _yes_or_no(target, score, patient):
    scores = np.column_stack([-score, score])
    return _predictions("binary", 2, target, scores, (score > 0).astype(int), patient)


def _two_scores(signal, noise):
    """Returns two scores that share most of their noise. `noise` draws it."""
    shared = noise()
    return [signal + 0.8 * shared + 0.6 * noise() for _ in range(2)]


def phases(reference):
    """Returns a world of Cholec80's 40 test videos with a real model's answers, every 10 seconds.

    Videos are drawn with replacement, and each classifier mends up to 40 % of the errors in each
    phase of a video. The phases count as ordered.
    """

    def read(part, number):
        path = reference / f"data/cholec80-phases/{part}/video{number}-phase.txt"
        return pd.read_csv(path, sep="\t", header=None)[1].to_numpy(np.int8)[::10]

    truths = [read("truth", number) for number in range(41, 81)]
    answers = [read("predicted", number) for number in range(41, 81)]

    def world(rng, count):
        drawn = rng.integers(len(truths), size=count)
        target = np.concatenate([truths[number] for number in drawn])
        said = np.concatenate([answers[number] for number in drawn])
        patient = np.repeat(np.arange(count), [len(truths[number]) for number in drawn])
        pair = []
        for _ in range(2):
            mended = rng.random(len(target)) < rng.uniform(0, 0.4, (count, 7))[patient, target]
            pair.append(_ordered(7, target, np.where(mended, target, said), patient))
        return pair

    return world


def grades(rng, count):
    """One of four grades for each video. The highest is in 5 % of them."""
    target = rng.choice(4, count, p=[0.45, 0.3, 0.2, 0.05])
    seen = target + rng.normal(0, 0.5, count)
    answers = np.round(seen + rng.normal(0, 0.5, (2, count))).clip(0, 3).astype(int)
    return [_ordered(4, target, said, np.arange(count)) for said in answers]


def clips(rng, count):
    """30 clips for each patient. Two in three have a polyp, which is in view for a varying time."""
    patient = np.repeat(np.arange(count), 30)
    length = rng.lognormal(1.2, 0.9, count).clip(1, 28) * (np.arange(count) % 3 < 2)
    target = (np.tile(np.arange(30), count) < length[patient]).astype(int)

    def noise():
        polyp = rng.normal(0, 0.8, count)[patient]
        level = rng.normal(0, 0.6, count)[patient]
        return target * polyp + level + rng.normal(size=len(target))

    return [_yes_or_no(target, score, patient) for score in _two_scores(2 * target - 1, noise)]


def diagnoses(rng, count, separation=1.5):
    """One yes/no label for each video. Two in five are positive."""
    patient = np.arange(count)
    target = (patient % 5 < 2).astype(int)
    scores = _two_scores(separation * (target - 0.5), lambda: rng.normal(size=count))
    return [_yes_or_no(target, score, patient) for score in scores]


def tools(rng, count):
    """Four labels on 20 clips for each patient. The rarest is in 15 % of the patients."""
    patient = np.repeat(np.arange(count), 20)
    used = rng.random((count, 4)) < [1, 0.9, 0.6, 0.15]
    target = (used[patient] & (rng.random((len(patient), 4)) < 0.3)).astype(float)

    def noise():
        tool = rng.normal(0, 0.6, (count, 4))[patient]
        level = rng.normal(0, 0.4, (count, 4))[patient]
        return target * tool + level + rng.normal(size=target.shape)

    return [
        _predictions("multilabel", 4, target, scores, (scores > 0).astype(int), patient)
        for scores in _two_scores(2 * target - 1, noise)
    ]


def true_value(world, name):
    predictions = world(np.random.default_rng(0), MANY_PATIENTS)[0]
    return metric_named(name, predictions.kind)(predictions).value


def drawn_samples(world, count, name, runs, seed):
    """Yields for each study of `count` patients the two classifiers' samples of a metric."""
    rng = np.random.default_rng(seed)
    for _ in range(runs):
        pair = world(rng, count)
        metric = metric_named(name, pair[0].kind)
        found = [estimate({name: metric}, [side], list(range(count)))[name] for side in pair]
        yield [sample_of(side, metric) for side in found]


def rates(world, count, name, truth, runs, seed=0):
    """Returns how often a score gets an interval, how often that covers `truth`, its median
    width, and how often a tested difference between the two classifiers is called real."""
    scores = []
    differences = []
    for first, second in drawn_samples(world, count, name, runs, seed):
        scores.append(score_interval(first, MIN_PATIENTS))
        differences.append(difference_interval(first, second, MIN_PATIENTS))
    given = pd.DataFrame(scores).dropna(subset="low")
    return {
        "given": len(given) / runs,
        "coverage": ((given["low"] <= truth) & (truth <= given["high"])).mean(),
        "width": (given["high"] - given["low"]).median(),
        "false": (pd.DataFrame(differences)["p"].dropna() < 0.05).mean(),
    }
