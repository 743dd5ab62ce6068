"""How many directions the embeddings use."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.parts import Probe
from endostride.formats.scores import Fact
from endostride.metrics import spread
from endostride.probes import Fit

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples


def effective_rank(samples: Samples, split: str = "test") -> Fact:
    vectors = samples.vectors[samples.in_split(split)]
    if len(vectors) < 2 or not np.ptp(vectors, axis=0).any():
        return Fact("effective_rank", math.nan, f"the {split} embeddings do not vary", split)
    return Fact("effective_rank", spread.effective_rank(vectors), "", split, len(vectors))


PROBE = Probe("spectrum", lambda samples, *_: Fit(None, [effective_rank(samples)]), decides=False)
