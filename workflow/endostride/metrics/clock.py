"""What can be predicted without looking, where classes keep their order, as phases do."""

import numpy as np

SECONDS_IN_A_PART, PARTS_OF_A_VIDEO = 10, 100
CLOCKS = {"_time_only": "Elapsed time alone", "_clock_only": "Share of the video's length alone"}
"""What each is called, by the ending of its metrics' names."""


def usual_at(known: np.ndarray, target: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The commonest of the classes `target` [N] at each of `moments` [M], where `known` [N] are
    their own moments. A moment that is not among those takes the nearest that is."""
    import pandas as pd

    usual = pd.crosstab(known, target).idxmax(axis=1)
    return usual.reindex(moments, method="nearest").to_numpy(np.int64)
