"""Facts that go beside a probe's scores, and that depend on the samples alone."""

import math
from collections.abc import Iterator

import numpy as np

from endostride.formats.scores import Fact
from endostride.tasks.samples import Samples


def about_labels(samples: Samples, split: str) -> Iterator[Fact]:
    unknown = samples.in_split(split) & ~samples.labelled
    train = samples.where(samples.in_split("train") & samples.labelled)
    if samples.task.has_strides:  # Which clips have a label depends on the stride.
        yield Fact("unlabelled_clips", float(unknown.sum()), split=split)
    else:
        yield Fact("training_videos", float(train.table["video"].nunique()), split="train")


def training_patients(samples: Samples) -> Fact:
    """Returns how many patients have a labelled sample in training."""
    train = samples.table[samples.in_split("train") & samples.labelled]
    return Fact("training_patients", float(train["patient"].nunique()), split="train")


def similarity(natural: Samples, reordered: Samples) -> Fact:
    """The mean cosine between each test clip and its reordered self, about the test mean."""
    test, name = natural.in_split("test"), "cosine_to_natural_order"
    if test.sum() < 2:
        return Fact(name, math.nan, "the test split has fewer than 2 clips")
    centre = natural.vectors[test].mean(axis=0)
    first, second = natural.vectors[test] - centre, reordered.vectors[test] - centre
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return Fact(name, float(np.mean((first * second).sum(axis=1) / np.maximum(lengths, 1e-12))))
