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
from endostride.config.schema import ClipSettings

SCHEDULE_SENTENCES = r"""
AdamW ran for {{ steps | counted("step") }} of {{ batch_size }} {{ takes }}s, with a peak learning
  rate of {{ learning_rate }}, a warm-up over {{ warmup | percent }} of the steps and then a cosine
  decay.
{% if frame_budget %}
It drew on at most {{ frame_budget | counted("frame") }}.
{% endif %}
"""
"""What the methods say of these settings. An indented line goes on with the one before."""


class StepTraining(Record):
    """The settings of an objective that draws a batch at random for each of its steps."""

    model: ModelSize
    start: str | None
    steps: Count
    batch_size: BatchSize
    learning_rate: Positive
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
        # At the paper's rate, the few steps that tiny is meant for would teach it nothing.
        automatic = 3e-3 if info.data.get("model") == "tiny" else 1.5e-4
        return automatic if lower_case(rate) == "auto" else rate

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batch_size % self.repeats:
            raise ValueError("batch_size must be a multiple of repeats")
        if self.min_learning_rate > self.learning_rate:
            raise ValueError("min_learning_rate is above learning_rate; lower it")
        return self


class ClipTraining(StepTraining):
    """Those of such an objective on clips."""

    tubelet: Count


def misfit(settings: ClipTraining, clip: ClipSettings) -> str | None:
    if clip.frames % settings.tubelet:
        return (
            f"clip.frames is {clip.frames}; "
            f"make it a multiple of pretrain.tubelet ({settings.tubelet})"
        )
    return None
