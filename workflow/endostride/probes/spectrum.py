"""How many directions the embeddings use."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.parts import Probe
from endostride.formats.scores import Fact
from endostride.probes import Fit

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples


def effective_rank(samples: Samples, split: str = "test") -> Fact:
    """exp of the entropy of the normalised singular values (Roy and Vetterli, 2007)."""
    from scipy.linalg import svdvals
    from scipy.special import entr

    vectors = samples.vectors[samples.in_split(split)]
    if len(vectors) < 2 or not np.ptp(vectors, axis=0).any():
        return Fact("effective_rank", math.nan, f"the {split} embeddings do not vary", split)
    spectrum = svdvals(vectors - vectors.mean(axis=0, dtype=np.float64))
    rank = np.exp(entr(spectrum / spectrum.sum()).sum())
    return Fact("effective_rank", float(rank), "", split, len(vectors))


PROBE = Probe("spectrum", lambda samples, *_: Fit(None, [effective_rank(samples)]), decides=False)
