"""A ViT from a file that holds little but weights. Whatever has to be guessed is said."""

import re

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


def from_checkpoint(
    options: CheckpointOptions, guesses: list[str]
) -> tuple[VideoViT | ImageViT, Channels, Channels]:
    """The network, with the mean and SD of its pixels."""
    source = str(options.path)
    prefix, file = _one_vit(options, guesses)
    weights = official_names(file.weights)
    first = weights.get("patch_embed.proj.weight")
    if first is None:
        return (
            image_vit_from(weights, source),
            IMAGENET_MEAN,
            IMAGENET_STD,
        )  # It says what is missing.
    heads = options.heads or _heads(file, prefix, len(first), guesses)
    network: VideoViT | ImageViT
    if first.ndim == 5:
        size, family = options.size or 224, _family(file, options, guesses)
        network = video_vit_from(weights, source, heads, options.frames, size, family=family)
        if family == "videomae" and (options.frames == 16 or not options.size):
            guesses.append(
                f"It is run on {options.frames} frames of {size} pixels. If it was trained on "
                "others, give frames and size."
            )
    else:
        network = image_vit_from(weights, source, heads)
        if options.size:
            network = at_size(network, whole_patches(options.size, network.architecture.patch))
    if options.mean and options.std:
        return network, options.mean, options.std
    if file.settings.get("imagenet_default_mean_and_std") is False:
        return network, (0.5,) * 3, (0.5,) * 3
    guesses.append(IMAGENET_GUESS)
    return network, IMAGENET_MEAN, IMAGENET_STD


def _one_vit(options: CheckpointOptions, guesses: list[str]) -> tuple[str, Checkpoint]:
    """The prefix of the transformer to use, and the file with that one's weights alone."""
    file = read_checkpoint(options.path)
    prefixes = [found[1] or "" for found in map(_FIRST_LAYER.fullmatch, file.weights) if found]
    if not prefixes:
        return "", file
    networks = {prefix: under(file.weights, prefix, prefixes) for prefix in prefixes}
    prefix = chosen_network(networks, options.path, guesses)
    # A classifier may keep the final norm beside the transformer.
    beside = under(file.weights, re.sub(r"[^.]*\.$", "", prefix))
    norm = {name: weight for name, weight in beside.items() if _FINAL_NORM.fullmatch(name)}
    is_normed = any(re.match("(fc_|layer)?norm", name) for name in networks[prefix])
    if is_normed or "" in prefixes:
        norm = {}
    return prefix, file._replace(weights=networks[prefix] | norm)


def _heads(file: Checkpoint, prefix: str, width: int, guesses: list[str]) -> int:
    if isinstance(stated := file.settings.get("num_heads"), int) and stated > 0:
        return stated
    is_small_moco = width == 384 and "base_encoder." in prefix
    heads, whose = (12, "MoCo v3's") if is_small_moco else (usual_heads(width), "usual")
    guesses.append(
        f"{heads} attention heads are assumed, as is {whose} at a width of {width}. Or give heads."
    )
    return heads


def _family(file: Checkpoint, options: CheckpointOptions, guesses: list[str]) -> Family:
    beside = options.path.parent
    if (beside / CARD).exists() and (ours := read_card(beside).architecture):
        return ours.family
    if not any(name.endswith("qkv.bias") for name in file.weights):
        return "videomae"
    if not any(name.endswith("pos_embed") for name in file.weights):
        raise StudyError(
            f"{options.path} has V-JEPA 2's layout, and its rotating positions are not in the "
            "file. Use the model's transformers form, such as facebook/vjepa2-vitl-fpc64-256."
        )
    guesses.append("It is taken for the first V-JEPA. For V-JEPA 2, use its transformers form.")
    return "vjepa"
