"""Builds our networks from weights that have other projects' names.

The official names are those of VideoMAE's own code, which our networks use too. No weight may be
missing or left over. `source` is always how an error message names the weights' origin.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from endostride.config.architectures import (
    Family,
    ImageArchitecture,
    Stack,
    VideoArchitecture,
    usual_heads,
)
from endostride.errors import StudyError, listed
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD
from endostride.models.checkpoint_files import Weights
from endostride.models.image_vit import ImageViT
from endostride.models.video_vit import VideoViT

Network = TypeVar("Network", bound=nn.Module)

_FIRST_MLP = "blocks.0.mlp.fc1.weight"
_POSITION_TOLERANCE = 1e-2
_NAMES_LISTED = 4
_WRAPPERS = re.compile(
    r"^((module|_orig_mod|backbone|base_encoder|teacher|target_encoder|model|videomae|vit|dinov2\w*)\.)+"
)
# What transformers writes to the disk, then the official name.
TRANSFORMERS_NAMES = (
    ("embeddings.patch_embeddings.projection.", "patch_embed.proj."),
    ("embeddings.position_embeddings", "pos_embed"),
    ("embeddings.cls_token", "cls_token"),
    ("embeddings.register_tokens", "reg_token"),
    ("encoder.layer.", "blocks."),
    ("layernorm_before.", "norm1."),
    ("layernorm_after.", "norm2."),
    ("attention.output.dense.", "attn.proj."),
    ("attention.attention.", "attn."),
    ("intermediate.dense.", "mlp.fc1."),
    ("output.dense.", "mlp.fc2."),
    ("layer_scale1.lambda1", "ls1.gamma"),
    ("layer_scale2.lambda1", "ls2.gamma"),
    ("layernorm.", "norm."),
)
NOT_THE_ENCODER = re.compile(
    r"((dino_|ibot_|projection_)?heads?|classifier|pooler|fc|predictor|projector|student"
    r"|momentum_encoder|decoder\w*|encoder_to_decoder)\."
    r"|(embeddings\.)?mask_token$|masked_embed$|decoder_pos_embed$"
)
_OTHER_NETWORKS = {
    r"time_embed|temporal_attn": "a TimeSformer, as Endo-FM is. Convert it to transformers' form, "
    "and give that folder",
    r"rope_embed|storage_tokens": "a DINOv3. Give its transformers name, or use kind: timm",
    r"mlp\.w12": "a DINOv2 with a gated MLP. Use kind: timm with weights",
}


def official_names(weights: Mapping[str, Tensor]) -> Weights:
    """Returns an encoder's weights as float32, under the official names and without any head.

    `weights` may be those of a VideoMAE, MSN, DINO, timm or transformers model.
    """
    renamed = {}
    for name, tensor in weights.items():
        name = _WRAPPERS.sub("", name)
        if NOT_THE_ENCODER.match(name):
            continue
        name = re.sub(r"^blocks\.\d+\.(?=\d)", "blocks.", name)  # DINOv2 trains them in chunks.
        name = re.sub("^register_tokens$", "reg_token", name)
        for theirs, ours in TRANSFORMERS_NAMES:
            name = name.replace(theirs, ours)
        renamed[name.removeprefix("encoder.")] = tensor.float()
    attentions = {name.partition("attn.")[0] + "attn." for name in renamed if ".attn." in name}
    for prefix in attentions:
        _join_attention(renamed, prefix)
    return renamed


def _join_attention(weights: Weights, prefix: str) -> None:
    """Gives the attention under `prefix` one matrix for queries, keys and values, in place.

    The keys' bias is dropped, since it cannot change the softmax.
    """
    separate = [f"{prefix}{part}.weight" for part in ("query", "key", "value")]
    if all(name in weights for name in separate):
        weights[f"{prefix}qkv.weight"] = torch.cat([weights.pop(name) for name in separate])
    joint_bias = weights.pop(f"{prefix}qkv.bias", None)
    if joint_bias is not None:
        weights[f"{prefix}q_bias"], _, weights[f"{prefix}v_bias"] = joint_bias.chunk(3)
    weights.pop(f"{prefix}key.bias", None)
    for theirs, ours in (("query.bias", "q_bias"), ("value.bias", "v_bias")):
        if prefix + theirs in weights:
            weights[prefix + ours] = weights.pop(prefix + theirs)


def _stack(weights: Weights, source: str, heads: int | None) -> Stack:
    """Returns the transformer's size. Without `heads`, it has the usual number for its width."""
    width = len(weights["patch_embed.proj.weight"])
    mlp_width = len(weights[_FIRST_MLP])
    depth = len({name.split(".")[1] for name in weights if name.startswith("blocks.")})
    heads = heads or usual_heads(width)
    if width % heads:
        raise StudyError(
            f"{source} is {width} wide, which {heads} heads cannot share. Give its heads."
        )
    has_usual_mlp = mlp_width == 4 * width
    return Stack(width=width, depth=depth, heads=heads, mlp=None if has_usual_mlp else mlp_width)


def _require(weights: Weights, source: str, *names: str) -> None:
    """Refuses the weights unless they are a plain transformer's, and have all of `names`."""
    for pattern, what in _OTHER_NETWORKS.items():
        if any(re.search(pattern, name) for name in weights):
            raise StudyError(f"{source} is {what}.")
    missing = [name for name in (*names, _FIRST_MLP) if name not in weights]
    if missing:
        raise StudyError(
            f"{source} is not a VideoMAE, a V-JEPA or a plain ViT: it lacks {listed(missing)}. For "
            "another network, name its architecture: kind: timm, with name and weights."
        )


@torch.no_grad()
def absorb_normalisation(network: VideoViT, mean: Sequence[float], std: Sequence[float]) -> None:
    """Adapts a network that was trained with `mean` and `std` to ImageNet's mean and SD.

    Only its first layer changes, in place, and the same picture gives the same result.
    """
    first = network.patch_embed.proj
    own_mean, own_std, usual_mean, usual_std = (
        torch.tensor(values).view(3, 1, 1, 1) for values in (mean, std, IMAGENET_MEAN, IMAGENET_STD)
    )
    assert first.bias is not None
    first.bias += (first.weight * (usual_mean - own_mean) / own_std).sum(dim=(1, 2, 3, 4))
    first.weight *= usual_std / own_std


def image_vit_from(
    weights: Weights, source: str, heads: int | None = None, eps: float = 1e-6
) -> ImageViT:
    """Returns the image transformer with these weights, which have the official names.

    The architecture is read from their names and shapes. `eps` is that of its LayerNorms.
    """
    _require(weights, source, "patch_embed.proj.weight", "pos_embed", "cls_token")
    weights = dict(weights)
    patch = weights["patch_embed.proj.weight"].shape[-1]
    table = weights["pos_embed"]
    side = int(table.shape[1] ** 0.5)
    if side**2 == table.shape[1]:  # The class token has no position of its own.
        weights["pos_embed"] = torch.cat([torch.zeros_like(table[:, :1]), table], dim=1)
    if "norm_pre.weight" in weights:
        weights.setdefault("patch_embed.proj.bias", torch.zeros(table.shape[-1]))
    architecture = ImageArchitecture(
        size=side * patch,
        patch=patch,
        encoder=_stack(weights, source, heads),
        layer_scale="blocks.0.ls1.gamma" in weights,
        registers=weights["reg_token"].shape[1] if "reg_token" in weights else 0,
        pre_norm="norm_pre.weight" in weights,
        pools_patches="fc_norm.weight" in weights and "norm.weight" not in weights,
        norm_eps=eps,
    )
    if architecture.pools_patches:
        weights = {name.replace("fc_norm.", "norm."): tensor for name, tensor in weights.items()}
    return load_exactly(ImageViT(architecture), weights, source)


def video_vit_from(
    weights: Weights,
    source: str,
    heads: int | None = None,
    frames: int = 16,
    size: int = 224,
    eps: float = 1e-6,
    normed: bool = True,
    family: Family = "videomae",
) -> VideoViT:
    """Returns the video transformer with these weights, which have the official names.

    The weights do not say how long or large a clip is, so `frames` and `size` do. `normed` says
    whether there is a final norm before the pooling. `eps` is that of the LayerNorms.
    """
    _require(weights, source, "patch_embed.proj.weight")
    *_, tubelet, patch, _ = weights["patch_embed.proj.weight"].shape
    if frames % tubelet or size % patch:
        raise StudyError(
            f"{source} needs frames that are a multiple of {tubelet}, and a size that is one of "
            f"{patch}. Give those."
        )
    final_norm: Literal["before", "after", "none"]
    if "fc_norm.weight" in weights:
        final_norm = "after"
    elif normed:
        final_norm = "before"
    else:
        final_norm = "none"
    architecture = VideoArchitecture(
        frames=frames,
        size=size,
        tubelet=tubelet,
        patch=patch,
        encoder=_stack(weights, source, heads),
        final_norm=final_norm,
        norm_eps=eps,
        family=family,
    )
    weights = {name.replace("fc_norm.", "norm."): tensor for name, tensor in weights.items()}
    network = VideoViT(architecture)
    table = weights.pop("pos_embed", None)
    if table is not None and not _are_same_positions(table, network.positions):
        raise StudyError(
            f"{source} has positions for {table.shape[1]} tokens that are not the usual ones for "
            f"{frames} frames of {size} pixels. Give the frames and size that it was trained with."
        )
    return load_exactly(network, weights, source)


def _are_same_positions(stored: Tensor, ours: Tensor) -> bool:
    """Tells whether a checkpoint's table of positions [1, N, D] is ours [N, D], up to rounding."""
    if stored.shape[1:] != ours.shape:
        return False
    return torch.allclose(stored[0], ours, atol=_POSITION_TOLERANCE)


def load_exactly(network: Network, weights: Weights, source: str) -> Network:
    """Loads `weights` into `network`, and returns it. Their names and shapes must all match."""
    wanted = network.state_dict()
    shared = [name for name in wanted if name in weights]
    require_fit(
        source,
        missing=[name for name in wanted if name not in weights],
        unexpected=[name for name in weights if name not in wanted],
        misshapen=[name for name in shared if weights[name].shape != wanted[name].shape],
    )
    network.load_state_dict(weights)
    return network


def require_fit(
    source: str, missing: Sequence[str], unexpected: Sequence[str], misshapen: Sequence[str] = ()
) -> None:
    """Refuses the weights of `source` unless all three lists of names are empty."""
    faults = {
        "lacks": missing,
        "has the unexpected": unexpected,
        "has another shape for": misshapen,
    }
    if any(faults.values()):
        found = "; it ".join(
            f"{fault} {listed(names, _NAMES_LISTED)}" for fault, names in faults.items() if names
        )
        raise StudyError(
            f"{source} does not fit the network: it {found}. Check the file and its architecture; "
            "docs/encoders.md lists what loads, and how."
        )
