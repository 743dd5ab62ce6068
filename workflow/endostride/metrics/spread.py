"""Whether embeddings tell samples apart."""

import numpy as np

IF_COLLAPSED = "Lower learning_rate, or raise momentum if the objective has one."
_LEAST_RANK, _LEAST_SPREAD = 2.0, 0.05


def effective_rank(vectors: np.ndarray) -> float:
    """How many directions [N, D] use: exp of the entropy of the normalised singular values about
    their mean (Roy and Vetterli, 2007). 0 if they do not vary."""
    spectrum = np.linalg.svd(vectors - vectors.mean(axis=0, dtype=np.float64), compute_uv=False)
    shares = spectrum[spectrum > 0] / spectrum.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def spread(vectors: np.ndarray) -> float:
    """Their distance from their mean, over their length. Rounding noise alone has a high rank."""
    length = max(float(np.linalg.norm(vectors)), 1e-12)
    return float(np.linalg.norm(vectors - vectors.mean(axis=0, dtype=np.float64))) / length


def collapse(rank: float, spread: float) -> str:
    """What shows that an encoder has collapsed. Empty if nothing does."""
    if spread < _LEAST_SPREAD:
        return f"it gives all samples nearly the same features (they differ by {spread:.1%})"
    return f"its features use only {rank:.1f} directions" if rank < _LEAST_RANK else ""
