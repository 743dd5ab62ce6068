"""V-JEPA: predict the features of hidden blocks, as a moving average of the encoder gives them.

The encoder sees the context, and the targets are the tokens whose features are predicted. A tube is
one patch of the frame, through the whole clip. This file has the settings, and needs no torch.
"""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ValidationInfo, field_validator

from endostride.config.architectures import PATCH, Stack, VideoArchitecture
from endostride.config.base import AnyCase, NotNegative, OrAuto, Positive, Share, lower_case
from endostride.config.continuing import Protection
from endostride.config.parts import Objective, lazily
from endostride.config.schema import ClipSettings
from endostride.objectives.clip_settings import (
    PROTECTION_SENTENCES,
    SCHEDULE_SENTENCES,
    ClipTraining,
    misfit,
)

_LEAST_SIDE = 4
"""The fewest patches along a frame's side that the masks need."""
_AUTOMATIC_RATE = 3e-4
_AUTOMATIC_RATE_OF_TINY = 1e-3
_WIDEST_PREDICTOR = 384


class VJepaSettings(Protection, ClipTraining):
    """V-JEPA's settings under `pretrain`. A field without a default takes config.yaml's."""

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
        """Replaces "auto" with V-JEPA's learning rate for the model's size."""
        if lower_case(rate) != "auto":
            return rate
        return _AUTOMATIC_RATE_OF_TINY if info.data.get("model") == "tiny" else _AUTOMATIC_RATE


class MaskKind(NamedTuple):
    """One of V-JEPA's two masks, which hides some rectangular blocks of every frame.

    `context` and `targets` are about what the official cut to a batch's shortest lists of tokens
    leaves of 16 clips.
    """

    blocks: int
    area: float
    """The area of each block, as a share of the frame."""
    context: float
    """The share of the tubes that are kept as the context."""
    targets: float
    """The share of the tubes that are kept as targets."""

    def tubes(self, side: int) -> tuple[int, int]:
        """Returns the numbers of context and of target tubes, for `side` x `side` patches."""
        return round(self.context * side**2), round(self.targets * side**2)


MASK_KINDS = (
    MaskKind(blocks=8, area=0.15, context=48 / 196, targets=96 / 196),
    MaskKind(blocks=2, area=0.7, context=14 / 196, targets=138 / 196),
)


def predictor_of(encoder: Stack) -> Stack:
    """Returns the size of the predictor for an encoder of this size.

    For ViT-L it is the official one. That would be as large as a small encoder, and so it shrinks
    with the encoder.
    """
    width = min(encoder.width // 2, _WIDEST_PREDICTOR)
    return Stack(width=width, depth=encoder.depth // 2, heads=encoder.heads)


def _check(settings: VJepaSettings, clip: ClipSettings) -> str | None:
    """Returns why the settings do not suit the clips, or None if they do."""
    if clip.size < _LEAST_SIDE * PATCH:
        return (
            f"clip.size is {clip.size}, too small a grid of patches for V-JEPA's masks; make it "
            f"{_LEAST_SIDE * PATCH} or more"
        )
    return misfit(settings, clip)


def _flop(settings: VJepaSettings, grid: VideoArchitecture) -> float:
    """Returns the floating-point operations of a training step on one clip."""
    predictor = predictor_of(grid.encoder)
    values = 3 * grid.tubelet * grid.patch**2
    embedding = 2 * values * grid.encoder.width
    # The target encoder sees every token, and has no backward pass.
    total = grid.encoder.flop(grid.tokens) + embedding * grid.tokens
    for kind in MASK_KINDS:
        context, targets = (grid.slices * tubes for tubes in kind.tubes(grid.side))
        # A backward pass costs two forward passes, or one where the input needs no gradient.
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
    methods=_METHODS + SCHEDULE_SENTENCES + PROTECTION_SENTENCES,
)
