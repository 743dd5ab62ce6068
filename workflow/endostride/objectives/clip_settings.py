"""The settings that every objective on clips has. Their meanings stand in config.yaml."""

from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from endostride.config.base import (
    BatchSize,
    Count,
    ModelSize,
    NotNegative,
    Positive,
    Precision,
    Record,
    Share,
    Whole,
    lower_case,
)
from endostride.config.continuing import Rate
from endostride.config.schema import ClipSettings

SCHEDULE_SENTENCES = r"""
AdamW ran for {{ steps | counted("step") }} of {{ batch_size }} {{ takes }}s, with a peak learning
  rate of {{ learning_rate }}, a warm-up over {{ warmup | percent }} of the steps and then a cosine
  decay.
{% if frame_budget %}
It drew on at most {{ frame_budget | counted("frame") }}.
{% endif %}
"""
"""What the report's methods say of these settings. An indented line continues the one before."""
PROTECTION_SENTENCES = r"""
{% if layer_decay is defined and layer_decay and layer_decay < 1 %}
Each block of the encoder had {{ layer_decay }} times the learning rate of the layer above it.
{% endif %}
{% if head_warmup is defined and head_warmup %}
For the first {{ head_warmup | percent }} of the steps only the new layers on top of the encoder
  learnt, and the encoder's own warm-up came after that.
{% endif %}
"""
"""The same for the settings that protect a start. An older encoder's card lacks them."""
_AUTOMATIC_RATE = 1.5e-4
_AUTOMATIC_RATE_OF_TINY = 3e-3
"""At the paper's rate, the few steps that the model "tiny" is meant for would teach it nothing."""


class StepTraining(Record):
    """The settings of an objective that draws a batch at random for each of its steps."""

    model: ModelSize
    start: str | None
    steps: Count
    batch_size: BatchSize
    learning_rate: Rate
    min_learning_rate: NotNegative
    warmup: Share
    weight_decay: NotNegative
    betas: tuple[Share, Share]
    max_gradient_norm: Positive | None
    repeats: Count
    frame_budget: Annotated[Whole, Field(ge=1, lt=10**12)] | None
    precision: Precision

    @field_validator("learning_rate", mode="before")
    @classmethod
    def _by_model(cls, rate: object, info: ValidationInfo) -> object:
        """Replaces "auto" with the learning rate for the model's size."""
        if lower_case(rate) != "auto":
            return rate
        return _AUTOMATIC_RATE_OF_TINY if info.data.get("model") == "tiny" else _AUTOMATIC_RATE

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        """Refuses settings that contradict each other."""
        if self.batch_size % self.repeats:
            raise ValueError("batch_size must be a multiple of repeats")
        if self.min_learning_rate > self.learning_rate > 0:
            raise ValueError("min_learning_rate is above learning_rate; lower it")
        return self

    @property
    def final_rate(self) -> float:
        """Returns the learning rate at which the decay ends. A peak of 0 keeps it at 0."""
        return min(self.min_learning_rate, self.learning_rate)


class ClipTraining(StepTraining):
    """The settings of an objective on clips. `tubelet` is the number of frames in one token."""

    tubelet: Count


def misfit(settings: ClipTraining, clip: ClipSettings) -> str | None:
    """Returns why clips of this length cannot be cut into tubelets, or None if they can."""
    if clip.frames % settings.tubelet:
        return (
            f"clip.frames is {clip.frames}; "
            f"make it a multiple of pretrain.tubelet ({settings.tubelet})"
        )
    return None
