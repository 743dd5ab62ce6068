"""Changes to the samples that take the signal away, or that ask for a shortcut."""

from dataclasses import replace

import numpy as np
import pandas as pd

from endostride.probes import CannotFit
from endostride.tasks.samples import Samples

IDENTITIES = ("video", "site")
SHIFTS = 20
_MOST_IDENTITY_CLIPS, _MOST_IDENTITY_VIDEOS = 10_000, 100


def shuffled_labels(samples: Samples, draw: int = 0) -> Samples:
    """Each video's labels, shifted in time and wrapped around.

    That keeps their runs. Shuffling single clips would not: neighbouring clips look alike, so the
    scores would vary far less than they do with no signal. A label that does not change within a
    video is swapped between the videos of a split instead.
    """
    target, rng = samples.target.copy(), np.random.default_rng(draw)
    known = samples.labelled & ~samples.in_split("external")  # They must use up no draws.
    videos = [rows[known[rows]] for rows in samples.by_video().values()]
    videos = [rows for rows in videos if len(rows)]
    if any(not np.array_equal(target[rows[1:]], target[rows[:-1]], True) for rows in videos):
        for rows in videos:
            target[rows] = np.roll(target[rows], rng.integers(len(rows)), axis=0)
        return replace(samples, target=target)
    split_of = samples.table["split"].to_numpy()
    for split in np.unique(split_of):
        group = [rows for rows in videos if split_of[rows[0]] == split]
        for rows, other in zip(group, rng.permutation(len(group)), strict=True):
            target[rows] = samples.target[group[other][0]]
    return replace(samples, target=target)


def video(samples: Samples) -> Samples:
    """Which test video is this? To be fitted on each one's first half, and scored on its second."""
    samples = samples.of("test")
    # The cost grows with the videos times their clips, and a shortcut shows among a hundred too.
    names = samples.table["video"].unique()
    names = names[:: -(-len(names) // _MOST_IDENTITY_VIDEOS) or 1]
    samples = samples.where(samples.table["video"].isin(names).to_numpy())
    table = samples.table
    middle = table.groupby("video")["end"].transform("max") / 2
    early, late = table["end"] < middle, table["start"] >= middle
    in_both = table["video"].isin(set(table["video"][early]) & set(table["video"][late]))
    halves = replace(samples, table=table.assign(split=np.where(early, "train", "test")))
    return _identity(halves.where((early | late) & in_both), "video")


def site(samples: Samples) -> Samples:
    """Which site is this new patient from?"""
    samples = samples.of("train", "val", "test")
    sites = samples.table["site"]
    return _identity(samples.where(sites.isin(sites[samples.in_split("train")].dropna())), "site")


def _identity(samples: Samples, column: str) -> Samples:
    if samples.of("test").table[column].nunique() < 2:
        raise CannotFit(f"fewer than 2 {column}s have clips to fit on and other clips to score")
    target, classes = pd.factorize(samples.table[column], sort=True)
    train, kept = np.flatnonzero(samples.in_split("train")), ~samples.in_split("train")
    kept[train[:: 1 + len(train) // _MOST_IDENTITY_CLIPS]] = True
    return replace(samples, classes=tuple(classes), target=target.astype(float)).where(kept)
