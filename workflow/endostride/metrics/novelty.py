"""Tells whether a new video is unlike those that a probe was fitted on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_FOLDS = 10
_UNUSUAL_SHARE = 0.05
"""This share of the patients may be unusual themselves, without hiding an unusual video."""
_LEAST_PATIENTS = 3
_LEAST_CLIPS = 3
"""The fewest from which a covariance is estimated."""


class NoveltyRank(NamedTuple):
    """Where a new video ranks among the study's patients, by distance from the training clips."""

    closer: int
    """How many of the study's patients lie closer to the training clips than the video does."""
    patients: int

    @property
    def is_unlike(self) -> bool:
        """Tells whether the video lies further out than all but the most unusual patients."""
        further_out = self.patients - self.closer
        tolerated = int(_UNUSUAL_SHARE * self.patients + 0.5)
        return self.patients >= _LEAST_PATIENTS and further_out <= tolerated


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
) -> NoveltyRank:
    """Ranks a new video among the study's patients, by the median clip's Mahalanobis distance.

    `vectors` [N, D] are the study's embeddings, and `new` [M, D] the video's. `patients` and
    `is_train` are [N]. Patients count alike, and none is measured against their own clips.
    """
    fold_of = np.full(len(vectors), -1)
    patient_numbers, _ = pd.factorize(patients[is_train])
    fold_of[is_train] = patient_numbers % _FOLDS
    distances = np.full(len(vectors), np.nan)
    for fold in np.unique(fold_of):
        in_fold = fold_of == fold
        others = is_train & ~in_fold
        if others.sum() >= _LEAST_CLIPS:
            distances[in_fold] = _distances(vectors[others], vectors[in_fold])
    medians = pd.Series(distances).groupby(patients).median().dropna()
    if medians.empty:
        return NoveltyRank(closer=0, patients=0)
    new_median = np.median(_distances(vectors[is_train], new))
    return NoveltyRank(closer=int((medians < new_median).sum()), patients=len(medians))
