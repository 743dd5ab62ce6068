"""Any stored image encoder as the start of MSN pre-training."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from endostride.config.architectures import whole_patches
from endostride.errors import StudyError
from endostride.formats.encoder import PUBLIC_MODEL, EncoderCard, read_card
from endostride.models.encoders import ImageClipEncoder, open_encoder
from endostride.models.foreign import image_vit_from, official_names
from endostride.models.image_vit import ImageViT, at_size


def image_start(folder: Path, size: int) -> tuple[ImageViT, EncoderCard]:
    """Its network for images of about `size` pixels, and its card."""
    card, encoder = read_card(folder), open_encoder(folder)
    name = card.public_name or str(folder)
    if not isinstance(encoder, ImageClipEncoder):
        raise StudyError(
            f"{name} takes video, and this objective trains on images. Name an image ViT."
        )
    original = network = encoder.network
    if card.kind == "huggingface":
        config = json.loads((folder / PUBLIC_MODEL / "config.json").read_bytes())
        files = (folder / PUBLIC_MODEL).glob("*.safetensors")
        weights = {key: tensor for file in files for key, tensor in load_file(file).items()}
        heads, eps = config.get("num_attention_heads"), config.get("layer_norm_eps", 1e-6)
        network = image_vit_from(official_names(weights), name, heads, eps)
    elif not isinstance(network, ImageViT):
        modules = list(original.modules())
        heads = next((module.num_heads for module in modules if hasattr(module, "num_heads")), None)
        eps = next((module.eps for module in modules if hasattr(module, "eps")), 1e-6)
        network = image_vit_from(official_names(original.state_dict()), name, heads, eps)  # type: ignore[arg-type]
    # Matching names do not show another activation or pooling; the outputs do.
    side = network.architecture.size
    image = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        if not torch.allclose(network(image), original(image), atol=2e-3, rtol=1e-3):
            raise StudyError(
                f"{name} is not a plain ViT with GELU and a class token, so pre-training cannot go "
                "on from it. It can still be a frozen or a supervised baseline."
            )
    return at_size(network, whole_patches(size, network.architecture.patch)), card
