"""Imports anyone's weights into an encoder's folder. No file's code is ever run.

The folder then holds the weights, and its card is our record of what they are and which input they
take. `guesses` collects a sentence for the user on whatever had to be assumed.
"""

import logging
import os
import re
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from endostride.config.mistakes import validated
from endostride.config.sources import (
    PLUGIN_NAME,
    TIMM_PREFIXES,
    CheckpointOptions,
    EncoderOptions,
    ImageModelOptions,
    PluginOptions,
)
from endostride.errors import StudyError, raise_all
from endostride.formats.atomic import replacing
from endostride.formats.encoder import CARD, IMAGENET_MEAN, IMAGENET_STD, WEIGHTS, EncoderCard
from endostride.models.bare_checkpoints import from_checkpoint
from endostride.models.checkpoint_files import read_checkpoint
from endostride.models.encoders import ClipEncoder, VideoClipEncoder, encoder_of
from endostride.models.foreign import (
    absorb_normalisation,
    image_vit_from,
    official_names,
    video_vit_from,
)
from endostride.models.from_timm import fetch_from_timm, is_registered
from endostride.models.from_transformers import (
    Loaded,
    load_with_transformers,
    own_features,
    store_loaded,
)
from endostride.models.hub import CONFIG, WEIGHT_FILES, advice, fetched_commit, hub_file, read_json
from endostride.models.image_vit import ImageViT
from endostride.models.pixels import RGB, Channels, agree, sample_frames
from endostride.models.video_vit import VideoViT

log = logging.getLogger(__name__)
_FILE_SUFFIXES = (".pth", ".pt", ".tar", ".bin", ".ckpt", ".safetensors", ".torch")
_MODEL_NAME = re.compile(r"[\w-][\w.-]*(/[\w.-]+)?")
"""A name of timm's, or a repository on the hub."""
EXPORTED_CARD = "endostride.json"
"""The card beside an exported model. It holds what the other library has no place for."""


def import_encoder(options: EncoderOptions, folder: Path) -> EncoderCard:
    """Writes the weights into `folder`, and returns the card that goes with them."""
    assert isinstance(options, CheckpointOptions | ImageModelOptions)
    guesses: list[str] = []
    card = read_encoder(options, folder, guesses)
    for guess in guesses:
        log.warning("%s: %s", card.public_name, guess)
    return card.model_copy(update={"guesses": (*card.guesses, *guesses)})


def read_encoder(
    options: CheckpointOptions | ImageModelOptions, folder: Path, guesses: list[str]
) -> EncoderCard:
    """Does what `import_encoder` does, but only adds to `guesses` what had to be guessed."""
    if isinstance(options, CheckpointOptions):
        network, mean, std = from_checkpoint(options, guesses)
        return _store(network, mean, std, str(options.path), folder)
    return _from_a_library(options, folder, guesses)


def _from_a_library(options: ImageModelOptions, folder: Path, guesses: list[str]) -> EncoderCard:
    """Imports a model through its own library, whichever `kind` it was given."""
    name = options.name
    unprefixed = options.without_source_prefix
    is_folder = Path(unprefixed.name).is_dir()
    if is_folder and unprefixed.revision:
        raise StudyError(f"{name} is a folder, and has no revisions. Remove revision.")
    by_name = options.kind == "timm" and not Path(name, CONFIG).exists() and is_registered(name)
    if options.kind == "timm" and not (by_name or "/" in name or is_folder):
        raise StudyError(f"timm has no model '{name}'. timm.list_models() gives their names.")
    config = {}
    if not by_name:
        config = read_json(hub_file(unprefixed.name, CONFIG, revision=unprefixed.revision))
    if (Path(name) / EXPORTED_CARD).exists():
        return _exported(Path(name), config, folder)

    try:
        if by_name or "architecture" in config:  # Only timm's config files have that key.
            facts, expected = fetch_from_timm(unprefixed, folder, guesses)
        else:
            if options.weights or options.arguments:
                raise StudyError(f"{name} is no timm model, so it takes no weights or arguments.")
            loaded = load_with_transformers(unprefixed, guesses)
            if config.get("model_type") == "videomae":
                card = _as_our_videomae(loaded, unprefixed, config, folder)
                if card:
                    return card
            facts, expected = store_loaded(loaded, unprefixed, folder)
    except (OSError, RuntimeError, ValueError, TypeError, SafetensorError) as error:
        raise StudyError(
            f"The {options.kind} model '{name}' could not be loaded: {error}\n"
            f"{advice(unprefixed.name)}"
        ) from error

    given = {"public_name": name, "image_size": options.size, "arguments": options.arguments}
    card = EncoderCard.model_validate(given | facts)
    if not agree(sample_features(encoder_of(card, folder)), expected):
        raise StudyError(
            f"{name} gives other features here than in its own library, on a test picture. Wrap "
            "it as a plug-in (docs/extending.md)."
        )
    return card


@torch.no_grad()
def sample_features(encoder: ClipEncoder) -> Tensor:
    """Returns the features [1, D] of `sample_frames`, at the encoder's own size and length."""
    assert encoder.size
    return encoder(sample_frames(encoder.size, encoder.frames)[None])


def _as_our_videomae(
    loaded: Loaded, options: ImageModelOptions, config: dict[str, Any], folder: Path
) -> EncoderCard | None:
    """Stores transformers' VideoMAE as our own network, from which pre-training can start.

    Returns its card, or None if our network would not give transformers' features, as with another
    activation.
    """
    try:
        network = _videomae_from_transformers(options.name, config, options.revision)
    except StudyError:
        return None
    mean, std, channels = loaded.standardisation
    if channels != RGB or config.get("hidden_act", "gelu") != "gelu":
        return None
    # Some versions of transformers lose the biases of attention, and are then nothing to go by.
    if not loaded.missing:
        expected = own_features(loaded, options)
        if network.architecture.final_norm == "after":  # transformers counts it as the head's.
            expected = network.norm(expected)
        copy = deepcopy(network)
        absorb_normalisation(copy, mean, std)
        if not agree(sample_features(VideoClipEncoder(copy).eval()), expected.detach()):
            return None
    card = _store(network, mean, std, options.name, folder)
    return card.model_copy(update={"revision": fetched_commit(options.name, options.revision)})


def encoder_folder(source: str | Path, scratch: Path, **options: Any) -> Path:
    """Returns the folder of `source` if it is one of our encoders, and else `scratch`.

    Any other source is first imported into `scratch`: a plug-in, a checkpoint, or a model of timm
    or transformers. `options` are those of an entry of `encoders` in a study's settings. None
    stands for one that is not given.
    """
    name = str(source)
    path = Path(os.path.expanduser(source))  # noqa: PTH111  (it never raises)
    folder = path.parent if path.name in (CARD, WEIGHTS) else path
    if (folder / CARD).exists():
        return folder
    if re.fullmatch(PLUGIN_NAME, name) and not (path.is_file() or name.startswith(TIMM_PREFIXES)):
        EncoderCard(kind="plugin", plugin=PluginOptions(kind=name)).write(scratch / CARD)
        return scratch

    given = {key: value for key, value in options.items() if value}
    problems: list[str] = []
    if path.is_file():
        fields = {"kind": "checkpoint", "path": path, **given}
        entry = validated(CheckpointOptions, fields, (), problems)
    elif _may_be_a_library_model(name, path):
        entry = validated(ImageModelOptions, _library_fields(name, path, given), (), problems)
    else:
        raise StudyError(
            f"{source} does not exist. Give an encoder's folder, a checkpoint or a model's name."
        )
    raise_all([f"{source}: {problem}" for problem in problems])
    import_encoder(entry, scratch).write(scratch / CARD)
    return scratch


def _may_be_a_library_model(name: str, path: Path) -> bool:
    """Tells whether `name` is a folder, or looks like a model's name and not like a file's."""
    if path.is_dir() or name.startswith(TIMM_PREFIXES):
        return True
    return bool(_MODEL_NAME.fullmatch(name)) and path.suffix not in _FILE_SUFFIXES


def _library_fields(name: str, path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of `ImageModelOptions` for a model of timm or transformers."""
    has_timm_name = "/" not in name or name.startswith(("timm/", *TIMM_PREFIXES))
    on_timm = (has_timm_name and not path.is_dir()) or "weights" in given
    fields = {"kind": "timm" if on_timm else "huggingface", "name": name, **given}
    # Such a model states its own heads, and one of timm's takes any number of frames.
    fields.pop("heads", None)
    if on_timm:
        fields.pop("frames", None)
    return fields


def _exported(source: Path, config: dict[str, Any], folder: Path) -> EncoderCard:
    """Imports a folder that we exported. Its card is kept, since it says what it was trained on."""
    card = EncoderCard.read(source / EXPORTED_CARD)
    name = str(source)
    weights = official_names(read_checkpoint(source / "model.safetensors").weights)
    shape = card.architecture or card.image_architecture
    if card.plugin or not shape:
        raise StudyError(
            f"{source / EXPORTED_CARD} describes something other than the weights beside it. "
            "Export the encoder again, or delete that file."
        )
    heads = shape.encoder.heads
    clip = card.architecture
    network: VideoViT | ImageViT
    if not clip:
        network = image_vit_from(weights, name, heads, shape.norm_eps)
    elif clip.family == "videomae":
        network = _videomae_from_transformers(name, config)
    else:
        network = video_vit_from(weights, name, heads, clip.frames, clip.size, family=clip.family)
    _store(network, IMAGENET_MEAN, IMAGENET_STD, name, folder)
    return card


def _videomae_from_transformers(
    name: str, config: dict[str, Any], revision: str | None = None
) -> VideoViT:
    """Returns our network with the weights of a VideoMAE in transformers' form.

    What `config` leaves out has transformers' default.
    """
    file = hub_file(name, *WEIGHT_FILES, revision=revision)
    return video_vit_from(
        official_names(read_checkpoint(file).weights),
        name,
        heads=config.get("num_attention_heads", 12),
        frames=config.get("num_frames", 16),
        size=config.get("image_size", 224),
        eps=config.get("layer_norm_eps", 1e-12),
        normed=not config.get("use_mean_pooling", True),
    )


def _store(
    network: VideoViT | ImageViT, mean: Channels, std: Channels, source: str, folder: Path
) -> EncoderCard:
    """Writes the weights of one of our networks into `folder`, and returns its card.

    Our video transformer always uses ImageNet's mean and SD, so it is changed to absorb others.
    """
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
