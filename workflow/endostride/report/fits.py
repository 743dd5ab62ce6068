"""Reads the record that a probe's job left: its predictions, and how its choices were made.

An entry is one planned fit of a probe on an encoder. Its `Outcome` is what the job stored: the file
of predictions, and facts. A `Fact` is a named number, and a trial is one setting that was tried on
val.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.formats.scores import Fact, Outcome, read_predictions
from endostride.probes.thresholds import (
    THRESHOLD,
    best_thresholds,
    yes_scores,
)
from endostride.study.record import Entry
from endostride.tasks.predictions import from_table

TUNED_BY = "tuned_by_"
"""With a metric's name, a row of metrics.csv: 1 if it chose among the probe's settings, else 0."""
NO_THRESHOLD = "too few patients of train and val have each class to choose one, so 0.5 is used"


class StoredFit(NamedTuple):
    """One probe, fitted on one encoder in one fold."""

    outcome: Outcome
    table: pd.DataFrame | None
    """The predictions of all held-out splits, with the final decisions. None if there are none."""
    thresholds: dict[str, float]
    """By name, on the scale of the scores. NaN where none could be chosen."""

    @property
    def choices(self) -> list[Fact]:
        """Returns the thresholds, and whether the settings were tuned, as rows of metrics.csv."""
        facts = [
            Fact(name, value, NO_THRESHOLD if math.isnan(value) else "", "val")
            for name, value in self.thresholds.items()
        ]
        trials = [fact for fact in self.outcome.facts if fact.metric.startswith("trial_")]
        # A probe that trains a network notes the epoch that it chose, even with a single trial.
        if len(trials) > 1 or any(trial.note for trial in trials):
            name = TUNED_BY + trials[0].metric.removeprefix("trial_")
            tuned = any(math.isfinite(trial.value) for trial in trials)
            facts.append(Fact(name, float(tuned), split="val"))
        return facts


def read_fit(entry: Entry, outcome: Outcome) -> StoredFit:
    """Reads an entry's predictions, and decides each yes/no answer at its threshold.

    The thresholds are applied here and not in the job, so that they cost no training.
    """
    if not outcome.predictions:
        return StoredFit(outcome, None, {})
    table = read_predictions(outcome.predictions)
    kind = entry.task.target_kind
    if not kind.has_thresholds or "predicted" not in table:
        return StoredFit(outcome, table, {})
    predictions = from_table(table, kind.name)
    thresholds = best_thresholds(predictions.where((table["split"] == "val").to_numpy()))
    thresholds |= {fact.metric: fact.value for fact in outcome.facts if fact.metric in thresholds}
    # Every probe gives a score of 0 where it finds yes and no equally likely.
    cuts = np.nan_to_num(list(thresholds.values()), nan=0.0)
    answers = (yes_scores(predictions) >= cuts).astype(np.int64)
    if kind.has_several_labels:
        table["predicted"] = pd.Series(list(answers), table.index, dtype=object)
        return StoredFit(outcome, table, thresholds)
    table[THRESHOLD] = cuts[0]
    if not entry.decides_at_half:
        table["predicted"] = answers[:, 0]
    return StoredFit(outcome, table, thresholds)
