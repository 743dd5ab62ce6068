"""Ways to get from an encoder to predictions. `config.parts.PROBES` lists them.

A probe fits on train, chooses on val, and scores every sample that is not in train. It computes no
test metric, and the test labels are hidden from it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from endostride.config.schema import ComputeSettings
from endostride.formats.scores import Fact

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples

GRID_SENTENCE = (
    "for up to {{ epochs | counted('epoch') }}, with a learning rate of "
    "{{ learning_rate | joined('or') }} and a weight decay of {{ weight_decay | joined('or') }}."
)
"""Ends the methods' sentence of a probe that trains a network."""
_CLEARLY = 0.005


class Fit(NamedTuple):
    scores: np.ndarray | None
    """[N, C] for `samples.held_out`. The highest class is the answer. A yes/no answer is made from
    these by a threshold; a multilabel task's are 0 where yes and no are equally likely.
    None for a diagnostic that predicts nothing."""
    facts: Sequence[Fact] = ()
    note: str = ""
    """What to beware of."""
    chosen: Mapping[str, Any] = MappingProxyType({})
    """The settings that it chose from a grid, each as a grid of that one value."""


class CannotFit(Exception):
    """Says why. The scores are then undefined, and the study goes on."""


class Workplace(NamedTuple):
    """For a probe that trains a network."""

    folder: Path
    """Its own, and kept between attempts."""
    seed: int
    encoder: Path
    plugin: str | None
    """The code that the config names for the encoder, if any."""
    features: Path | None
    """Where a probe that changes the encoder leaves the new embeddings, if they are wanted."""
    device: str
    gpus: int
    threads: int
    compute: ComputeSettings


def training_samples(samples: Samples) -> Samples:
    """Those with a label, if there is anything to learn from them."""
    train = samples.where(samples.in_split("train") & samples.labelled)
    if not len(train):
        raise CannotFit(f"no training clip has a {samples.task.name} label")
    if all(len(np.unique(each[~np.isnan(each)])) < 2 for each in np.atleast_2d(train.target.T)):
        raise CannotFit("the training clips are all of one class")
    return train


def trial_fact(samples: Samples, trial: str, merit: float, note: str = "") -> Fact:
    from endostride.metrics import metric_named

    metric = metric_named(samples.task.merit, samples.task.kind)
    value = merit if metric and metric.higher_is_better else -merit
    return Fact(f"trial_{samples.task.merit}", value, note, "val", trial=trial)


def at_the_end(name: str, merits: Mapping[float, float]) -> list[Fact]:
    """If the best of a grid's values is at one of its ends, and clearly better than the next."""
    values = sorted(merits)
    for end, inner in zip((values[0], values[-1]), (values[1:2], values[-2:-1]), strict=True):
        if inner and merits[end] == max(merits.values()) > merits[inner[0]] + _CLEARLY:
            return [Fact("at_grid_end", end, f"{name} was chosen at the end of its grid", "val")]
    return []


def label_by_label(train: Samples) -> list[tuple[np.ndarray, np.ndarray]]:
    """For a multilabel task: which samples have each label, as a mask, and their 1 or 0."""
    return [(~np.isnan(each), each[~np.isnan(each)].astype(np.int64)) for each in train.target.T]
