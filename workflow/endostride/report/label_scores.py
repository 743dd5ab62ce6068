"""Scores each label of a multilabel task at its own threshold, as a yes/no task is scored.

An entry is one planned fit of a probe. A row's `formula` names the yes/no metric that it holds.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from endostride.formats.scores import Fact
from endostride.metrics import Predictions
from endostride.metrics.clinical import CLINICAL
from endostride.metrics.folds import estimate
from endostride.metrics.multilabel import one_label
from endostride.study.record import Entry


def scores_by_label(
    entry: Entry, folds: Sequence[Predictions], cohort: Sequence[str], noun: str
) -> Iterator[dict[str, Any]]:
    """Yields rows of metrics.csv such as `sensitivity_grasper`, with their jackknife replicates.

    `cohort` names the tested patients, and `noun` is what to call one.
    """
    for column, label in enumerate(folds[0].classes):
        alone = [one_label(fold, column)[0] for fold in folds]
        for name, found in estimate(CLINICAL, alone, cohort, noun).items():
            note = f"for {label}, {found.reason} in the {entry.split} split" if found.reason else ""
            fact = Fact(f"{name}_{label}", found.value, note, entry.split, found.samples)
            yield fact._asdict() | {
                "kind": alone[0].kind,
                "formula": name,
                "patients": found.patients,
                "informative": found.informative,
                "replicates": found.replicates,
            }
