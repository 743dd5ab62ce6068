"""Whether a new video is unlike those that a probe was fitted on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_FOLDS = 10
_ODD = 0.05
"""This share of the patients may be unusual themselves, without hiding an unusual video."""


class Standing(NamedTuple):
    closer: int
    """How many of the study's patients lie closer to the training clips than the video does."""
    patients: int

    @property
    def is_unlike(self) -> bool:
        return self.patients > 2 and self.patients - self.closer <= int(_ODD * self.patients + 0.5)


def _distances(known: np.ndarray, clips: np.ndarray) -> np.ndarray:
    from sklearn.covariance import LedoitWolf

    gaussian = LedoitWolf().fit(known.astype(np.float64))
    centred = clips - gaussian.location_
    return (centred @ gaussian.precision_ * centred).sum(axis=1)


def standing(
    vectors: np.ndarray, patients: np.ndarray, is_train: np.ndarray, new: np.ndarray
) -> Standing:
    """From the study's embeddings [N, D] and the video's [M, D], by the Mahalanobis distance of
    the median clip. Patients count alike, and none is measured against their own clips."""
    fold = np.full(len(vectors), -1)
    fold[is_train] = pd.factorize(patients[is_train])[0] % _FOLDS
    own = np.full(len(vectors), np.nan)
    for each in np.unique(fold):
        if (others := is_train & (fold != each)).sum() > 2:
            own[fold == each] = _distances(vectors[others], vectors[fold == each])
    medians = pd.Series(own).groupby(patients).median().dropna()
    if medians.empty:
        return Standing(0, 0)
    return Standing(
        int((medians < np.median(_distances(vectors[is_train], new))).sum()), len(medians)
    )
