"""Models from timm and Hugging Face, copied into the study so that jobs need no network."""

import inspect
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from endostride.config.sources import ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.encoder import PUBLIC_MODEL, WEIGHTS, EncoderCard
from endostride.models.from_transformers import Pooled, fetch_from_transformers, pretrained
from endostride.models.timm_weights import load_into


def fetch_public_model(options: ImageModelOptions, folder: Path, guesses: list[str]) -> EncoderCard:
    try:
        fetch = _fetch_timm if options.kind == "timm" else fetch_from_transformers
        facts = {"image_size": options.size} | fetch(options, folder, guesses)
    except (OSError, RuntimeError, ValueError, TypeError, SafetensorError) as error:
        raise StudyError(
            f"The {options.kind} model '{options.name}' could not be fetched: {error}\n"
            "Check its name and options. On a cluster, run the target 'weights' on a machine that "
            "has network access."
        ) from error
    facts |= options.model_dump(include={"mean", "std", "arguments", "pooled"}, exclude_none=True)
    return EncoderCard.model_validate({"kind": options.kind, "public_name": options.name, **facts})


def load_public_model(card: EncoderCard, folder: Path) -> nn.Module:
    """Maps standardised images [B, 3, H, W], or clips [B, T, 3, H, W], to features [B, D]."""
    assert card.public_name and card.image_size
    if card.kind == "huggingface":
        return Pooled(pretrained(str(folder / PUBLIC_MODEL)), card.pooled)
    model = _timm_model(card.public_name, card.image_size, card.arguments, pretrained=False)
    with reading(folder / WEIGHTS, SafetensorError):
        load_model(model, folder / WEIGHTS)
    return model


def _timm_model(name: str, size: int, arguments: dict[str, Any] | None, pretrained: bool) -> Any:
    import timm

    name, given = name.removeprefix("timm/"), dict(arguments or {})
    # A card must not make timm read a file of the card's own choice.
    for key in sorted(key for key in given if re.search("pretrained|checkpoint|cache", key)):
        raise StudyError(f"{name}: {key} cannot be one of its arguments. Name a file with weights.")
    if timm.is_model(name) and timm.get_pretrained_cfg(name).fixed_input_size:
        given["img_size"] = size
    return timm.create_model(name, pretrained=pretrained, **given | {"num_classes": 0})


def _fetch_timm(options: ImageModelOptions, folder: Path, guesses: list[str]) -> dict[str, Any]:
    model = _timm_model(options.name, options.size, options.arguments, not options.weights)
    usual = {name: model.pretrained_cfg[name] for name in ("mean", "std")}
    if options.weights:
        load_into(model, options.weights, guesses)
        if not options.mean:
            guesses.append(
                "timm's mean {mean} and SD {std} are assumed. If it was trained with others, give "
                "mean and std.".format(**usual)
            )
    with replacing(folder / WEIGHTS) as temporary:
        save_model(model, str(temporary))
    return usual


def tokens_of(network: Any, images: Tensor) -> Tensor:
    """[B, N, D]: what any image network has before it pools."""
    if hasattr(network, "tokens"):
        return network.tokens(images)
    features = network.forward_features(images)
    if features.ndim == 3:
        return features
    channels_last = getattr(network, "output_fmt", "") == "NHWC"
    return features.flatten(1, 2) if channels_last else features.flatten(2).mT


def layers_of(network: Any, images: Tensor) -> list[Tensor]:
    """[B, D] for each block of a transformer, or each stage of a convolutional network."""
    if inspect.ismethod(getattr(network, "layers", None)):
        return network.layers(images)
    if not hasattr(network, "forward_intermediates"):
        raise StudyError(
            f"timm gives no inner layers of a {type(network).__name__}. Set evaluate.layers: last."
        )
    if "return_prefix_tokens" not in inspect.signature(network.forward_intermediates).parameters:
        last, stages = network.forward_intermediates(images)
        pooled = [each.mean(dim=(2, 3)) for each in stages[:-1]]
        return [*pooled, network.forward_head(last, pre_logits=True)]
    blocks = network.forward_intermediates(
        images, return_prefix_tokens=True, norm=True, output_fmt="NLC", intermediates_only=True
    )
    joined = (torch.cat(each[::-1], dim=1) if isinstance(each, tuple) else each for each in blocks)
    return [network.forward_head(tokens, pre_logits=True) for tokens in joined]
