"""VideoMAE v2: reconstruct the pixels of hidden tubes.

A tube is one patch of the frame, through the whole clip. This file has the settings, and needs no
torch.
"""

from typing import Annotated

from pydantic import Field, field_validator

from endostride.config.architectures import PATCH, VideoArchitecture
from endostride.config.base import Share
from endostride.config.continuing import Protection
from endostride.config.parts import Objective, lazily
from endostride.config.schema import ClipSettings
from endostride.objectives.clip_settings import (
    PROTECTION_SENTENCES,
    SCHEDULE_SENTENCES,
    ClipTraining,
    misfit,
)


class VideoMaeSettings(Protection, ClipTraining):
    """VideoMAE's settings under `pretrain`. Their meanings stand in config.yaml."""

    mask_ratio: Annotated[Share, Field(gt=0)]
    decoder_mask_ratio: Share
    normalise_targets: bool

    @field_validator("decoder_mask_ratio")
    @classmethod
    def _whole_cells(cls, ratio: float) -> float:
        """Refuses a ratio that is no whole number of the four places in a 2 x 2 cell."""
        if ratio not in (0, 0.25, 0.5, 0.75):
            raise ValueError("a running cell has four places, so write 0, 0.25, 0.5 or 0.75")
        return ratio


def _check(settings: VideoMaeSettings, clip: ClipSettings) -> str | None:
    """Returns why the settings do not suit the clips, or None if they do."""
    tubes = (clip.size // PATCH) ** 2
    if int(settings.mask_ratio * tubes) == 0:
        return "pretrain.mask_ratio hides nothing at this clip.size; raise either"
    return misfit(settings, clip)


def _flop(settings: VideoMaeSettings, grid: VideoArchitecture) -> float:
    """Returns the floating-point operations of a forward and a backward pass on one clip."""
    assert grid.decoder
    hidden = grid.slices * int(settings.mask_ratio * grid.side**2)
    visible = grid.tokens - hidden
    queries: float = hidden
    if settings.decoder_mask_ratio:
        queries = grid.tokens * (1 - settings.decoder_mask_ratio)
    # A backward pass costs two forward passes, or one where the input needs no gradient.
    blocks = 3 * (grid.encoder.flop(visible) + grid.decoder.flop(visible + queries))
    values = 3 * grid.tubelet * grid.patch**2
    embedding = 2 * visible * grid.encoder.width
    head = 3 * queries * grid.decoder.width
    return blocks + 2 * values * (embedding + head)


_METHODS = r"""
The encoder's mask hid {{ mask_ratio | percent }} of the tubes
  {%- if decoder_mask_ratio %}, and the decoder's {{ decoder_mask_ratio | percent }}{% endif %}.
"""

OBJECTIVE = Objective(
    "VideoMAE",
    VideoMaeSettings,
    lazily(f"{__name__}.recipe:build"),
    check=_check,
    flop=_flop,
    cited_as="{% if decoder_mask_ratio %}VideoMAE v2{{ cite('wang2023videomae') }}"
    "{% else %}VideoMAE{{ cite('tong2022videomae') }}{% endif %}",
    methods=_METHODS + SCHEDULE_SENTENCES + PROTECTION_SENTENCES,
)
