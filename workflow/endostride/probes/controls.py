"""Changes to the samples that take the signal away, or that ask for a shortcut."""

from dataclasses import replace

import numpy as np
import pandas as pd

from endostride.probes import CannotFit
from endostride.tasks.samples import Samples

IDENTITIES = ("video", "site")
_MOST_IDENTITY_CLIPS = 10_000


def shuffled_labels(samples: Samples) -> Samples:
    """Shuffled within each split, so that class balance stays and nothing else does."""
    target, rng = samples.target.copy(), np.random.default_rng(0)
    for split in ("train", "val", "test"):
        chosen = samples.in_split(split) & samples.labelled
        target[chosen] = rng.permutation(target[chosen])
    return replace(samples, target=target)


def video(samples: Samples) -> Samples:
    """Which test video is this? To be fitted on each one's first half, and scored on its second."""
    samples = samples.of("test")
    table = samples.table
    middle = table.groupby("video")["end"].transform("max") / 2
    early, late = table["end"] < middle, table["start"] >= middle
    in_both = table["video"].isin(set(table["video"][early]) & set(table["video"][late]))
    halves = replace(samples, table=table.assign(split=np.where(early, "train", "test")))
    return _identity(halves.where((early | late) & in_both), "video")


def site(samples: Samples) -> Samples:
    """Which site is this new patient from?"""
    sites = samples.table["site"]
    return _identity(samples.where(sites.isin(sites[samples.in_split("train")].dropna())), "site")


def _identity(samples: Samples, column: str) -> Samples:
    if samples.of("test").table[column].nunique() < 2:
        raise CannotFit(f"fewer than 2 {column}s have clips to fit on and other clips to score")
    target, classes = pd.factorize(samples.table[column], sort=True)
    train, kept = np.flatnonzero(samples.in_split("train")), ~samples.in_split("train")
    kept[train[:: 1 + len(train) // _MOST_IDENTITY_CLIPS]] = True
    return replace(samples, classes=tuple(classes), target=target.astype(float)).where(kept)
