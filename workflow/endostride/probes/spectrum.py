"""A diagnostic that predicts nothing, and tells how many directions the embeddings use."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from endostride.config.parts import Probe
from endostride.formats.scores import Fact
from endostride.metrics import spread
from endostride.probes import Fit

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples


def effective_rank(samples: Samples, split: str = "test") -> Fact:
    """Returns the effective rank of a split's embeddings. It is NaN if they do not vary."""
    vectors = samples.vectors[samples.in_split(split)]
    if len(vectors) < 2 or not np.ptp(vectors, axis=0).any():
        return Fact("effective_rank", math.nan, f"the {split} embeddings do not vary", split)
    return Fact("effective_rank", spread.effective_rank(vectors), "", split, len(vectors))


def _fit(samples: Samples, *_: Any) -> Fit:
    return Fit(scores=None, facts=[effective_rank(samples)])


PROBE = Probe("spectrum", _fit, decides=False)
