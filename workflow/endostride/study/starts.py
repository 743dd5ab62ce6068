"""Plans the encoder that pre-training goes on from, and refuses one that cannot fit.

That encoder is called the start. Its card is the JSON file that describes it. Someone else's
encoder has a card only once its weights have been imported. Until then its config or its name tells
what it is. What only the weights can tell is left to the job.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from endostride.config.parts import OBJECTIVES, objective_named
from endostride.config.sources import MADE_BY_THE_STUDY, ImageModelOptions
from endostride.errors import DamagedFile, StudyError
from endostride.formats.encoder import EncoderCard
from endostride.study.builder import PlanBuilder
from endostride.study.design import Clips, Pretraining
from endostride.study.model_configs import ModelConfig, is_of_video, model_config
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.ready_made import ready_made

_PLAIN_VITS_OF_TRANSFORMERS = ("vit", "vit_mae", "vit_msn", "dinov2", "dinov2_with_registers")
_VITS_OF_TIMM = re.compile(r"(vit|deit3?|flexivit|eva_large)_|test_vit")
_VARIANTS_OF_TIMM = re.compile(
    r"dinov3|siglip|relpos|rope|distilled|quickgelu|resnet|_r\d*_s\d|_gap|_map|_pe_|giant.*dinov2"
)
"""Marks of a ViT with other positions, tokens, activations or pooling, or with a CNN before it."""
_AN_IMAGE_START = "Name a plain image ViT, such as dinov2-small or dino-small."
_A_VIDEO_START = (
    "Name a VideoMAE, such as {kind: huggingface, name: MCG-NJU/videomae-base} with model: base"
)


class _Known(NamedTuple):
    """What is known of a start before any job has run."""

    label: str
    card: EncoderCard | None
    config: ModelConfig
    takes_video: bool | None
    """None if only its weights can tell."""


def plan_start(builder: PlanBuilder, source: Pretraining) -> PlannedEncoder | None:
    """Returns the encoder that the settings name as `start`, if they name one."""
    label = source.settings["start"]
    if not label:
        return None
    if builder.config.encoders[label].kind in MADE_BY_THE_STUDY:
        raise StudyError(f"start: '{label}' has no weights of its own. Name an encoder that has.")
    start = ready_made(builder, label)
    if start.plugin:
        return start
    if not isinstance(source.takes, Clips):
        builder.problems += _unfit_for_images(source, _known(builder, start))
    elif source.objective in OBJECTIVES:
        builder.problems += _unfit_for_clips(source, source.takes, _known(builder, start))
    return start


def _known(builder: PlanBuilder, start: PlannedEncoder) -> _Known:
    """Gathers what the start's card, config and name say."""
    options = builder.config.encoders[start.label]
    card = _card_of(builder, start)
    config: ModelConfig = {}
    takes_video = None
    is_our_network = card and (card.architecture or card.image_architecture)
    if isinstance(options, ImageModelOptions) and not is_our_network:
        config = model_config(builder.names, start, options)
        if options.arguments:
            config = config | {"model_args": options.arguments}
        takes_video = is_of_video(config)
    if card:
        takes_video = card.frames is not None
    return _Known(start.label, card, config, takes_video)


def _card_of(builder: PlanBuilder, start: PlannedEncoder) -> EncoderCard | None:
    """Returns the start's card, or None if it has none yet that can be read."""
    if file := builder.guard.card_file(start):
        return builder.guard.read_card(file)
    if start.card.exists():
        with suppress(DamagedFile):
            return builder.guard.read_card(start.card)
    return None


def _unfit_for_images(source: Pretraining, start: _Known) -> Iterator[str]:
    """Yields why pre-training on images cannot go on from `start`."""
    refusal = f"so {objective_named(source.objective).title} cannot start from it"
    if start.takes_video:
        yield f"start: {start.label} takes video, {refusal}. {_AN_IMAGE_START}"
    # A user's own objective may take any network.
    elif source.objective in OBJECTIVES and (network := other_than_a_plain_vit(start.config)):
        yield (
            f"start: {start.label} is {network}, which is not a plain ViT, {refusal}. "
            f"{_AN_IMAGE_START} {start.label} can still be a baseline."
        )


def other_than_a_plain_vit(config: ModelConfig) -> str | None:
    """Returns the network's name if its config shows that our image ViT cannot copy it."""
    if architecture := config.get("architecture"):
        # Arguments can turn a variant back into a plain ViT.
        is_variant = _VARIANTS_OF_TIMM.search(architecture) and not config.get("model_args")
        if is_variant or not _VITS_OF_TIMM.match(architecture):
            return f"timm's {architecture}"
    elif model_type := config.get("model_type"):
        if model_type not in _PLAIN_VITS_OF_TRANSFORMERS:
            return f"transformers' {model_type}"
        if config.get("use_swiglu_ffn"):
            return f"transformers' {model_type} with a gated MLP"
    return None


def _unfit_for_clips(source: Pretraining, clips: Clips, start: _Known) -> Iterator[str]:
    """Yields why pre-training on clips cannot go on from `start`."""
    model_type = start.config.get("model_type")
    if start.takes_video is False:
        image_vit = "dinov2-small" if other_than_a_plain_vit(start.config) else start.label
        yield (
            f"pretrain.start: {start.label} takes single images, and {source.objective} goes on "
            f"only from a network that takes clips. {_A_VIDEO_START}. To go on from an image ViT, "
            f"use MSN: write pretrain: {{objective: msn, start: {image_vit}}}."
        )
    elif model_type not in (None, "videomae"):
        yield (
            f"pretrain.start: {start.label} is transformers' {model_type}, whose weights do not "
            f"fit the network that {source.objective} trains. {_A_VIDEO_START}. {start.label} can "
            "still be a baseline."
        )
    else:
        yield from _other_shape(source, clips, start)


def _other_shape(source: Pretraining, clips: Clips, start: _Known) -> Iterator[str]:
    """Yields each way in which a video transformer is known to differ from the one to train."""
    ours = clips.architecture
    width = start.config.get("hidden_size")
    depth = start.config.get("num_hidden_layers")
    tubelet = start.config.get("tubelet_size")
    if start.card and start.card.architecture:
        theirs = start.card.architecture
        width = theirs.encoder.width
        depth = theirs.encoder.depth
        tubelet = theirs.tubelet
    for what, had, wanted in (
        ("width", width, ours.encoder.width),
        ("depth", depth, ours.encoder.depth),
        ("tubelet", tubelet, ours.tubelet),
    ):
        if had not in (None, wanted):
            yield (
                f"pretrain.start: {start.label} has the {what} {had}, and the network to be "
                f"trained (model: {source.settings['model']}) has {wanted}. Set pretrain.model and "
                "pretrain.tubelet to fit it."
            )
