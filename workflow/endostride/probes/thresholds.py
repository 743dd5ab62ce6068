"""Chooses the threshold, the score from which on a probe answers yes. The test plays no part."""

import math

import numpy as np

from endostride.config.base import Record
from endostride.config.parts import Probe
from endostride.formats.scores import INNER_FOLDS, Fact
from endostride.metrics import Predictions
from endostride.metrics.alarms import best_f1_threshold
from endostride.probes import FitEnvironment
from endostride.probes.validation import cross_validate, needs_cross_validation
from endostride.tasks.samples import Samples

THRESHOLD = "threshold"
"""Its name in metrics.csv. For a multilabel task, each label's is this, `_` and the label."""


def _threshold_names(predictions: Predictions) -> list[str]:
    if predictions.target_kind.has_several_labels:
        return [f"{THRESHOLD}_{label}" for label in predictions.classes]
    return [THRESHOLD]


def yes_scores(predictions: Predictions) -> np.ndarray:
    """Returns the scores that thresholds apply to: [N, 1], or for several labels [N, C]."""
    if predictions.target_kind.has_several_labels:
        return predictions.scores
    return predictions.scores[:, -1:]


def best_thresholds(predictions: Predictions) -> dict[str, float]:
    """Returns the threshold with the best F1, by name. It is NaN unless both classes are there."""
    scores = yes_scores(predictions)
    targets = predictions.target.reshape(scores.shape).astype(float)
    found = {}
    for column, name in enumerate(_threshold_names(predictions)):
        known = ~np.isnan(targets[:, column])
        found[name] = best_f1_threshold(targets[known, column], scores[known, column])
    return found


def cross_validated_thresholds(
    probe: Probe, samples: Samples, settings: Record, environment: FitEnvironment | None
) -> list[Fact]:
    """Chooses the thresholds that val alone cannot give, by refitting a probe on embeddings.

    `settings` are those that the probe chose. Returns nothing where val will do.
    """
    if not (samples.kind.has_thresholds and needs_cross_validation(samples)):
        return []
    validation = cross_validate(
        samples, lambda fold: [probe.fit(fold, settings, environment).scores]
    )
    if not validation.scores:
        return []
    found = best_thresholds(validation.samples.predictions(validation.scores[0]))
    facts = [
        Fact(name, value, split="val") for name, value in found.items() if not math.isnan(value)
    ]
    if facts:
        facts.append(Fact(INNER_FOLDS, validation.inner_folds, split="val"))
    return facts
