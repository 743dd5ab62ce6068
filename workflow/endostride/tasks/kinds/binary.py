"""Defines the target that is one yes/no question, such as whether a clip shows a polyp.

`Cells` are the different values of a column in the user's sheet of labels, and a flag is a yes or a
no. A probe's scores are [samples, 2], for no and for yes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.schema import TaskSettings
from endostride.datasets.base import YES_OR_NO
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns
from endostride.formats.sheets import as_flag, as_number
from endostride.tasks.kinds.base import TargetKind
from endostride.tasks.reading import Cells, known_cells, require_flags, require_listed_classes

if TYPE_CHECKING:
    import pandas as pd

_MINUS_AND_PLUS = ("-", "+")


def looks_like_yes_or_no(cells: Cells) -> bool:
    """Tells whether a column holds yes and no, perhaps with a slip among them."""
    known = known_cells(cells)
    if known == set(_MINUS_AND_PLUS):
        return True
    flags = [cell for cell in known if as_flag(cell) is not None]
    if len(flags) == len(known):
        return True
    # Among words, "yes" and "no" with a stray "yse" are a mistake, and not three classes.
    holds_words = any(as_number(cell) is None for cell in known)
    return holds_words and len(flags) > 1


class Binary(TargetKind):
    """The target is 1 for yes and 0 for no. The stored score is the logit of yes."""

    name = "binary"
    shown_metric = "f1"
    ranking_metric = "auroc"
    metric_tables = (
        "endostride.metrics.binary:METRICS",
        "endostride.metrics.clinical:CLINICAL",
        "endostride.metrics.clinical:AT_HALF",
    )
    has_thresholds = True

    def recognises(self, settings: TaskSettings, columns: Mapping[str, Cells]) -> bool:
        """Tells whether the task is a single column of yes and no, and lists no classes."""
        if len(columns) > 1 or settings.classes:
            return False
        (cells,) = columns.values()
        return looks_like_yes_or_no(cells)

    def read_labels(
        self, task: str, settings: TaskSettings, columns: Mapping[str, Cells]
    ) -> LabelColumns:
        """Checks the column, and returns how it is to be stored.

        It may hold yes and no in any usual spelling, or the two classes that the task lists.
        """
        ((column, cells),) = columns.items()
        of_video = settings.level == "video"
        if settings.classes:
            if len(settings.classes) > 2:
                raise StudyError(
                    f"tasks.{task}.classes needs two classes, or more if it is not binary."
                )
            require_listed_classes(task, column, cells, settings.classes)
            return LabelColumns(classes=column, order=settings.classes, of_video=of_video)
        if known_cells(cells) == set(_MINUS_AND_PLUS):
            return LabelColumns(classes=column, order=_MINUS_AND_PLUS, of_video=of_video)

        if settings.kind:
            fix = f"Or name the two classes in tasks.{task}.classes, the negative one first."
        else:
            fix = f"For classes, write tasks: {{{task}: {{kind: multiclass}}}}."
        require_flags(column, cells, fix)
        if settings.level == "box":
            return LabelColumns(classes=column, order=YES_OR_NO)
        return LabelColumns(flags=(column,), of_video=of_video)

    def classes(self, task: str, labels: LabelColumns, stored: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the names of no and of yes."""
        return stored if labels.classes else YES_OR_NO

    def final_scores(self, scores: np.ndarray) -> np.ndarray:
        """Returns by how much each class leads the other, so that column 1 ranks the samples."""
        lead_of_yes = scores[:, 1] - scores[:, 0]
        return np.outer(lead_of_yes, [-1, 1])

    def single_score(self, scores: np.ndarray) -> np.ndarray:
        """Returns the score of yes."""
        return scores[:, -1]

    def to_column(self, values: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
        """Stores 1 and 0 as they are."""
        return values

    def from_column(self, column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
        """Reads 1 and 0 as they are."""
        return column.to_numpy()


KIND = Binary()
