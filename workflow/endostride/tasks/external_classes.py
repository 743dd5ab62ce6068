"""Keeps the classes that only external data have away from a probe.

External data are only scored, and never trained on. A network with one more output starts from
other random weights and learns otherwise, so such a class would change the scores of the study's
own test. In the shapes, N is the number of samples and C that of all classes.
"""

from dataclasses import replace

import numpy as np

from endostride.tasks.reading import as_class
from endostride.tasks.samples import Samples


def _is_internal(samples: Samples) -> np.ndarray:
    """Tells for each of `samples.classes` [C] whether it is not one of the external classes."""
    external = {as_class(cell, samples.classes) for cell in samples.task.external_classes}
    return np.array([name not in external for name in samples.classes], bool)


def without_external_classes(samples: Samples) -> Samples:
    """Returns the samples as a probe gets them. Those of an external class have no label."""
    is_internal = _is_internal(samples)
    if is_internal.all():
        return samples
    new_number = np.where(is_internal, np.cumsum(is_internal) - 1, np.nan)
    target = samples.target.copy()
    target[samples.labelled] = new_number[target[samples.labelled].astype(int)]
    classes = tuple(np.array(samples.classes)[is_internal].tolist())
    return replace(samples, classes=classes, target=target)


def with_external_classes(samples: Samples, scores: np.ndarray) -> np.ndarray:
    """Widens a probe's `scores` [N, internal classes] to [N, C], for all of `samples.classes`.

    An external class is never the answer.
    """
    is_internal = _is_internal(samples)
    if is_internal.all():
        return scores
    widened = np.full((len(scores), len(is_internal)), scores.min(initial=0), scores.dtype)
    widened[:, is_internal] = scores
    return widened
