"""Builds a ViT from a checkpoint file that holds little but weights.

Such a file does not state the number of attention heads, the size of the input or the mean and SD
of the pixels. For whatever has to be guessed, a sentence for the user is added to `guesses`.
"""

import re
from pathlib import Path

from endostride.config.architectures import Family, usual_heads, whole_patches
from endostride.config.sources import CheckpointOptions
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, IMAGENET_MEAN, IMAGENET_STD, read_card
from endostride.models.checkpoint_files import Checkpoint, chosen_network, read_checkpoint, under
from endostride.models.foreign import image_vit_from, official_names, video_vit_from
from endostride.models.image_vit import ImageViT, at_size
from endostride.models.pixels import IMAGENET_GUESS, Channels
from endostride.models.video_vit import VideoViT

_FIRST_LAYER = re.compile(
    r"(.*\.)?(patch_embed\.proj|embeddings\.patch_embeddings\.projection)\.weight"
)
_FINAL_NORM = re.compile(r"(fc_)?norm\.(weight|bias)")
_USUAL_FRAMES = 16
_USUAL_SIZE = 224
_SMALL_WIDTH = 384
_SMALL_MOCO_HEADS = 12
"""MoCo v3's ViT-S has twice the usual number."""
_INCEPTION_MEAN = (0.5, 0.5, 0.5)
_INCEPTION_STD = (0.5, 0.5, 0.5)


def from_checkpoint(
    options: CheckpointOptions, guesses: list[str]
) -> tuple[VideoViT | ImageViT, Channels, Channels]:
    """Returns the network in the file, and the mean and SD that its pixels are standardised by."""
    source = str(options.path)
    prefix, checkpoint = _one_vit(options.path, guesses)
    weights = official_names(checkpoint.weights)
    first_layer = weights.get("patch_embed.proj.weight")
    if first_layer is None:
        # This is no ViT, and image_vit_from raises the error that says what is missing.
        return image_vit_from(weights, source), IMAGENET_MEAN, IMAGENET_STD

    heads = options.heads or _heads(checkpoint, prefix, len(first_layer), guesses)
    is_3d_convolution = first_layer.ndim == 5
    network: VideoViT | ImageViT
    if is_3d_convolution:
        size = options.size or _USUAL_SIZE
        family = _family(checkpoint, options.path, guesses)
        network = video_vit_from(weights, source, heads, options.frames, size, family=family)
        if family == "videomae" and (options.frames == _USUAL_FRAMES or not options.size):
            guesses.append(
                f"It is run on {options.frames} frames of {size} pixels. If it was trained on "
                "others, give frames and size."
            )
    else:
        network = image_vit_from(weights, source, heads)
        if options.size:
            network = at_size(network, whole_patches(options.size, network.architecture.patch))
    mean, std = _mean_and_std(checkpoint, options, guesses)
    return network, mean, std


def _mean_and_std(
    checkpoint: Checkpoint, options: CheckpointOptions, guesses: list[str]
) -> tuple[Channels, Channels]:
    """Returns the user's mean and SD, or else those of the training's settings, or ImageNet's."""
    if options.mean and options.std:
        return options.mean, options.std
    if checkpoint.settings.get("imagenet_default_mean_and_std") is False:
        return _INCEPTION_MEAN, _INCEPTION_STD
    guesses.append(IMAGENET_GUESS)
    return IMAGENET_MEAN, IMAGENET_STD


def _one_vit(path: Path, guesses: list[str]) -> tuple[str, Checkpoint]:
    """Returns the prefix of the transformer to use, and the checkpoint with its weights alone."""
    checkpoint = read_checkpoint(path)
    matches = map(_FIRST_LAYER.fullmatch, checkpoint.weights)
    prefixes = [match[1] or "" for match in matches if match]
    if not prefixes:
        return "", checkpoint
    networks = {prefix: under(checkpoint.weights, prefix, prefixes) for prefix in prefixes}
    prefix = chosen_network(networks, path, guesses)
    weights = networks[prefix]

    has_final_norm = any(re.match("(fc_|layer)?norm", name) for name in weights)
    if not has_final_norm and "" not in prefixes:
        # A classifier may keep the final norm beside the transformer.
        parent_prefix = re.sub(r"[^.]*\.$", "", prefix)
        beside = under(checkpoint.weights, parent_prefix)
        weights |= {name: weight for name, weight in beside.items() if _FINAL_NORM.fullmatch(name)}
    return prefix, checkpoint._replace(weights=weights)


def _heads(checkpoint: Checkpoint, prefix: str, width: int, guesses: list[str]) -> int:
    """Returns the number of attention heads that the checkpoint states, or else a guess."""
    stated = checkpoint.settings.get("num_heads")
    if isinstance(stated, int) and stated > 0:
        return stated
    if width == _SMALL_WIDTH and "base_encoder." in prefix:
        heads = _SMALL_MOCO_HEADS
        whose = "MoCo v3's"
    else:
        heads = usual_heads(width)
        whose = "usual"
    guesses.append(
        f"{heads} attention heads are assumed, as is {whose} at a width of {width}. Or give heads."
    )
    return heads


def _family(checkpoint: Checkpoint, path: Path, guesses: list[str]) -> Family:
    """Returns whether a video transformer is VideoMAE's or V-JEPA's, whose positions differ."""
    if (path.parent / CARD).exists():
        architecture = read_card(path.parent).architecture
        if architecture:
            return architecture.family
    if not any(name.endswith("qkv.bias") for name in checkpoint.weights):
        return "videomae"
    if not any(name.endswith("pos_embed") for name in checkpoint.weights):
        raise StudyError(
            f"{path} has V-JEPA 2's layout, and its rotating positions are not in the "
            "file. Use the model's transformers form, such as facebook/vjepa2-vitl-fpc64-256."
        )
    guesses.append("It is taken for the first V-JEPA. For V-JEPA 2, use its transformers form.")
    return "vjepa"
