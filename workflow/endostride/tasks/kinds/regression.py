"""Defines the target that is a number, such as a polyp's size in millimetres.

Each lesion counts equally, however long it is in view. So a sample's weight is one over the number
of its lesion's samples. `Cells` are the different values of a column in the user's sheet of labels.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.parts import Probe, lazily
from endostride.config.probes import LinearSettings
from endostride.config.schema import TaskSettings
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns
from endostride.metrics import Predictions
from endostride.metrics.quantities import weighted_median
from endostride.tasks.kinds.continuous import Continuous
from endostride.tasks.reading import Cells, as_quantity

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples

_RIDGE = Probe(
    "linear",
    lazily("endostride.probes.ridge:fit"),
    LinearSettings,
    rule="evaluate_linear",
    methods="was a ridge regression on standardised features, with each lesion weighted equally "
    "and an inverse strength of {{ c | joined('or') }}.",
)


class Regression(Continuous):
    """The target is a float in the label's own unit, and a probe's only score is its estimate."""

    name = "regression"
    shown_metric = "mae"
    metric_tables = ("endostride.metrics.quantities:METRICS",)
    own_probes = MappingProxyType({"linear": _RIDGE})
    methods = "Each lesion counted equally, however many samples showed it."
    details = ("weight", "training_median")

    def read_labels(
        self, task: str, settings: TaskSettings, columns: Mapping[str, Cells]
    ) -> LabelColumns:
        """Checks that the column holds numbers, and returns how it is to be stored."""
        ((column, cells),) = columns.items()
        if settings.classes:
            raise StudyError(f"tasks.{task}.classes has no meaning for a number. Remove it.")
        for cell, place in cells.items():
            as_quantity(cell, column, place)
        return LabelColumns(number=column, of_video=settings.level == "video")

    def described(self, samples: Samples) -> Samples:
        """Adds each sample's weight."""
        from endostride.tasks.lesions import lesion_weights

        return samples.with_details(weight=lesion_weights(samples)[:, None])

    def judged(self, samples: Samples, maps: np.ndarray | None) -> Samples:
        """Adds the median of the training lesions, which is the best constant answer."""
        train = samples.where(samples.in_split("train") & samples.labelled)
        median = weighted_median(train.target, train.details["weight"][:, 0])
        held_out = samples.held_out
        return held_out.with_details(training_median=np.full((len(held_out), 1), median))

    def trivial_answer(self, predictions: Predictions) -> Predictions:
        """Returns the predictions of a probe that always says the training median."""
        median = predictions.details["training_median"]
        return replace(predictions, scores=median, predicted=median[:, 0])


KIND = Regression()
