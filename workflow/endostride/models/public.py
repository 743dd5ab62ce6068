"""Image models from timm and Hugging Face, copied into the study so that jobs need no network."""

import inspect
import logging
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
from endostride.formats.encoder import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    PUBLIC_MODEL,
    WEIGHTS,
    EncoderCard,
)

log = logging.getLogger(__name__)
_TASK_HEAD = re.compile(r"(\w*classifier|decoder|head|pooler)\.")


def fetch_public_model(options: ImageModelOptions, folder: Path) -> EncoderCard:
    try:
        fetch = _fetch_timm if options.kind == "timm" else _fetch_huggingface
        mean, std = fetch(options, folder)
    except (OSError, RuntimeError, ValueError) as error:
        raise StudyError(
            f"The {options.kind} model '{options.name}' could not be fetched: {error}\n"
            "Check its name, and run the target 'weights' on a machine that has network access."
        ) from error
    return EncoderCard(
        kind=options.kind, public_name=options.name, image_size=options.size, mean=mean, std=std
    )


def load_public_model(card: EncoderCard, folder: Path) -> nn.Module:
    """Maps standardised images [B, 3, H, W] to features [B, D]."""
    assert card.public_name and card.image_size
    if card.kind == "huggingface":
        return _Pooled(_from_transformers(str(folder / PUBLIC_MODEL)))
    model = _timm_model(card.public_name, card.image_size, pretrained=False)
    with reading(folder / WEIGHTS, SafetensorError):
        load_model(model, folder / WEIGHTS)
    return model


def _timm_model(name: str, size: int, pretrained: bool) -> Any:
    import timm

    name = name.removeprefix("timm/")
    fixed_size = timm.is_model(name) and timm.get_pretrained_cfg(name).fixed_input_size
    sized = {"img_size": size} if fixed_size else {}
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **sized)


def _fetch_timm(options: ImageModelOptions, folder: Path) -> tuple[Any, Any]:
    model = _timm_model(options.name, options.size, pretrained=True)
    with replacing(folder / WEIGHTS) as temporary:
        save_model(model, str(temporary))
    return model.pretrained_cfg["mean"], model.pretrained_cfg["std"]


def _transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise StudyError(
            "Hugging Face models need transformers. Install it: pip install transformers"
        ) from error
    return transformers


def _from_transformers(name: str, **options: Any) -> Any:
    """A model's config can name code in two ways: its own classes, and a kernel for attention."""
    return _transformers().AutoModel.from_pretrained(
        name, trust_remote_code=False, attn_implementation=None, **options
    )


def _fetch_huggingface(options: ImageModelOptions, folder: Path) -> tuple[Any, Any]:
    library = _transformers()
    model, loading = _from_transformers(options.name, output_loading_info=True, dtype="float32")
    # The pooler is the one part that is not used, and many checkpoints lack it.
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it lacks the weights {', '.join(missing[:5])}")
    if extra := sorted(key for key in loading["unexpected_keys"] if not _TASK_HEAD.match(key)):
        raise ValueError(f"it has the unexpected weights {', '.join(extra[:5])}")
    model.save_pretrained(folder / PUBLIC_MODEL)
    local = Path(options.name)
    if local.is_dir() and not (local / "preprocessor_config.json").exists():
        log.warning(
            "%s has no preprocessor_config.json, so ImageNet's mean and SD are used.", local
        )
        return IMAGENET_MEAN, IMAGENET_STD
    processor = library.AutoImageProcessor.from_pretrained(options.name, trust_remote_code=False)
    return processor.image_mean, processor.image_std


class _Pooled(nn.Module):
    """The class token where there is one, else the mean over positions."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = getattr(model, "vision_model", model)
        resizable = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}
        if hasattr(self.model.config, "mask_ratio"):
            self.model.config.mask_ratio = 0  # An MAE would otherwise drop patches at random.
        names = [name for name, _ in self.model.named_parameters()]
        self.has_class_token = any(n.endswith(("cls_token", "class_embedding")) for n in names)

    def forward(self, images: Tensor) -> Tensor:
        return self._pooled(self.model(pixel_values=images, **self.options).last_hidden_state)

    def tokens(self, images: Tensor) -> Tensor:
        features = self.model(pixel_values=images, **self.options).last_hidden_state
        return features.flatten(2).mT if features.ndim == 4 else features

    def layers(self, images: Tensor) -> list[Tensor]:
        output = self.model(pixel_values=images, output_hidden_states=True, **self.options)
        # The hidden states begin with the embedding, and come before the final norm.
        inner, last = output.hidden_states[1:-1], output.last_hidden_state
        norm = getattr(self.model, "layernorm", None) or getattr(self.model, "norm", None)
        if norm and last.ndim == 3:
            inner = [norm(each) if each.shape == last.shape else each for each in inner]
        return list(map(self._pooled, [*inner, last]))

    def _pooled(self, features: Tensor) -> Tensor:
        if features.ndim == 4:
            return features.mean(dim=(2, 3))
        return features[:, 0] if self.has_class_token else features.mean(dim=1)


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
