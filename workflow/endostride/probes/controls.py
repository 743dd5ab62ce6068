"""Changes the samples for a control, so that a probe's score can be judged.

Shuffled labels take the signal away. An identity task asks which video or site a sample is from,
which shows whether the features offer that shortcut.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from endostride.probes import CannotFit
from endostride.tasks.samples import Samples

IDENTITIES = ("video", "site")
SHIFTS = 20
"""How many times the labels are shuffled."""
_MOST_IDENTITY_CLIPS = 10_000
_MOST_IDENTITY_VIDEOS = 100


def shuffled_labels(samples: Samples, draw: int = 0) -> Samples:
    """Returns the samples with each video's labels shifted in time and wrapped around.

    That keeps their runs. Shuffling single clips would not: neighbouring clips look alike, so the
    scores would vary far less than they do with no signal. A label that does not change within a
    video is swapped between the videos of a split instead.
    """
    target = samples.target.copy()
    rng = np.random.default_rng(draw)
    known = samples.labelled & ~samples.in_split("external")  # They must use up no draws.
    videos = [rows[known[rows]] for rows in samples.by_video().values()]
    videos = [rows for rows in videos if len(rows)]
    if any(_changes(target[rows]) for rows in videos):
        for rows in videos:
            target[rows] = np.roll(target[rows], rng.integers(len(rows)), axis=0)
        return replace(samples, target=target)
    split_of = samples.table["split"].to_numpy()
    for split in np.unique(split_of):
        group = [rows for rows in videos if split_of[rows[0]] == split]
        for rows, other in zip(group, rng.permutation(len(group)), strict=True):
            target[rows] = samples.target[group[other][0]]
    return replace(samples, target=target)


def _changes(target: np.ndarray) -> bool:
    """Tells whether any sample's target differs from that of the sample before."""
    return not np.array_equal(target[1:], target[:-1], equal_nan=True)


def video(samples: Samples) -> Samples:
    """Returns the task of telling which test video a clip is from.

    It is fitted on the first half of each video, and scored on the second.
    """
    samples = samples.of("test")
    # The cost grows with the videos times their clips, and a shortcut shows among a hundred too.
    names = samples.table["video"].unique()
    step = max(1, math.ceil(len(names) / _MOST_IDENTITY_VIDEOS))
    samples = samples.where(samples.table["video"].isin(names[::step]).to_numpy())
    table = samples.table
    middle = table.groupby("video")["end"].transform("max") / 2
    early = table["end"] < middle
    late = table["start"] >= middle
    in_both = table["video"].isin(set(table["video"][early]) & set(table["video"][late]))
    halves = replace(samples, table=table.assign(split=np.where(early, "train", "test")))
    return _identity(halves.where((early | late) & in_both), "video")


def site(samples: Samples) -> Samples:
    """Returns the task of telling which of the training sites a new patient is from."""
    samples = samples.of("train", "val", "test")
    sites = samples.table["site"]
    training_sites = sites[samples.in_split("train")].dropna()
    return _identity(samples.where(sites.isin(training_sites)), "site")


def _identity(samples: Samples, column: str) -> Samples:
    """Returns the samples with `column` as their label, and train thinned out if it is large."""
    if samples.of("test").table[column].nunique() < 2:
        raise CannotFit(f"fewer than 2 {column}s have clips to fit on and other clips to score")
    target, classes = pd.factorize(samples.table[column], sort=True)
    train = np.flatnonzero(samples.in_split("train"))
    step = 1 + len(train) // _MOST_IDENTITY_CLIPS
    kept = ~samples.in_split("train")
    kept[train[::step]] = True
    return replace(samples, classes=tuple(classes), target=target.astype(float)).where(kept)
