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
    """Returns the squared Mahalanobis distance [M] of `clips` [M, D] from `known` [N, D]."""
    from scipy.linalg import cholesky, solve_triangular
    from sklearn.covariance import ledoit_wolf

    known = known.astype(np.float64)
    covariance, _ = ledoit_wolf(known)
    # Embeddings that do not vary at all have no inverse without this.
    covariance[np.diag_indices_from(covariance)] += 1e-12 * (covariance.diagonal().mean() or 1)
    centred = clips - known.mean(axis=0)
    whitened = solve_triangular(cholesky(covariance, lower=True), centred.T, lower=True)
    return (whitened**2).sum(axis=0)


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
