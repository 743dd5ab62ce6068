"""Defines the target that is one of several grades, such as a bowel-preparation score.

Its usual metric counts a near miss as a smaller error. `Cells` are the different values of a column
in the user's sheet of labels.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from endostride.config.schema import TaskSettings
from endostride.errors import StudyError
from endostride.tasks.kinds.multiclass import Multiclass
from endostride.tasks.reading import Cells, holds_numbers

if TYPE_CHECKING:
    import pandas as pd

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
"""Matches an integer that 64 bits hold, and that reads the same when it is written again."""


class Ordinal(Multiclass):
    """Classes in an order. Grades that are whole numbers are stored as integers."""

    name = "ordinal"
    shown_metric = "kappa"
    metric_tables = (*Multiclass.metric_tables, "endostride.metrics.ordered:METRICS")
    is_ordered = True

    def recognises(self, *_: Any) -> bool:
        """Returns False, since only the user knows whether the order of classes matters."""
        return False

    def require_known_order(
        self, task: str, settings: TaskSettings, column: str, cells: Cells
    ) -> None:
        """Refuses words, since the task has not listed them in order."""
        if not holds_numbers(cells):
            raise StudyError(
                f"'{column}' holds words, whose order is not known. List them from the lowest to "
                f"the highest, in tasks.{task}.classes."
            )

    def to_column(self, values: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
        """Stores a grade as an integer if all grades are, and else by its name."""
        if all(map(_PLAIN_INTEGER.fullmatch, classes)):
            return np.array([int(name) for name in classes])[values]
        return super().to_column(values, classes)

    def from_column(self, column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
        """Reads grades, whether they are stored as integers or as names."""
        return super().from_column(column.astype(str), classes)


KIND = Ordinal()
