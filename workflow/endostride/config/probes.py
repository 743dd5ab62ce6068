"""The settings of the probes that both studies use. Their meanings stand in config.yaml."""

from typing import Annotated

from pydantic import Field

from endostride.config.base import GRID_SIDE, Count, Grid, NotNegative, Precision, Record


class LinearSettings(Record):
    c: Grid
    balanced: bool


class TrialGrid(Record):
    epochs: Count
    learning_rate: Grid
    weight_decay: Annotated[tuple[NotNegative, ...], GRID_SIDE]


class FinetuneSettings(TrialGrid):
    batch_size: Count
    precision: Precision


class TemporalSettings(TrialGrid):
    stages: Count
    layers: Annotated[Count, Field(le=16)]
    channels: Count
    causal: bool
