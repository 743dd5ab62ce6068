"""Computes the numbers that are reported beside a probe's scores, from the samples alone."""

import math
from collections.abc import Iterator

import numpy as np

from endostride.formats.scores import Fact
from endostride.tasks.samples import Samples


def about_labels(samples: Samples, split: str) -> Iterator[Fact]:
    """Yields how many clips of `split` have no label.

    For a task of frames or boxes, it yields how many training videos have one.
    """
    if samples.task.has_strides:  # Which clips have a label depends on the stride.
        unlabelled = samples.in_split(split) & ~samples.labelled
        yield Fact("unlabelled_clips", float(unlabelled.sum()), split=split)
    else:
        train = samples.table[samples.in_split("train") & samples.labelled]
        yield Fact("training_videos", float(train["video"].nunique()), split="train")


def training_patients(samples: Samples) -> Fact:
    """Returns how many patients have a labelled sample in training."""
    train = samples.table[samples.in_split("train") & samples.labelled]
    return Fact("training_patients", float(train["patient"].nunique()), split="train")


def similarity(natural: Samples, reordered: Samples) -> Fact:
    """Returns the mean cosine between each test clip and the same clip with reordered frames.

    Both embeddings are taken about the mean of the natural test clips.
    """
    name = "cosine_to_natural_order"
    test = natural.in_split("test")
    if test.sum() < 2:
        return Fact(name, math.nan, "the test split has fewer than 2 clips")
    centre = natural.vectors[test].mean(axis=0)
    first = natural.vectors[test] - centre
    second = reordered.vectors[test] - centre
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    cosines = (first * second).sum(axis=1) / np.maximum(lengths, 1e-12)
    return Fact(name, float(np.mean(cosines)))
