"""A metric of several folds' predictions, with its jackknife over all their patients."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from endostride.metrics import Metric, Predictions
from endostride.metrics.intervals import blocks_of


def replicates(
    predictions: Predictions,
    metrics: Mapping[str, Metric],
    values: Mapping[str, float],
    patients: Sequence[str],
) -> dict[str, np.ndarray]:
    """Each metric without each block of `patients` [G], from its `values` with all of them."""
    block_of, blocks = blocks_of(predictions.patient, patients)
    found = {
        name: metric.leaving_out(predictions, block_of, blocks)
        if metric.leaving_out
        else np.full(blocks, values[name])
        for name, metric in metrics.items()
    }
    slow = {name: metric for name, metric in metrics.items() if not metric.leaving_out}
    for block in np.unique(block_of) if slow else ():
        rest = predictions.where(block_of != block)
        for name, metric in slow.items():
            found[name][block] = metric(rest).value
    return found


def over_folds(values: Sequence[float] | Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the folds in which it is defined. Scores of different probes share no scale, so
    the folds' predictions are never pooled."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=0)
