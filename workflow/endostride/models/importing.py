"""Brings anyone's weights into an encoder's folder. No file's code is ever run."""

import argparse
import json
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from endostride.config.sources import (
    PLUGIN_NAME,
    CheckpointOptions,
    EncoderOptions,
    ImageModelOptions,
    PluginOptions,
)
from endostride.errors import StudyError
from endostride.formats.atomic import replacing
from endostride.formats.encoder import CARD, WEIGHTS, EncoderCard
from endostride.models.foreign import Weights, image_vit_from, official_names, video_vit_from
from endostride.models.image_vit import ImageViT
from endostride.models.public import fetch_public_model
from endostride.models.video_vit import VideoViT

# Where official checkpoints keep the weights that are meant for use.
_CONTAINERS = ("target_encoder", "teacher", "model", "module", "state_dict")
_FILE_SUFFIXES = (".pth", ".pt", ".tar", ".bin", ".ckpt", ".safetensors")
EXPORTED_CARD = "endostride.json"
"""Beside an exported model: what the other library has no place for."""


def import_encoder(options: EncoderOptions, folder: Path) -> EncoderCard:
    """Writes the weights into `folder`, and returns the card that goes with them."""
    if isinstance(options, CheckpointOptions):
        return _store(_from_checkpoint(options), str(options.path), folder)
    assert isinstance(options, ImageModelOptions)
    if options.kind == "huggingface" or Path(options.name).is_dir():
        config = json.loads(_hub_file(options.name, "config.json").read_bytes())
        if config.get("model_type") == "videomae":
            return _store(_videomae_from_transformers(options.name, config), options.name, folder)
        if (Path(options.name) / EXPORTED_CARD).exists():
            return _store(_exported(Path(options.name)), options.name, folder)
    return fetch_public_model(options, folder)


def encoder_folder(source: str | Path, scratch: Path, **shape: int | None) -> Path:
    """`source` if it is one of our encoders, else `scratch` with `source` imported into it.

    `shape` holds the heads, frames and size that a bare checkpoint does not state.
    """
    path, name = Path(source).expanduser(), str(source)
    given = {key: value for key, value in shape.items() if value}
    folder = path.parent if path.name in (CARD, WEIGHTS) else path
    if (folder / CARD).exists():
        return folder
    if path.is_file():
        card = import_encoder(CheckpointOptions(kind="checkpoint", path=path, **given), scratch)
    elif re.fullmatch(PLUGIN_NAME, name):
        card = EncoderCard(kind="plugin", plugin=PluginOptions(kind=name))
    elif path.is_dir() or (
        re.fullmatch(r"[\w-][\w.-]*(/[\w.-]+)?", name) and path.suffix not in _FILE_SUFFIXES
    ):
        on_timm = not path.is_dir() and ("/" not in name or name.startswith("timm/"))
        options = ImageModelOptions(
            kind="timm" if on_timm else "huggingface", name=name, size=given.get("size", 224)
        )
        card = import_encoder(options, scratch)
    else:
        raise StudyError(
            f"{source} does not exist. Give an encoder's folder, a checkpoint or a model's name."
        )
    card.write(scratch / CARD)
    return scratch


def read_weights(path: Path) -> Weights:
    content: Any
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # Official files also hold their command line, as a plain bag of attributes.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise StudyError(
            f"{path} is no checkpoint, or holds objects that could run code, so it is not opened. "
            "If you trust it, save its state_dict alone, best as safetensors."
        ) from error
    except (OSError, RuntimeError, EOFError, KeyError, SafetensorError) as error:
        raise StudyError(
            f"{path} cannot be read as a checkpoint: {error}. Get it again."
        ) from error
    while isinstance(content, Mapping) and (
        key := next((k for k in _CONTAINERS if k in content), None)
    ):
        content = content[key]
    if not isinstance(content, Mapping) or not all(isinstance(v, Tensor) for v in content.values()):
        raise StudyError(f"{path} has no weights under any of: {', '.join(_CONTAINERS)}.")
    return dict(content)


def _from_checkpoint(options: CheckpointOptions) -> VideoViT | ImageViT:
    weights, source = official_names(read_weights(options.path)), str(options.path)
    if weights.get("patch_embed.proj.weight", torch.empty(0)).ndim == 5:
        return video_vit_from(weights, source, options.heads, options.frames, options.size)
    return image_vit_from(weights, source, options.heads)


def _exported(folder: Path) -> VideoViT | ImageViT:
    weights = official_names(read_weights(folder / "model.safetensors"))
    card = EncoderCard.read(folder / EXPORTED_CARD)
    if clip := card.architecture:
        return video_vit_from(weights, str(folder), clip.encoder.heads, clip.frames, clip.size)
    shape = card.image_architecture
    assert shape
    return image_vit_from(weights, str(folder), shape.encoder.heads, shape.norm_eps)


def _hub_file(name: str, *choices: str) -> Path:
    """The first of `choices` that the folder or the hub's model `name` has."""
    from huggingface_hub import hf_hub_download

    reason = "it is not there"
    for file in choices:
        try:
            path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            continue
        if path.exists():
            return path
    raise StudyError(
        f"{choices[0]} of the model '{name}' could not be fetched: {reason}\n"
        "Check its name, and run the target 'weights' on a machine that has network access."
    )


def _videomae_from_transformers(name: str, config: dict[str, Any]) -> VideoViT:
    weights = official_names(
        read_weights(_hub_file(name, "model.safetensors", "pytorch_model.bin"))
    )
    if config.get("hidden_act", "gelu") != "gelu":
        raise StudyError(f"{name} uses {config['hidden_act']}, and only GELU is supported.")
    heads, frames, size = (
        config[key] for key in ("num_attention_heads", "num_frames", "image_size")
    )
    return video_vit_from(
        weights,
        name,
        heads,
        frames,
        size,
        config.get("layer_norm_eps", 1e-12),
        normed=not config.get("use_mean_pooling", True),
    )


def _store(network: VideoViT | ImageViT, source: str, folder: Path) -> EncoderCard:
    with replacing(folder / WEIGHTS) as temporary:
        save_file(network.state_dict(), temporary)
    if (Path(source) / EXPORTED_CARD).exists():
        card = EncoderCard.read(Path(source) / EXPORTED_CARD)  # With the patients that it saw.
        if card.plugin or not (card.architecture or card.image_architecture):
            raise StudyError(
                f"{Path(source) / EXPORTED_CARD} describes something other than the weights beside "
                "it. Export the encoder again, or delete that file."
            )
        return card
    if isinstance(network, VideoViT):
        clip = network.architecture
        return EncoderCard(kind=clip.family, architecture=clip, public_name=source)
    shape = network.architecture
    return EncoderCard(
        kind="vit", image_architecture=shape, image_size=shape.size, public_name=source
    )
