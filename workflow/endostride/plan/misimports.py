"""Tells a baseline that release 0.1.0 read wrongly from the user's own file. It needs no torch."""

import json
from contextlib import suppress
from pathlib import Path

from endostride.config.architectures import usual_heads
from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.encoder import EncoderCard, read_card
from endostride.formats.preprocessing import PROCESSOR_FILES, stated_normalisation

_BYTES_WITH_NAMES = 1 << 20
"""A checkpoint begins with the names of its weights."""


def misimport(
    source: Path, options: CheckpointOptions | ImageModelOptions, folder: Path
) -> str | None:
    """What is wrong with the encoder in `folder`, which was made from `source`."""
    with suppress(StudyError, OSError, ValueError):
        card = read_card(folder)
        if isinstance(options, CheckpointOptions):
            return _of_a_checkpoint(source, options, card)
        for file in filter(Path.exists, map(source.joinpath, PROCESSOR_FILES)):
            stated = stated_normalisation(json.loads(file.read_bytes()))
            if (
                stated
                and stated != (card.mean, card.std)
                and not (source / "endostride.json").exists()
            ):
                return f"does not have the mean and SD of {file}"
    return None


def _of_a_checkpoint(source: Path, options: CheckpointOptions, card: EncoderCard) -> str | None:
    if not (shape := card.architecture or card.image_architecture):
        return None
    with source.open("rb") as file:
        names = file.read(_BYTES_WITH_NAMES)
    is_small_moco = b"base_encoder." in names and shape.encoder.width == 384
    heads = options.heads or (12 if is_small_moco else usual_heads(shape.encoder.width))
    if shape.encoder.heads != heads:
        return f"has {shape.encoder.heads} attention heads in place of {heads}"
    if card.architecture and card.architecture.family == "videomae" and b"qkv.bias" in names:
        return "was taken for a VideoMAE, and is none"
    if card.image_size and options.size and abs(card.image_size - options.size) >= shape.patch:
        return f"runs at {card.image_size} pixels in place of {options.size}"
    return None
