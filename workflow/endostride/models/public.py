"""Stored models of timm and transformers, and their inner features."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from endostride.errors import StudyError
from endostride.formats.encoder import PUBLIC_MODEL, EncoderCard
from endostride.models.from_timm import load_from_timm
from endostride.models.from_transformers import Pooled, pretrained


def load_public_model(card: EncoderCard, folder: Path) -> nn.Module:
    """Maps standardised images [B, 3, H, W], or clips [B, T, 3, H, W], to features [B, D]."""
    if card.kind == "huggingface":
        return Pooled(pretrained(str(folder / PUBLIC_MODEL)), card.pooled, card.channels)
    return load_from_timm(card, folder)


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
