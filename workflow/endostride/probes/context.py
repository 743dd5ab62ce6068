"""Facts that go beside a probe's scores, and that depend on the samples alone."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from endostride.formats.scores import Fact
from endostride.metrics import Predictions, metric_named
from endostride.metrics.clock import CLOCKS, PARTS_OF_A_VIDEO, SECONDS_IN_A_PART, usual_at
from endostride.tasks.samples import Samples

_CLOCKED = ("v_f1", "withdrawal_error")
"""Besides a task's own metric, and those of every task over time."""


def about_labels(samples: Samples, split: str) -> Iterator[Fact]:
    unknown = samples.in_split(split) & ~samples.labelled
    train = samples.where(samples.in_split("train") & samples.labelled)
    if samples.task.has_strides:  # Which clips have a label depends on the stride.
        yield Fact("unlabelled_clips", float(unknown.sum()), split=split)
    else:
        yield Fact("training_videos", float(train.table["video"].nunique()), split="train")


def clocks(samples: Samples, split: str) -> Iterator[Fact]:
    task = samples.task
    if not (task.is_over_time and samples.of("train").labelled.any()):
        return
    metrics = {name: metric_named(name, task.kind) for name in (task.metric, *task.metrics)}
    for suffix, answers in zip(CLOCKS, by_clock(samples, split), strict=True):
        for name, metric in metrics.items():
            if (
                metric
                and not metric.is_reference
                and (metric.over_time or name in (task.metric, *_CLOCKED))
            ):
                yield Fact(name + suffix, *metric(answers), split)


def by_clock(samples: Samples, split: str) -> Iterator[Predictions]:
    """The usual training class at each sample's moment, by each of CLOCKS."""
    task, table, scored = samples.task, samples.table, samples.of(split)
    lengths = table.groupby("video")["end"].transform("max") + 1
    elapsed = table["time"].round() if task.clock_by_second else table["time"] // SECONDS_IN_A_PART
    for moments in map(np.asarray, (elapsed, table["centre"] * PARTS_OF_A_VIDEO // lengths)):
        answers = np.zeros((len(scored), len(np.atleast_2d(samples.target.T))), int)
        for column, target in enumerate(np.atleast_2d(samples.target.T)):
            if (known := samples.in_split("train") & ~np.isnan(target)).any():
                asked = moments[samples.in_split(split)]
                answers[:, column] = usual_at(moments[known], target[known], asked)
        several = task.kind == "multilabel"
        yield scored.predictions(
            answers - 0.5 if several else np.eye(len(samples.classes))[answers[:, 0]]
        )


def site_alone(samples: Samples, split: str) -> Iterator[Fact]:
    """What knowing the site, and its share of each class in train, would score."""
    task, scored = samples.task, samples.of(split)
    train = samples.where(samples.in_split("train") & samples.labelled)
    if not (task.labels.columns and train.table["site"].nunique() > 1):
        return
    present = (
        train.target
        if task.kind == "multilabel"
        else np.eye(len(samples.classes))[train.target.astype(int)]
    )
    shares = pd.DataFrame(present).groupby(train.table["site"]).mean()
    overall = np.nanmean(present, axis=0)
    scores = shares.reindex(scored.table["site"]).fillna(dict(enumerate(overall))).to_numpy()
    # Above or below the usual share, as a probe that weighs the classes equally would decide.
    by_site = scored.predictions(scores - overall)
    for name in ["auroc"] if task.kind == "binary" else dict.fromkeys([task.metric, task.merit]):
        if metric := metric_named(name, task.kind):
            yield Fact(f"{name}_site_only", *metric(by_site), split)


def similarity(natural: Samples, reordered: Samples) -> Fact:
    """The mean cosine between each test clip and its reordered self, about the test mean."""
    test, name = natural.in_split("test"), "cosine_to_natural_order"
    if test.sum() < 2:
        return Fact(name, math.nan, "the test split has fewer than 2 clips")
    centre = natural.vectors[test].mean(axis=0)
    first, second = natural.vectors[test] - centre, reordered.vectors[test] - centre
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return Fact(name, float(np.mean((first * second).sum(axis=1) / np.maximum(lengths, 1e-12))))
