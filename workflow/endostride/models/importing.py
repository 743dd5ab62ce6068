"""Brings anyone's weights into an encoder's folder. No file's code is ever run."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from endostride.config.mistakes import validated
from endostride.config.sources import (
    PLUGIN_NAME,
    CheckpointOptions,
    EncoderOptions,
    ImageModelOptions,
    PluginOptions,
)
from endostride.errors import StudyError, raise_all
from endostride.formats.atomic import replacing
from endostride.formats.encoder import CARD, IMAGENET_MEAN, IMAGENET_STD, WEIGHTS, EncoderCard
from endostride.formats.preprocessing import Channels
from endostride.models.bare_checkpoints import IMAGENET_GUESS, from_checkpoint
from endostride.models.checkpoint_files import read_checkpoint
from endostride.models.foreign import (
    absorb_normalisation,
    image_vit_from,
    official_names,
    video_vit_from,
)
from endostride.models.hub import hub_file, read_json, video_normalisation
from endostride.models.image_vit import ImageViT
from endostride.models.public import fetch_public_model
from endostride.models.video_vit import VideoViT

log = logging.getLogger(__name__)
_FILE_SUFFIXES = (".pth", ".pt", ".tar", ".bin", ".ckpt", ".safetensors", ".torch")
EXPORTED_CARD = "endostride.json"
"""Beside an exported model: what the other library has no place for."""


def import_encoder(options: EncoderOptions, folder: Path) -> EncoderCard:
    """Writes the weights into `folder`, and returns the card that goes with them."""
    guesses: list[str] = []
    if isinstance(options, CheckpointOptions):
        card = _store(*from_checkpoint(options, guesses), str(options.path), folder)
    else:
        assert isinstance(options, ImageModelOptions)
        card = _from_a_library(options, folder, guesses)
    for guess in guesses:
        log.warning("%s: %s", card.public_name, guess)
    return card.model_copy(update={"guesses": (*card.guesses, *guesses)})


def _from_a_library(options: ImageModelOptions, folder: Path, guesses: list[str]) -> EncoderCard:
    name = options.name
    if options.kind == "huggingface" or Path(name).is_dir():
        config = read_json(hub_file(name, "config.json"))
        if (Path(name) / EXPORTED_CARD).exists():
            return _exported(Path(name), config, folder)
        if config.get("model_type") == "videomae":
            given = (options.mean, options.std) if options.mean and options.std else None
            if not (normalisation := given or video_normalisation(name)):
                guesses.append(IMAGENET_GUESS)
            network = _videomae_from_transformers(name, config)
            return _store(network, *normalisation or (IMAGENET_MEAN, IMAGENET_STD), name, folder)
    return fetch_public_model(options, folder, guesses)


def encoder_folder(source: str | Path, scratch: Path, **options: Any) -> Path:
    """`source` if it is one of our encoders, else `scratch` with `source` imported into it.

    `options` are those of an entry of `encoders`; None stands for one that is not given.
    """
    path, name = Path(os.path.expanduser(source)), str(source)  # noqa: PTH111  (it never raises)
    given = {key: value for key, value in options.items() if value}
    folder = path.parent if path.name in (CARD, WEIGHTS) else path
    if (folder / CARD).exists():
        return folder
    if re.fullmatch(PLUGIN_NAME, name) and not path.is_file():
        EncoderCard(kind="plugin", plugin=PluginOptions(kind=name)).write(scratch / CARD)
        return scratch
    problems: list[str] = []
    if path.is_file():
        entry = validated(
            CheckpointOptions, {"kind": "checkpoint", "path": path, **given}, (), problems
        )
    elif path.is_dir() or (
        re.fullmatch(r"[\w-][\w.-]*(/[\w.-]+)?", name) and path.suffix not in _FILE_SUFFIXES
    ):
        on_timm = not path.is_dir() and ("/" not in name or name.startswith("timm/"))
        # Such a model states its own heads, and one of timm's takes any number of frames.
        given = {k: v for k, v in given.items() if k != "heads" and not (on_timm and k == "frames")}
        kind = "timm" if on_timm else "huggingface"
        entry = validated(ImageModelOptions, {"kind": kind, "name": name, **given}, (), problems)
    else:
        raise StudyError(
            f"{source} does not exist. Give an encoder's folder, a checkpoint or a model's name."
        )
    raise_all([f"{source}: {problem}" for problem in problems])
    import_encoder(entry, scratch).write(scratch / CARD)
    return scratch


def _exported(source: Path, config: dict[str, Any], folder: Path) -> EncoderCard:
    card, name = EncoderCard.read(source / EXPORTED_CARD), str(source)  # With whom it has seen.
    weights = official_names(read_checkpoint(source / "model.safetensors").weights)
    network: VideoViT | ImageViT
    if card.plugin or not (shape := card.architecture or card.image_architecture):
        raise StudyError(
            f"{source / EXPORTED_CARD} describes something other than the weights beside it. "
            "Export the encoder again, or delete that file."
        )
    if not (clip := card.architecture):
        network = image_vit_from(weights, name, shape.encoder.heads, shape.norm_eps)
    elif clip.family == "videomae":
        network = _videomae_from_transformers(name, config)
    else:
        heads = shape.encoder.heads
        network = video_vit_from(weights, name, heads, clip.frames, clip.size, family=clip.family)
    _store(network, IMAGENET_MEAN, IMAGENET_STD, name, folder)
    return card


def _videomae_from_transformers(name: str, config: dict[str, Any]) -> VideoViT:
    file = hub_file(name, "model.safetensors", "pytorch_model.bin")
    if config.get("hidden_act", "gelu") != "gelu":
        raise StudyError(f"{name} uses {config['hidden_act']}, and only GELU is supported.")
    return video_vit_from(
        official_names(read_checkpoint(file).weights),
        name,
        config.get("num_attention_heads", 12),
        config.get("num_frames", 16),
        config.get("image_size", 224),
        config.get("layer_norm_eps", 1e-12),
        normed=not config.get("use_mean_pooling", True),
    )


def _store(
    network: VideoViT | ImageViT, mean: Channels, std: Channels, source: str, folder: Path
) -> EncoderCard:
    if isinstance(network, VideoViT):
        if (mean, std) != (IMAGENET_MEAN, IMAGENET_STD):
            absorb_normalisation(network, mean, std)
        clip = network.architecture
        card = EncoderCard(kind=clip.family, architecture=clip, public_name=source)
    else:
        shape = network.architecture
        card = EncoderCard(
            kind="vit",
            image_architecture=shape,
            image_size=shape.size,
            public_name=source,
            mean=mean,
            std=std,
        )
    with replacing(folder / WEIGHTS) as temporary:
        save_file(network.state_dict(), temporary)
    return card
