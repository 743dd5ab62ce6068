"""Gets the scores that thresholds and calibration rest on, where val lacks a class.

Train and val are then cross-validated together. The test plays no part.
"""

import numpy as np

from endostride.config.base import Record
from endostride.config.parts import Probe
from endostride.probes import FitEnvironment
from endostride.probes.validation import Validation, cross_validate, needs_cross_validation
from endostride.tasks.samples import Samples

THRESHOLD = "threshold"
"""Its name in metrics.csv. For a multilabel task, each label's is this, `_` and the label."""


def out_of_fold(
    probe: Probe,
    samples: Samples,
    settings: Record,
    environment: FitEnvironment | None,
    known: Validation | None = None,
) -> Validation | None:
    """Scores each patient of train and val by refitting a probe on the others' embeddings.

    `settings` are those that the probe chose. If it has computed these scores on the way, they are
    `known`. It returns None where val will do, and where even these scores would be of one class.
    """
    if not (samples.kind.has_classes and needs_cross_validation(samples)):
        return None
    validation = known or cross_validate(
        samples, lambda fold: [probe.fit(fold, settings, environment).scores]
    )
    columns = np.atleast_2d(validation.samples.target.T)
    has_two_classes = any(len(np.unique(column[~np.isnan(column)])) > 1 for column in columns)
    return validation if has_two_classes else None
