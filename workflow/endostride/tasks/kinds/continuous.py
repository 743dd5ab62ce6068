"""Defines the target that is a quantity measured on the pixels.

A diagnostic has it, which asks by R² how well the features tell a sample's brightness. A number
that the user gives is of the kind in `regression.py`, which builds on this one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from endostride.formats.dataset import LabelColumns
from endostride.tasks.kinds.base import TargetKind

if TYPE_CHECKING:
    import pandas as pd


class Continuous(TargetKind):
    """The target is a float, and a probe's only score is its estimate of that."""

    name = "continuous"
    shown_metric = "r2"
    metric_tables: tuple[str, ...] = ("endostride.metrics.ordered:OF_QUANTITIES",)
    has_classes = False

    def classes(self, task: str, labels: LabelColumns, stored: tuple[str, ...]) -> tuple[str, ...]:
        """Names the one score after the task."""
        return (task,)

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """Returns the estimates."""
        return scores[:, 0]

    def known_targets(self, target: np.ndarray) -> np.ndarray:
        """Returns the targets as they are, as floats."""
        return target

    def to_column(self, values: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
        """Stores the numbers as they are."""
        return values

    def from_column(self, column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
        """Reads the numbers as they are."""
        return column.to_numpy()


KIND = Continuous()
