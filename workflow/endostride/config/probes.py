"""The settings of the probes that both studies use. Their meanings stand in config.yaml.

A probe is the model that is fitted on an encoder's features. A list of values is a grid, from which
the validation split chooses.
"""

from typing import Annotated

from pydantic import Field

from endostride.config.base import (
    AT_MOST_FIFTY,
    ONE_TO_FIFTY,
    BatchSize,
    Count,
    Distinct,
    Grid,
    NotNegative,
    NullIsEmpty,
    OrAuto,
    Positive,
    Precision,
    Record,
    Width,
)


class LinearSettings(Record):
    """The logistic regression's inverse penalties `c`, and whether classes weigh alike."""

    c: Grid
    balanced: bool


class LowShotSettings(Record):
    """Which shares of the labelled training data a probe is also fitted on."""

    fractions: Annotated[
        tuple[Annotated[Positive, Field(le=1)], ...], AT_MOST_FIFTY, NullIsEmpty, Distinct
    ]
    draws: Annotated[Count, Field(le=50)]

    @property
    def shares(self) -> list[float]:
        """Returns the fractions but for 1, since every study has the fit on all labels."""
        return [fraction for fraction in self.fractions if fraction < 1]


class TrialGrid(Record):
    """The epochs, learning rates and weight decays of a probe that trains a network."""

    epochs: Annotated[Count, Field(le=100_000)]
    learning_rate: Grid
    weight_decay: Annotated[tuple[NotNegative, ...], ONE_TO_FIFTY]


class FrameTraining(TrialGrid):
    """How a probe that runs the encoder on frames is trained."""

    batch_size: BatchSize
    precision: Precision


class FinetuneSettings(FrameTraining):
    """How the whole encoder is trained."""

    grey: Annotated[bool | None, OrAuto] = None


class TemporalSettings(TrialGrid):
    """The size of MS-TCN, and how it is trained."""

    stages: Annotated[Count, Field(le=16)]
    layers: Annotated[Count, Field(le=16)]
    channels: Width
    causal: bool
