"""Predicts a class from the time alone, which works where classes keep their order, as phases do.

A clock divides a video into moments: by the elapsed time, or by the share of the video's length.
"""

import numpy as np

SECONDS_IN_A_PART = 10
PARTS_OF_A_VIDEO = 100
CLOCKS = {"_time_only": "Elapsed time alone", "_clock_only": "Share of the video's length alone"}
"""What each clock is called, by the ending of its metrics' names."""


def usual_at(known: np.ndarray, target: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Returns the commonest of the classes `target` [N] at each of `moments` [M].

    `known` [N] are the moments of `target`. A moment that is not among those takes the nearest that
    is.
    """
    import pandas as pd

    usual = pd.crosstab(known, target).idxmax(axis=1)
    return usual.reindex(moments, method="nearest").to_numpy(np.int64)
