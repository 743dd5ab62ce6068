"""Gets the scores that thresholds and calibration rest on, where val lacks a class.

Train and val are then cross-validated together. The test plays no part.
"""

import numpy as np

from endostride.config.base import Record
from endostride.config.parts import Probe
from endostride.config.schema import OperatingPoint
from endostride.formats.scores import Fact
from endostride.metrics import Predictions
from endostride.metrics.thresholds import threshold_at
from endostride.probes import FitEnvironment
from endostride.probes.validation import Validation, cross_validate, needs_cross_validation
from endostride.tasks.samples import Samples

THRESHOLD = "threshold"
"""Its name in metrics.csv. For a multilabel task, each label's is this, `_` and the label."""


def out_of_fold(
    probe: Probe, samples: Samples, settings: Record, environment: FitEnvironment | None
) -> Validation | None:
    """Scores each patient of train and val by refitting a probe on the others' embeddings.

    `settings` are those that the probe chose. It returns None where val will do, and where even
    these scores would be of one class only.
    """
    if not (samples.kind.has_classes and needs_cross_validation(samples)):
        return None
    validation = cross_validate(
        samples, lambda fold: [probe.fit(fold, settings, environment).scores]
    )
    columns = np.atleast_2d(validation.samples.target.T)
    has_two_classes = any(len(np.unique(column[~np.isnan(column)])) > 1 for column in columns)
    return validation if has_two_classes else None


def best_thresholds(predictions: Predictions) -> dict[str, float]:
    """Returns the threshold with the best F1, by name. It is NaN unless both classes are there."""
    names = [THRESHOLD]
    if predictions.target_kind.has_several_labels:
        names = [f"{THRESHOLD}_{label}" for label in predictions.classes]
    scores = predictions.scores[:, -len(names) :]
    targets = predictions.target.reshape(scores.shape).astype(float)
    found = {}
    for name, target, score in zip(names, targets.T, scores.T, strict=True):
        known = ~np.isnan(target)
        found[name] = threshold_at(OperatingPoint(), target[known], score[known])
    return found


def cross_validated_thresholds(
    probe: Probe, samples: Samples, settings: Record, environment: FitEnvironment | None
) -> list[Fact]:
    """Returns the thresholds of `out_of_fold` that have the best F1; none where val will do."""
    validation = out_of_fold(probe, samples, settings, environment)
    if not validation:
        return []
    found = best_thresholds(validation.samples.predictions(validation.scores[0]))
    return [Fact(name, value) for name, value in found.items() if not np.isnan(value)]
