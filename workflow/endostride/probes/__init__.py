"""Ways to get from an encoder to predictions. `config.parts.PROBES` lists them.

A probe fits on train, chooses on val, and scores every sample that is not in train. It computes no
test metric, and the test labels are hidden from it.

A trial is one setting of a probe's grid, such as one learning rate. Its merit is the task's metric
on val, signed so that more is better. A fact is a number that is reported beside the scores.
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
    from endostride.probes.validation import Validation
    from endostride.tasks.samples import Samples

GRID_SENTENCE = (
    "for up to {{ epochs | counted('epoch') }}, with a learning rate of "
    "{{ learning_rate | joined('or') }} and a weight decay of {{ weight_decay | joined('or') }}."
)
"""Ends the methods' sentence of a probe that trains a network."""
_CLEAR_LEAD = 0.005
"""One trial is clearly better than another if its merit is higher by more than this."""


class Fit(NamedTuple):
    """What a probe returns: its scores, and what it found while it was fitted."""

    scores: np.ndarray | None
    """[N, C] for `samples.held_out`. The highest class is the answer. A yes/no answer is made from
    these by a threshold; a multilabel task's are 0 where yes and no are equally likely.
    None for a diagnostic that predicts nothing."""
    facts: Sequence[Fact] = ()
    note: str = ""
    """What to beware of."""
    chosen: Mapping[str, Any] = MappingProxyType({})
    """The settings that it chose from a grid, each as a grid of that one value."""
    maps: np.ndarray | None = None
    """Where it finds each label, for a target that has a place in the frame: logits
    [N, C, rows, columns] on the encoder's grid of tokens."""
    out_of_fold: Validation | None = None
    """Its scores at the chosen settings, if it has cross-validated train and val to choose them."""


class CannotFit(Exception):
    """The samples do not allow a fit. The scores are then undefined, and the study goes on."""


class FitEnvironment(NamedTuple):
    """The folders, the seed and the hardware that a probe may use."""

    folder: Path
    """The probe's own folder, which is kept between attempts."""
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
    grids: Path | None = None
    """For the probe of outlines and boxes: the folder of the encoder's kept grids of tokens, if
    other fits read them too."""
    embeddings: tuple[Path, str] | None = None
    """For the same probe, if other tasks embed its frames: the folder that holds the encoder's
    embeddings, and the id of its weights."""


def training_samples(samples: Samples) -> Samples:
    """Returns the labelled training samples. Raises CannotFit unless they have two classes."""
    train = samples.where(samples.in_split("train") & samples.labelled)
    if not len(train):
        raise CannotFit(f"no training clip has a {samples.task.name} label")
    columns = np.atleast_2d(train.target.T)
    if all(len(np.unique(column[~np.isnan(column)])) < 2 for column in columns):
        raise CannotFit("the training clips are all of one class")
    return train


def trial_fact(samples: Samples, trial: str, merit: float, note: str = "") -> Fact:
    """Returns a trial's score on val as a fact, with the metric's own sign."""
    from endostride.metrics import metric_named

    metric = metric_named(samples.task.merit, samples.task.kind)
    value = merit if metric and metric.higher_is_better else -merit
    return Fact(f"trial_{samples.task.merit}", value, note, "val", trial=trial)


def grid_end_facts(name: str, merits: Mapping[float, float]) -> list[Fact]:
    """Returns a warning if a grid's best value is at one end, and clearly better than the next.

    `name` is the setting's, and `merits` holds the merit of each of its values.
    """
    if len(merits) < 2:
        return []
    values = sorted(merits)
    best = max(merits.values())
    for end, neighbour in ((values[0], values[1]), (values[-1], values[-2])):
        if merits[end] == best and best > merits[neighbour] + _CLEAR_LEAD:
            return [Fact("at_grid_end", end, f"{name} was chosen at the end of its grid", "val")]
    return []


def best_strength(val: Samples, merits: Mapping[float, float]) -> tuple[float, list[Fact]]:
    """Returns the `c` with the highest merit on `val`, and the facts that tell of that choice.

    On a tie it is the smallest, and if no merit could be computed, the middle one.
    """
    strengths = sorted(merits)
    values = np.array([merits[strength] for strength in strengths])
    best = strengths[len(values) // 2 if np.isnan(values).all() else int(np.nanargmax(values))]
    facts = [trial_fact(val, f"c={strength:g}", merits[strength]) for strength in strengths]
    facts += grid_end_facts("c", merits)
    facts.append(Fact("c", best, "", "val", int(val.labelled.sum())))
    return best, facts


def label_by_label(train: Samples) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns for each label of a multilabel task where it is known [N], and its 1 or 0 there."""
    labels = []
    for column in train.target.T:
        known = ~np.isnan(column)
        labels.append((known, column[known].astype(np.int64)))
    return labels
