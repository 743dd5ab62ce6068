"""Says what an encoder is and what it has learnt from, for the methods.

It reads this from the encoder's card: the description that is stored beside its weights.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from endostride.config.architectures import Stack, size_name
from endostride.config.parts import OBJECTIVES, objective_named
from endostride.formats.encoder import EncoderCard
from endostride.objectives.clip_settings import SCHEDULE_SENTENCES
from endostride.report.methods.sentences import cite, phrase, sentence, sentences
from endostride.report.wording import counted, spacing


class _PublicModel(NamedTuple):
    """A family of public models, with the words and the citations that describe it."""

    pattern: str
    """A regular expression for a model's whole name at timm or on the Hugging Face hub."""
    origin: str
    references: tuple[str, ...]


_RESNET = "a ResNet trained on ImageNet's labels"
_UNLABELLED = "transformer pre-trained without labels by"
_PUBLIC_MODELS = (
    _PublicModel(r"resnet\d+\.a[123]_in1k", _RESNET, ("he2015resnet", "wightman2021resnet")),
    _PublicModel(r"resnet\d+(\.\w+_in1k)?|microsoft/resnet-\d+", _RESNET, ("he2015resnet",)),
    _PublicModel(
        r"facebook/dinov2-(small|base|large|giant)|vit_\w+_dinov2\.lvd142m",
        f"a vision {_UNLABELLED} DINOv2",
        ("oquab2023dinov2",),
    ),
    _PublicModel(
        r"vit_\w+\.dino|facebook/dino-vit\w+", f"a vision {_UNLABELLED} DINO", ("caron2021dino",)
    ),
    _PublicModel(
        r"vit_\w+\.mae|facebook/vit-mae-\w+",
        "a vision transformer pre-trained as a masked autoencoder",
        ("he2021mae",),
    ),
    _PublicModel(
        r"deit3_\w+\.fb_in1k",
        "a vision transformer trained on ImageNet's labels by DeiT III",
        ("touvron2022deit3",),
    ),
    _PublicModel(
        r"vit_\w+\.augreg_in1k",
        "a vision transformer trained on ImageNet's labels",
        ("steiner2021augreg",),
    ),
    _PublicModel(r"MCG-NJU/videomae-\w+", f"a video {_UNLABELLED} VideoMAE", ("tong2022videomae",)),
    _PublicModel(
        r"facebook/vjepa2-vit\w-fpc64-\d+", f"a video {_UNLABELLED} V-JEPA 2", ("assran2025vjepa2",)
    ),
)
_STANDARD_SIZES = ("ViT-S", "ViT-B", "ViT-L")


def network(card: EncoderCard) -> str:
    """Describes the network, such as "a ViT-S of 12 blocks and width 384".

    The card must have an architecture.
    """
    shape = card.architecture or card.image_architecture
    assert shape
    return _transformer(shape.encoder)


def _transformer(stack: Stack) -> str:
    name = size_name(stack)
    kind = name if name in _STANDARD_SIZES else "vision transformer"
    return f"a {kind} of {counted(stack.depth, 'block')} and width {stack.width}"


def objective_name(card: EncoderCard) -> str:
    """Returns the name of the encoder's objective, with its citation; or "" if not built in."""
    if card.kind not in OBJECTIVES:
        return ""
    objective = objective_named(card.kind)
    return phrase(objective.cited_as, card.training) or objective.title


def training_sentences(card: EncoderCard) -> Iterator[str]:
    """Yields the objective's sentences on the settings that the encoder was trained with."""
    template = objective_named(card.kind).methods if card.kind in OBJECTIVES else ""
    if not template and "steps" in card.training:
        template = SCHEDULE_SENTENCES
    return sentences(template, card.training | {"takes": "clip" if card.frames else "image"})


def input_of(card: EncoderCard) -> str:
    """Returns what the encoder takes, such as "images of 224 × 224 pixels"; or "" if anything."""
    side = card.architecture.size if card.architecture else card.image_size
    if not side:
        return ""
    what = f"clips of {counted(card.frames, 'frame')}" if card.frames else "images"
    return f"{what} of {side} × {side} pixels"


def origin_of(card: EncoderCard, replaced_weights: bool = False) -> str:
    """Returns what the encoder is, and what it has learnt from.

    `replaced_weights` says that the user gave a file in place of a public model's own weights.
    """
    if card.kind == "colour":
        return "the mean, SD and histogram of each colour channel, with no network"
    if card.plugin:
        return f"our own module {card.plugin.kind}"
    if card.kind == "untrained":
        return f"{network(card)}, with random weights"
    if card.training:
        return _pre_trained(card)
    name = (card.public_name or "").removeprefix("timm/")
    if replaced_weights:
        return f"the architecture {name.partition('.')[0]} with weights from a file"
    for model in _PUBLIC_MODELS:
        if re.fullmatch(model.pattern, name):
            citations = map(cite, model.references)
            return sentence(model.origin, *citations, f", with the weights {name}")
    has_shape = card.architecture or card.image_architecture
    what = network(card) if has_shape else "a network"
    return f"{what} with the weights {Path(name).name}" if name else f"{what}, trained elsewhere"


def _pre_trained(card: EncoderCard) -> str:
    """Describes an encoder that this workflow trained, in this study or in another."""
    settings = card.training
    has_shape = card.architecture or card.image_architecture
    opening = f"{network(card) if has_shape else 'a network'}, pre-trained from "
    opening += f"{card.start or 'scratch'} with "
    text = ""
    if card.dataset:
        text += f" on {card.dataset}"
    if "steps" in settings:
        text += f" for {counted(settings['steps'], 'step')}"
    elif "epochs" in settings:
        text += f" for {counted(settings['epochs'], 'epoch')}"
    if card.step and card.steps:
        text += f" (as it was after step {card.step:,} of {card.steps:,})"
    if {"batch_size", "learning_rate"} <= settings.keys():
        text += (
            f" in batches of {settings['batch_size']}, at a peak learning rate of "
            f"{settings['learning_rate']:g}"
        )
    if card.stride and "+" not in str(card.stride):
        text += f", with a clip's frames {spacing(card.stride)} apart"
    return sentence(opening, objective_name(card) or card.kind, text)
