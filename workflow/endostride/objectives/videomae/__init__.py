"""VideoMAE v2: reconstruct the pixels of hidden tubes."""

from typing import Annotated

from pydantic import Field, field_validator

from endostride.config.architectures import PATCH, VideoArchitecture
from endostride.config.base import Share
from endostride.config.parts import Objective, lazily
from endostride.config.schema import ClipSettings
from endostride.objectives.clip_settings import SCHEDULE_SENTENCES, ClipTraining, misfit


class VideoMaeSettings(ClipTraining):
    mask_ratio: Annotated[Share, Field(gt=0)]
    decoder_mask_ratio: Share
    normalise_targets: bool

    @field_validator("decoder_mask_ratio")
    @classmethod
    def _whole_cells(cls, ratio: float) -> float:
        if ratio not in (0, 0.25, 0.5, 0.75):
            raise ValueError("a running cell has four places, so write 0, 0.25, 0.5 or 0.75")
        return ratio


def _check(settings: VideoMaeSettings, clip: ClipSettings) -> str | None:
    if int(settings.mask_ratio * (clip.size // PATCH) ** 2) == 0:
        return "pretrain.mask_ratio hides nothing at this clip.size; raise either"
    return misfit(settings, clip)


def _flop(settings: VideoMaeSettings, grid: VideoArchitecture) -> float:
    assert grid.decoder
    visible = grid.tokens - grid.slices * int(settings.mask_ratio * grid.side**2)
    queries = grid.tokens * (1 - settings.decoder_mask_ratio)
    queries = queries if settings.decoder_mask_ratio else grid.tokens - visible
    pixels = 6 * grid.tubelet * grid.patch**2
    ends = pixels * (2 * visible * grid.encoder.width + 3 * queries * grid.decoder.width)
    return 3 * (grid.encoder.flop(visible) + grid.decoder.flop(visible + queries)) + ends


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
    methods=_METHODS + SCHEDULE_SENTENCES,
)
