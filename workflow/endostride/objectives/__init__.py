"""Ways to pre-train, a folder each. `config.parts.OBJECTIVES` lists them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endostride.formats.encoder import EncoderCard

if TYPE_CHECKING:
    from torch import nn

    from endostride.formats.frames import FrameStore
    from endostride.training.recipe import Recipe


class Material(NamedTuple):
    """What an objective is given, besides its settings."""

    card: EncoderCard
    """With the seed; and for clips, the stride and the architecture."""
    stores: Sequence[FrameStore]
    start: Path | None
    """The folder of the encoder to go on from."""
    plugin: str | None
    """The code that the config names for the start, if any."""
    every: int | str
    """For images: the spacing of the frames that are used."""


class Built(NamedTuple):
    recipe: Recipe
    encoder: nn.Module
    """The part of the recipe's model that is saved."""
    card: EncoderCard
