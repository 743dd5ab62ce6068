"""The attentive probe: one learned query that attends to the frozen encoder's tokens."""

from typing import Annotated

from pydantic import Field

from endostride.config.base import Count, OrAuto
from endostride.config.parts import Probe, lazily
from endostride.config.probes import FrameTraining
from endostride.probes import GRID_SENTENCE


class AttentiveSettings(FrameTraining):
    """The attentive probe's grid and size. The meanings stand in config.yaml."""

    depth: Annotated[Count, Field(le=12)]
    heads: Annotated[Count | None, OrAuto]
    balanced: bool


PROBE = Probe(
    "attentive",
    lazily(f"{__name__}.recipe:fit"),
    AttentiveSettings,
    reads="tokens",
    seeded=True,
    in_matrix=False,
    rule="finetune",  # It needs the same of a cluster: a GPU, and the frames.
    methods="was a learned query of depth {{ depth }} on the frozen encoder's "
    "tokens{{ cite('assran2025vjepa2') }}, trained " + GRID_SENTENCE,
)
