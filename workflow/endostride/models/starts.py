"""Turns a stored image encoder into our own ViT, so that pre-training can start from it."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from endostride.config.architectures import whole_patches
from endostride.errors import StudyError
from endostride.formats.encoder import PUBLIC_MODEL, EncoderCard, read_card
from endostride.models.encoders import ImageClipEncoder, open_encoder
from endostride.models.foreign import image_vit_from, official_names
from endostride.models.image_vit import ImageViT, at_size

_USUAL_NORM_EPS = 1e-6


def image_start(folder: Path, size: int) -> tuple[ImageViT, EncoderCard]:
    """Returns the encoder in `folder` as our ViT for images of about `size` pixels.

    The encoder's card, the record of what it is, comes with it. An encoder that our ViT cannot
    reproduce is refused.
    """
    card = read_card(folder)
    encoder = open_encoder(folder)
    name = card.public_name or str(folder)
    if not isinstance(encoder, ImageClipEncoder):
        raise StudyError(
            f"{name} takes video, and this objective trains on images. Name an image ViT."
        )
    original = encoder.network
    if card.kind == "huggingface":
        network = _from_transformers(folder / PUBLIC_MODEL, name)
    elif isinstance(original, ImageViT):
        network = original
    else:
        network = _from_timm(original, name)
    _require_same_outputs(network, original, name)
    return at_size(network, whole_patches(size, network.architecture.patch)), card


def _from_transformers(model_folder: Path, name: str) -> ImageViT:
    """Returns our ViT with the weights that transformers saved in `model_folder`."""
    config = json.loads((model_folder / "config.json").read_bytes())
    weights = {}
    for file in model_folder.glob("*.safetensors"):
        weights.update(load_file(file))
    heads = config.get("num_attention_heads")
    eps = config.get("layer_norm_eps", _USUAL_NORM_EPS)
    return image_vit_from(official_names(weights), name, heads, eps)


def _from_timm(model: nn.Module, name: str) -> ImageViT:
    """Returns our ViT with the weights of a model of timm."""
    modules = list(model.modules())
    heads = next((module.num_heads for module in modules if hasattr(module, "num_heads")), None)
    eps = next((module.eps for module in modules if hasattr(module, "eps")), _USUAL_NORM_EPS)
    return image_vit_from(official_names(model.state_dict()), name, heads, eps)  # type: ignore[arg-type]


@torch.no_grad()
def _require_same_outputs(network: ImageViT, original: nn.Module, name: str) -> None:
    """Compares both on a random image, since names do not show another activation or pooling."""
    side = network.architecture.size
    image = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    if not torch.allclose(network(image), original(image), atol=2e-3, rtol=1e-3):
        raise StudyError(
            f"{name} is not a plain ViT with GELU and a class token, so pre-training cannot go "
            "on from it. It can still be a frozen or a supervised baseline."
        )
