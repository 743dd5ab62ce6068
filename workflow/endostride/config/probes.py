"""The settings of the probes that both studies use. Their meanings stand in config.yaml."""

from typing import Annotated

from pydantic import Field

from endostride.config.base import (
    GRID_SIDE,
    BatchSize,
    Count,
    Grid,
    NotNegative,
    Precision,
    Record,
    Width,
)


class LinearSettings(Record):
    c: Grid
    balanced: bool


class TrialGrid(Record):
    epochs: Annotated[Count, Field(le=100_000)]
    learning_rate: Grid
    weight_decay: Annotated[tuple[NotNegative, ...], GRID_SIDE]


class FinetuneSettings(TrialGrid):
    batch_size: BatchSize
    precision: Precision


class TemporalSettings(TrialGrid):
    stages: Annotated[Count, Field(le=16)]
    layers: Annotated[Count, Field(le=16)]
    channels: Width
    causal: bool
