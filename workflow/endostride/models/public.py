"""Loads public models, those of timm and transformers, and reads their inner features."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from endostride.errors import StudyError
from endostride.formats.encoder import PUBLIC_MODEL, EncoderCard
from endostride.models import timm_grids, transformers_grids
from endostride.models.from_timm import load_from_timm
from endostride.models.from_transformers import Pooled, pretrained
from endostride.models.grids import LAST_BLOCK, GridSource, TokenLayout
from endostride.models.image_vit import ImageViT
from endostride.models.pixels import agree


def load_public_model(card: EncoderCard, folder: Path) -> nn.Module:
    """Returns the model that is stored in `folder`, and that `card` describes.

    It maps standardised images [B, 3, H, W], or clips [B, T, 3, H, W], to features [B, D].
    """
    if card.kind == "huggingface":
        return Pooled(pretrained(str(folder / PUBLIC_MODEL)), card.pooled, card.channels)
    return load_from_timm(card, folder)


def tokens_of(network: Any, images: Tensor) -> Tensor:
    """Returns the tokens [B, N, D] that any image network has before it pools."""
    if hasattr(network, "tokens"):
        return network.tokens(images)
    features = network.forward_features(images)
    if features.ndim == 3:
        return features
    channels_last = getattr(network, "output_fmt", "") == "NHWC"
    return features.flatten(1, 2) if channels_last else features.flatten(2).mT


@torch.no_grad()
def find_grid(network: nn.Module, pixels: Tensor) -> GridSource:
    """Returns where a network's grid is. Raises NoGrid if it has none.

    `pixels` is any standardised input of the shape that it takes.
    """
    if isinstance(network, ImageViT):
        side = network.architecture.side
        return GridSource(LAST_BLOCK, TokenLayout(side, side))
    if isinstance(network, Pooled):
        return transformers_grids.find_grid(network, pixels)
    return timm_grids.find_grid(network, pixels)


def grid_of(network: nn.Module, source: GridSource, pixels: Tensor) -> Tensor:
    """Returns the grids [B, rows, columns, D] from the `source` that `find_grid` gave."""
    if isinstance(network, ImageViT | Pooled):
        _, grids = features_and_grid(network, source, pixels)
        return grids
    return timm_grids.read_grid(network, source, pixels)


def features_and_grid(
    network: nn.Module, source: GridSource, pixels: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the features [B, D] and the grids, from one pass. See `gives_both` first."""
    if isinstance(network, ImageViT):
        assert source.layout
        features, tokens = network.features_and_tokens(pixels)
        return features, source.layout.last_frame(tokens)
    if isinstance(network, Pooled):
        return transformers_grids.features_and_grid(network, source, pixels)
    return timm_grids.features_and_grid(network, source, pixels)


@torch.no_grad()
def gives_both(network: nn.Module, source: GridSource, pixels: Tensor) -> bool:
    """Tells whether `features_and_grid` gives the network's usual features of `pixels`."""
    if isinstance(network, ImageViT | Pooled):
        return True
    try:
        features, _ = features_and_grid(network, source, pixels)
    except (RuntimeError, TypeError, ValueError):  # Its head does not take what its stages give.
        return False
    return agree(features, network(pixels))


def layers_of(network: Any, images: Tensor) -> list[Tensor]:
    """Returns the features [B, D] after each block of a transformer, or each stage of a CNN."""
    if inspect.ismethod(getattr(network, "layers", None)):
        return network.layers(images)
    if not hasattr(network, "forward_intermediates"):
        raise StudyError(
            f"timm gives no inner layers of a {type(network).__name__}. Set evaluate.layers: last."
        )
    if "return_prefix_tokens" not in inspect.signature(network.forward_intermediates).parameters:
        last, stages = network.forward_intermediates(images)
        pooled = [feature_map.mean(dim=(2, 3)) for feature_map in stages[:-1]]
        return [*pooled, network.forward_head(last, pre_logits=True)]
    blocks = network.forward_intermediates(
        images, return_prefix_tokens=True, norm=True, output_fmt="NLC", intermediates_only=True
    )
    return [network.forward_head(_all_tokens(output), pre_logits=True) for output in blocks]


def _all_tokens(output: Tensor | tuple[Tensor, Tensor]) -> Tensor:
    """Returns a block's tokens [B, N, D] in their own order, where timm has split them in two."""
    if not isinstance(output, tuple):
        return output
    patches, prefix_tokens = output
    return torch.cat([prefix_tokens, patches], dim=1)
