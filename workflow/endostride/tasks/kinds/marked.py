"""Holds what the targets share that have a place in the frame, such as a polyp's outline.

A sample is one frame, and its target tells for each of C labels whether that is in it. Where the
labels are, their *regions*, is read only when it is needed. The probe gives each label a map of
logits on the encoder's grid of tokens, and its score is the highest of those. In the shapes, N is
the number of samples.
"""

from __future__ import annotations

from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.parts import Probe, lazily
from endostride.config.probes import LinearSettings
from endostride.formats.dataset import LabelColumns
from endostride.metrics import Predictions
from endostride.metrics.overlap import MEASURES
from endostride.tasks.kinds.base import TargetKind

if TYPE_CHECKING:
    import pandas as pd

    from endostride.tasks.samples import Samples

_ON_TOKENS = Probe(
    "linear",
    lazily("endostride.probes.dense.fitting:fit"),
    LinearSettings,
    reads="tokens",
    rule="finetune",  # It needs the same of a cluster: a GPU, and the frames.
    methods="was an L2 logistic regression on a sample of the frozen encoder's standardised "
    "tokens{% if balanced %}, with finding and background weighted equally{% endif %}. Its "
    "inverse strength was raised through {{ c | joined('and') }} until two in a row did no better. "
    "Its logits were enlarged bilinearly to each image's own size, and cut at zero.",
)


class Marked(TargetKind):
    """A kind of label that is marked in the frame."""

    own_probes = MappingProxyType({"linear": _ON_TOKENS})
    methods = (
        "Scores were averaged over the images that show a label: within each patient, then over "
        "patients, and then over labels. An empty prediction scored zero, the truth kept its own "
        "resolution, and hidden pixels counted for nothing."
    )
    has_classes = False
    has_several_labels = True
    details = MEASURES

    def classes(self, task: str, labels: LabelColumns, stored: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the names of the labels."""
        return labels.flags

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """Returns whether any cell of the grid is said to show each label."""
        return (scores > 0).astype(float)

    def known_targets(self, target: np.ndarray) -> np.ndarray:
        """Returns the targets as they are, since a frame may have only some of its labels."""
        return target

    def judged(self, samples: Samples, maps: np.ndarray | None) -> Samples:
        """Compares the maps with the truth, and does the same for the answers that need no map."""
        from endostride.tasks.regions import with_measures, with_references

        if maps is None:
            return samples.held_out
        measured = with_measures(samples.held_out, maps)
        return with_references(measured, samples.of("train"), grid=maps.shape[2:])

    def trivial_answer(self, predictions: Predictions) -> Predictions:
        """Returns the predictions of a probe that always draws the mean of the training regions."""
        details = predictions.details
        of_the_mean = {
            "overlap": details["mean_overlap"],
            "predicted_area": details["mean_area"],
            "hit": details["centre_hit"],
            "box_hit": details["mean_box_hit"],
        }
        everywhere = np.ones_like(predictions.scores)
        return replace(
            predictions, scores=everywhere, predicted=everywhere, details={**details, **of_the_mean}
        )

    def to_column(self, values: np.ndarray, classes: tuple[str, ...]) -> list[np.ndarray]:
        """Stores a list of 1, 0 and NaN for each sample."""
        return list(values)

    def from_column(self, column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
        """Reads those lists as [N, C]."""
        return np.array(column.tolist(), float).reshape(len(column), len(classes))
