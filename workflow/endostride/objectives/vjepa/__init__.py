"""V-JEPA: predict the features of hidden blocks, as a slowly following copy computes them."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ValidationInfo, field_validator

from endostride.config.architectures import PATCH, Stack, VideoArchitecture
from endostride.config.base import AnyCase, NotNegative, OrAuto, Positive, Share, lower_case
from endostride.config.parts import Objective, lazily
from endostride.config.schema import ClipSettings
from endostride.objectives.clip_settings import SCHEDULE_SENTENCES, ClipTraining, misfit

_LEAST_SIDE = 4


class VJepaSettings(ClipTraining):
    min_learning_rate: NotNegative = 1e-6
    warmup: Share = 0.13
    weight_decay: NotNegative = 0.04
    final_weight_decay: NotNegative = 0.4
    betas: tuple[Share, Share] = (0.9, 0.999)
    max_gradient_norm: Positive | None = 10
    momentum: Annotated[Share | None, OrAuto] = None
    masks: Annotated[Literal["tubes", "official"], AnyCase] = "tubes"

    @field_validator("learning_rate", mode="before")
    @classmethod
    def _by_model(cls, rate: Any, info: ValidationInfo) -> Any:
        automatic = 1e-3 if info.data.get("model") == "tiny" else 3e-4
        return automatic if lower_case(rate) == "auto" else rate


class MaskKind(NamedTuple):
    blocks: int
    area: float
    """Of each block, as a share of the frame."""
    context: float
    targets: float
    """The shares of the tubes that are kept: about what the official cut leaves of 16 clips."""

    def tubes(self, side: int) -> tuple[int, int]:
        return round(self.context * side**2), round(self.targets * side**2)


MASK_KINDS = (MaskKind(8, 0.15, 48 / 196, 96 / 196), MaskKind(2, 0.7, 14 / 196, 138 / 196))


def predictor_of(encoder: Stack) -> Stack:
    """The official one for ViT-L. It would be as large as a small encoder, and so shrinks too."""
    return Stack(width=min(encoder.width // 2, 384), depth=encoder.depth // 2, heads=encoder.heads)


def _check(settings: VJepaSettings, clip: ClipSettings) -> str | None:
    if clip.size < _LEAST_SIDE * PATCH:
        return (
            f"clip.size is {clip.size}, too small a grid of patches for V-JEPA's masks; make it "
            f"{_LEAST_SIDE * PATCH} or more"
        )
    return misfit(settings, clip)


def _flop(settings: VJepaSettings, grid: VideoArchitecture) -> float:
    width, predictor = grid.encoder.width, predictor_of(grid.encoder)
    embedding = 6 * grid.tubelet * grid.patch**2 * width
    total = grid.encoder.flop(grid.tokens) + embedding * grid.tokens
    for kind in MASK_KINDS:
        context, targets = (grid.slices * tubes for tubes in kind.tubes(grid.side))
        total += 3 * (grid.encoder.flop(context) + predictor.flop(context + targets))
        total += 2 * embedding * context
    return total


_METHODS = r"""
{% if masks == "tubes" %}
Unlike in the original, context and targets were fixed numbers of whole tubes.
{% endif %}
"""

OBJECTIVE = Objective(
    "V-JEPA",
    VJepaSettings,
    lazily(f"{__name__}.recipe:build"),
    check=_check,
    family="vjepa",
    flop=_flop,
    cited_as="V-JEPA{{ cite('bardes2024vjepa') }}",
    methods=_METHODS + SCHEDULE_SENTENCES,
)
