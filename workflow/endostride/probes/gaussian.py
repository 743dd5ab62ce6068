"""Anomaly scores: a sample's distance from a Gaussian of the negative (healthy) samples.

They only rank the samples. An AUROC below 0.5 is never flipped.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from endostride.config.parts import Probe
from endostride.formats.scores import Fact
from endostride.metrics.binary import METRICS
from endostride.probes import CannotFit, Fit

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples

INFLATION = 0.05
"""An in-sample AUROC this far above the held-out one is flagged."""
_LEAST_CLIPS = 3
_CLIPS_PER_DIMENSION = 5
"""With fewer healthy clips than this, the Mahalanobis scores get a warning."""
_BARELY_SHRUNK = 1e-6
"""Just enough to invert. Real shrinkage would hide the artefact that the in-sample fit shows."""


def distances(samples: Samples, *_: Any, whitened: bool, fitted_on: str = "train") -> Fit:
    """Scores each held-out sample by its distance from the healthy samples of `fitted_on`.

    The distance is Mahalanobis's if it is `whitened`, and else Euclidean. The settings and the
    environment, which every probe is given, are not needed.
    """
    from scipy.linalg import LinAlgError, cholesky, solve_triangular
    from sklearn.covariance import empirical_covariance, ledoit_wolf, shrunk_covariance

    healthy = samples.vectors[samples.in_split(fitted_on) & (samples.target == 0)].astype(float)
    count, width = healthy.shape
    if count < _LEAST_CLIPS:
        raise CannotFit(
            f"the {fitted_on} split has {count} clip(s) labelled healthy, "
            f"and {_LEAST_CLIPS} are needed"
        )
    offsets = samples.held_out.vectors - healthy.mean(axis=0)
    numbers = {"healthy_clips": count, "dimensions": width}
    note = ""
    if whitened:
        if fitted_on == "train":
            covariance, shrinkage = ledoit_wolf(healthy)
            numbers["shrinkage"] = shrinkage
            if count < _CLIPS_PER_DIMENSION * width:
                note = (
                    "there are few negative training clips to learn what is normal from, so the "
                    "Mahalanobis scores may be too low; more training videos would help"
                )
        else:
            covariance = shrunk_covariance(empirical_covariance(healthy), _BARELY_SHRUNK)
        try:
            offsets = solve_triangular(cholesky(covariance, lower=True), offsets.T, lower=True).T
        except LinAlgError:
            raise CannotFit("the healthy clips' embeddings do not vary") from None
    scores = np.column_stack([np.zeros(len(offsets)), np.linalg.norm(offsets, axis=1)])
    facts = [Fact(name, float(number), split=fitted_on) for name, number in numbers.items()]
    return Fit(scores, facts, note)


def in_sample(samples: Samples, *_: Any) -> Fit:
    """Fits the Mahalanobis distance on the healthy test clips that it then scores.

    This is a diagnostic. Its note warns if the AUROC is inflated over that of the fit on train.
    """
    tested = samples.held_out.in_split("test")

    def auroc(fit: Fit) -> float:
        assert fit.scores is not None
        return METRICS["auroc"](samples.of("test").predictions(fit.scores[tested])).value

    fit = distances(samples, whitened=True, fitted_on="test")
    try:
        inflated = auroc(fit) - auroc(distances(samples, whitened=True)) > INFLATION
    except CannotFit:
        inflated = False
    note = "inflated in sample: that fit learns what is normal from the clips that it scores"
    return fit._replace(note=note) if inflated else fit


_anomaly_probe = partial(Probe, kinds=("binary",), decides=False, rule="evaluate_anomaly")
EUCLIDEAN = _anomaly_probe(
    "Euclidean",
    partial(distances, whitened=False),
    methods="was the distance from the mean of the negative training samples.",
)
MAHALANOBIS = _anomaly_probe(
    "Mahalanobis",
    partial(distances, whitened=True),
    methods="was the distance from a Gaussian of the negative training samples, with a shrunk "
    "covariance{{ cite('ledoit2004covariance') }}.",
)
IN_SAMPLE = _anomaly_probe("Mahalanobis, in sample", in_sample)
