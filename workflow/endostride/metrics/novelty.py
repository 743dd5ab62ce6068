"""Whether a new video is unlike those that a probe was fitted on."""

import numpy as np

_USUAL = 0.99
UNLIKE = 0.5
"""From this share of unusual clips on, a video gets a warning."""


def unusual_share(train: np.ndarray, held_out: np.ndarray, new: np.ndarray) -> float:
    """From embeddings [N, D]: the share of the `new` clips that lie farther from the training
    clips, by Mahalanobis distance, than 99 % of other patients' do. NaN if there are too few."""
    from sklearn.covariance import LedoitWolf

    if len(train) < 3 or not len(held_out):
        return np.nan
    gaussian = LedoitWolf().fit(train.astype(np.float64))
    limit = np.quantile(gaussian.mahalanobis(held_out), _USUAL)
    return float((gaussian.mahalanobis(new) > limit).mean())
