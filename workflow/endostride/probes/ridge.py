"""The linear probe of a number: ridge regression on standardised embeddings.

A strength is one value of `c`, the inverse of the L2 penalty. Its merit is the task's metric on
validation patients, signed so that more is better.
"""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from endostride.config.probes import LinearSettings
from endostride.probes import CannotFit, Fit, FitEnvironment, best_strength
from endostride.tasks.samples import Samples


def fit(samples: Samples, settings: LinearSettings, environment: FitEnvironment | None) -> Fit:
    """Fits on train at every strength, and keeps the one that does best on validation patients."""
    train = samples.where(samples.in_split("train") & samples.labelled)
    if not len(train):
        raise CannotFit(f"no training sample has a {samples.task.name} label")
    strengths = sorted(settings.c)
    weights = train.details["weight"][:, 0]
    weights = weights / weights.mean()
    scaler = StandardScaler().fit(train.vectors.astype(np.float64), sample_weight=weights)
    # One fit gives every strength: each is a copy of the target with its own penalty.
    ridge = Ridge(1 / np.array(strengths)).fit(
        scaler.transform(train.vectors.astype(np.float64)),
        np.tile(train.target[:, None], len(strengths)),
        sample_weight=weights,
    )
    held_out = samples.held_out
    standardised = (held_out.vectors - scaler.mean_) / scaler.scale_
    estimates = standardised @ np.atleast_2d(ridge.coef_).T + ridge.intercept_

    val = held_out.of("val")
    on_val = estimates[held_out.in_split("val")]
    merits = {c: val.merit(on_val[:, [column]]) for column, c in enumerate(strengths)}
    best, facts = best_strength(val, merits)
    return Fit(estimates[:, [strengths.index(best)]], facts, chosen={"c": (best,)})
