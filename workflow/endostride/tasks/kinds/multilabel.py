"""Defines the target that is several yes/no questions at once, such as which tools are in view.

`Cells` are the different values of a column in the user's sheet of labels, and a flag is a yes or a
no. In the shapes, N is the number of samples and C that of the labels.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.schema import TaskSettings
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns
from endostride.metrics import Predictions
from endostride.tasks.kinds.base import Question, TargetKind
from endostride.tasks.reading import Cells, require_flags

if TYPE_CHECKING:
    import pandas as pd


class Multilabel(TargetKind):
    """Targets are [N, C] of 1, 0 or NaN. A score of 0 finds yes and no equally likely."""

    name = "multilabel"
    shown_metric = "mean_average_precision"
    metric_tables = ("endostride.metrics.multilabel:METRICS",)
    has_thresholds = True
    has_several_labels = True

    def recognises(self, settings: TaskSettings, columns: Mapping[str, Cells]) -> bool:
        """Tells whether the task has several columns."""
        return len(columns) > 1

    def read_labels(
        self, task: str, settings: TaskSettings, columns: Mapping[str, Cells]
    ) -> LabelColumns:
        """Checks that each column holds yes and no, and returns how they are to be stored."""
        if settings.level == "box" or settings.classes:
            raise StudyError(f"tasks.{task}: a multilabel task has neither boxes nor classes.")
        for column, cells in columns.items():
            require_flags(column, cells, f"Each column of tasks.{task} must be yes or no.")
        return LabelColumns(flags=tuple(columns), of_video=settings.level == "video")

    def classes(self, task: str, labels: LabelColumns, stored: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the names of the labels."""
        return labels.flags

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """Returns 1 for each label whose score is above 0."""
        return (scores > 0).astype(np.int64)

    def known_targets(self, target: np.ndarray) -> np.ndarray:
        """Returns the targets as floats, since some of a sample's labels may be unknown (NaN)."""
        return target

    def trivial_answer(self, predictions: Predictions) -> Predictions:
        """Answers each label with its commoner value."""
        target = predictions.target
        is_usually_yes = (target == 1).sum(axis=0) > (target == 0).sum(axis=0)
        scores = np.tile(is_usually_yes - 0.5, (len(predictions), 1))
        return replace(predictions, scores=scores, predicted=self.answers(scores))

    def questions(self, classes: tuple[str, ...], target: np.ndarray) -> list[Question]:
        """Returns a question for each label, whose classes are "no LABEL" and the label."""
        return [
            ((f"no {label}", label), column)
            for label, column in zip(classes, target.T, strict=True)
        ]

    def to_column(self, values: np.ndarray, classes: tuple[str, ...]) -> pd.Series:
        """Stores a list of 1 and 0 for each sample."""
        import pandas as pd

        return pd.Series(list(values), dtype=object)

    def from_column(self, column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
        """Reads those lists as one array [N, C]."""
        return np.array(column.tolist(), float).reshape(-1, len(classes))


KIND = Multilabel()
