"""Measures whether embeddings tell samples apart. If they do not, the encoder has collapsed."""

import numpy as np

IF_COLLAPSED = "Lower learning_rate, or raise momentum if the objective has one."
_LEAST_RANK = 2.0
_LEAST_SPREAD = 0.05


def effective_rank(vectors: np.ndarray) -> float:
    """Returns how many directions `vectors` [N, D] use, or 0 if they do not vary.

    It is exp of the entropy of the normalised singular values about their mean (Roy and Vetterli,
    2007).
    """
    spectrum = np.linalg.svd(vectors - vectors.mean(axis=0, dtype=np.float64), compute_uv=False)
    shares = spectrum[spectrum > 0] / spectrum.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def spread(vectors: np.ndarray) -> float:
    """Returns the distance of `vectors` [N, D] from their mean, as a share of their length.

    The rank does not suffice, since rounding noise alone has a high one.
    """
    length = max(float(np.linalg.norm(vectors)), 1e-12)
    return float(np.linalg.norm(vectors - vectors.mean(axis=0, dtype=np.float64))) / length


def collapse(rank: float, spread: float) -> str:
    """Returns the sign that an encoder has collapsed, in words. It is empty if there is none."""
    if spread < _LEAST_SPREAD:
        return f"it gives all samples nearly the same features (they differ by {spread:.1%})"
    if rank < _LEAST_RANK:
        return f"its features use only {rank:.1f} directions"
    return ""
