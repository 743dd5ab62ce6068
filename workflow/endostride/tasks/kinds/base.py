"""Defines what every kind of target, such as yes/no or a grade, must be able to do.

The defaults are those of one class for each sample. `Cells` are the different values of a column in
the user's sheet of labels. In the shapes, N is the number of samples, and C that of the classes or
labels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from endostride.config.parts import Probe
from endostride.config.schema import TaskSettings
from endostride.formats.dataset import LabelColumns, Shape
from endostride.metrics import Predictions
from endostride.tasks.reading import Cells

if TYPE_CHECKING:
    import pandas as pd

    from endostride.tasks.samples import Samples

Question = tuple[tuple[str, ...], np.ndarray]
"""Classes that exclude one another, and each sample's position among them [N], NaN if unknown."""


class TargetKind:
    """A kind of label, such as yes/no or a grade."""

    name: str
    """As users write it under `tasks`, and as `Predictions.kind` holds it."""
    shown_metric: str
    """The metric that tables show, unless the task names another."""
    ranking_metric: str | None = None
    """A metric that needs no threshold. If there is one, the primary comparison uses it."""
    metric_tables: Sequence[str] = ()
    """Where its metrics are defined, each table as "module:NAME"."""
    own_probes: Mapping[str, Probe] = MappingProxyType({})
    """Probes that replace the usual ones of the same name, for targets that those cannot fit."""
    methods = ""
    """Sentences for a paper's methods on how it is scored, if its metric does not tell."""

    has_classes = True
    """False for a quantity. The usual probes, and the counts of patients, need classes."""
    is_ordered = False
    has_thresholds = False
    """Whether its answers are yes or no. Val then chooses a threshold for each."""
    has_several_labels = False
    """Whether a sample has a target for each label, so that targets are [N, C] and not [N]."""
    shape: Shape | None = None
    """How its labels are marked in the frame, if they have a place there. Its samples are then the
    labelled frames, and its probe reads the encoder's grid of tokens."""
    details: Sequence[str] = ()
    """What its metrics need of each sample besides the target and the scores. Each is [N, C], and
    is stored with the predictions."""

    @property
    def is_yes_or_no(self) -> bool:
        """Tells whether it asks one yes/no question. Such a task gets anomaly scores and alarms."""
        return self.has_thresholds and not self.has_several_labels

    # Reading the labels

    def recognises(self, settings: TaskSettings, columns: Mapping[str, Cells]) -> bool:
        """Tells whether a task is of this kind, although its settings do not say so."""
        return False

    def read_labels(
        self, task: str, settings: TaskSettings, columns: Mapping[str, Cells]
    ) -> LabelColumns:
        """Checks the cells of the task's `columns`, and returns how they are to be stored."""
        raise NotImplementedError

    def classes(self, task: str, labels: LabelColumns, stored: tuple[str, ...]) -> tuple[str, ...]:
        """Returns a name for each column of a probe's scores. `stored` are the data's classes."""
        return stored

    def frame_targets(self, labels: np.ndarray, stored: tuple[str, ...]) -> np.ndarray:
        """Turns a video's labels [frames, columns] into targets of the same shape.

        A label is 1 or 0, or a position in the classes that are `stored`. NaN is unknown.
        """
        return labels

    def described(self, samples: Samples) -> Samples:
        """Returns the samples with those `details` that follow from the labels alone."""
        return samples

    # From a probe's scores to predictions

    def judged(self, samples: Samples, maps: np.ndarray | None) -> Samples:
        """Returns the held-out samples with all their `details`, once the probe is fitted.

        `maps` are those of `probes.Fit`. No label of `samples` is hidden.
        """
        return samples.held_out

    def final_scores(self, scores: np.ndarray) -> np.ndarray:
        """Returns a probe's scores [N, C] in the form in which they are stored."""
        return scores

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """Returns the answer that the final `scores` [N, C] give, in the shape of the targets."""
        if not scores.size:
            return np.empty(0, np.int64)
        return scores.argmax(axis=1)

    def known_targets(self, target: np.ndarray) -> np.ndarray:
        """Returns the float targets of labelled samples in the type that metrics take."""
        return target.astype(np.int64)

    def trivial_answer(self, predictions: Predictions) -> Predictions:
        """Returns the predictions of a probe that gives the best constant answer."""
        commonest = np.full(len(predictions), np.bincount(predictions.target).argmax())
        scores = np.eye(len(predictions.classes))[commonest]
        return replace(predictions, scores=scores, predicted=commonest)

    def questions(self, classes: tuple[str, ...], target: np.ndarray) -> list[Question]:
        """Returns the questions that the task asks of each sample. A quantity asks none."""
        return [(classes, target)] if self.has_classes else []

    # Storing the predictions

    def single_score(self, scores: np.ndarray) -> np.ndarray:
        """Returns the stored column `score` [N], from the final `scores` [N, C]."""
        return scores.max(axis=1)

    def to_column(self, values: np.ndarray, classes: tuple[str, ...]) -> Any:
        """Returns targets or answers as a column of the stored predictions."""
        return np.array(classes, object)[values]

    def from_column(self, column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
        """Undoes `to_column`."""
        import pandas as pd

        return pd.Index(list(classes)).get_indexer(column)
