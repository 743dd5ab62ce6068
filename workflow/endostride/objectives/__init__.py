"""Objectives are ways to pre-train, a folder each. `config.parts.OBJECTIVES` lists them.

An objective's `build` takes `ObjectiveInputs` and its settings, and returns a `BuiltObjective`. An
encoder's card is the record of what it is and how it was made.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endostride.formats.encoder import EncoderCard

if TYPE_CHECKING:
    from torch import nn

    from endostride.formats.frames import FrameStore
    from endostride.training.recipe import Recipe


class ObjectiveInputs(NamedTuple):
    """What an objective is given, besides its settings."""

    card: EncoderCard
    """The new encoder's card so far: the seed, and for clips the stride and the architecture."""
    stores: Sequence[FrameStore]
    """The frames of the training videos."""
    start: Path | None
    """The folder of the encoder to go on from."""
    plugin: str | None
    """The code that the config names for the start, if any."""
    every: int | str
    """For images: the spacing of the frames that are used."""


class BuiltObjective(NamedTuple):
    """An objective that is ready to train."""

    recipe: Recipe
    """The model with its batches, optimiser and schedule, for the training loop."""
    encoder: nn.Module
    """The part of the recipe's model that is saved."""
    card: EncoderCard
    """The material's card, with whatever the objective has added. Its `training` holds the settings
    that the objective has worked out for itself."""
