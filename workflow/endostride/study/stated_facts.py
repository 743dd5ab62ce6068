"""Gathers what is known of someone else's encoder before its weights are read.

Planning needs to know whether it takes video, and at which size. An encoder that endostride
exported says so in its card, the JSON file that describes it. A Hugging Face model has config.json.
An arm is one combination of the study's settings, and its start is where pre-training begins.
"""

from dataclasses import replace
from pathlib import Path

from endostride.config.schema import Config
from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.formats.encoder import EncoderCard
from endostride.jobs.names import Names
from endostride.study.model_configs import is_of_video, model_config
from endostride.study.planned_encoder import PlannedEncoder

EXPORTED_CARD = "endostride.json"


def with_stated_facts(config: Config, names: Names, encoder: PlannedEncoder) -> PlannedEncoder:
    """Returns `encoder` with what its options, its files and its use in the study say of it."""
    options = config.encoders[encoder.label]
    # An objective on clips needs a start that takes them.
    if any(arm.trains_on_clips and arm.pretrain["start"] == encoder.label for arm in config.arms):
        encoder = replace(encoder, said_to_take_video=True)
    if isinstance(options, CheckpointOptions) and options.says_video:
        return replace(encoder, said_to_take_video=True)
    if not isinstance(options, ImageModelOptions):
        return encoder
    folder = Path(options.name)
    if (folder / EXPORTED_CARD).is_file():
        return _exported(encoder, EncoderCard.read(folder / EXPORTED_CARD))
    if options.frames:
        encoder = replace(encoder, said_to_take_video=True)
    if options.kind == "huggingface":
        return _from_transformers(names, encoder, options)
    return encoder


def _exported(encoder: PlannedEncoder, card: EncoderCard) -> PlannedEncoder:
    """Returns `encoder` with the facts in the card of its export."""
    return replace(
        encoder,
        size=card.architecture.size if card.architecture else card.image_size,
        said_to_take_video=card.frames is not None,
        said_stride=card.own_stride,
        has_one_seed=card.seed is not None,
    )


def _from_transformers(
    names: Names, encoder: PlannedEncoder, options: ImageModelOptions
) -> PlannedEncoder:
    """Returns `encoder` with the facts in its config.json, if that is a video model's."""
    stated = model_config(names, encoder, options)
    if not is_of_video(stated):
        return encoder
    # A video model runs at its own size, whatever the options say.
    size = stated.get("crop_size") or stated.get("image_size", 224)
    if not Path(options.name).is_dir():
        # Frames that are already stored at a larger `size` serve it, and are not made again.
        size = max(size, options.size)
    return replace(encoder, said_to_take_video=True, size=size)
