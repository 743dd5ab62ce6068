"""Facts that go beside a probe's scores, and that depend on the samples alone."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from endostride.formats.scores import Fact
from endostride.metrics import metric_named
from endostride.tasks.samples import Samples


def about_labels(samples: Samples, split: str) -> Iterator[Fact]:
    unknown = samples.in_split(split) & ~samples.labelled
    train = samples.where(samples.in_split("train") & samples.labelled)
    task, scored = samples.task, samples.of(split)
    if task.has_strides:  # Which clips have a label depends on the stride.
        yield Fact("unlabelled_clips", float(unknown.sum()), split=split)
    else:
        yield Fact("training_videos", float(train.table["video"].nunique()), split="train")
    if task.kind in ("multiclass", "ordinal") and task.level in ("clip", "frame") and len(train):
        by_clock = scored.predictions(np.eye(len(samples.classes))[_by_clock(train, scored)])
        for name in dict.fromkeys([task.metric, *{"v_f1"}.intersection(task.metrics)]):
            metric = metric_named(name, task.kind)
            assert metric
            yield Fact(f"{name}_time_only", *metric(by_clock), split)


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


def _by_clock(train: Samples, scored: Samples) -> np.ndarray:
    """The commonest training class at each second. A model can learn this much without looking,
    where classes keep their order, as the phases of an operation do."""
    usual = pd.crosstab(train.table["time"].round(), train.target).idxmax(axis=1)
    return usual.reindex(scored.table["time"].round(), method="nearest").to_numpy(np.int64)


def similarity(natural: Samples, reordered: Samples) -> Fact:
    """The mean cosine between each test clip and its reordered self, about the test mean."""
    test, name = natural.in_split("test"), "cosine_to_natural_order"
    if test.sum() < 2:
        return Fact(name, math.nan, "the test split has fewer than 2 clips")
    centre = natural.vectors[test].mean(axis=0)
    first, second = natural.vectors[test] - centre, reordered.vectors[test] - centre
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return Fact(name, float(np.mean((first * second).sum(axis=1) / np.maximum(lengths, 1e-12))))
