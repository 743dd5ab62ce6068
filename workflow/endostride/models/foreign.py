"""Weights under other projects' names, as our networks. Nothing may be missing or left over."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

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
    """An encoder's weights from a VideoMAE, MSN, DINO, timm or transformers model."""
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
    for block in {name.partition("attn.")[0] + "attn." for name in renamed if ".attn." in name}:
        _join_attention(renamed, block)
    return renamed


def _join_attention(weights: Weights, block: str) -> None:
    """One matrix for queries, keys and values. A key bias cannot change the softmax."""
    separate = [f"{block}{part}.weight" for part in ("query", "key", "value")]
    if all(name in weights for name in separate):
        weights[f"{block}qkv.weight"] = torch.cat([weights.pop(name) for name in separate])
    if (bias := weights.pop(f"{block}qkv.bias", None)) is not None:
        weights[f"{block}q_bias"], _, weights[f"{block}v_bias"] = bias.chunk(3)
    weights.pop(f"{block}key.bias", None)
    for part in ("query", "value"):
        if f"{block}{part}.bias" in weights:
            weights[f"{block}{part[0]}_bias"] = weights.pop(f"{block}{part}.bias")


def _stack(weights: Weights, source: str, heads: int | None) -> Stack:
    width, inner = (len(weights[name]) for name in ("patch_embed.proj.weight", _FIRST_MLP))
    depth = len({name.split(".")[1] for name in weights if name.startswith("blocks.")})
    if width % (heads := heads or usual_heads(width)):
        raise StudyError(
            f"{source} is {width} wide, which {heads} heads cannot share. Give its heads."
        )
    return Stack(width=width, depth=depth, heads=heads, mlp=None if inner == 4 * width else inner)


def _require(weights: Weights, source: str, *names: str) -> None:
    for pattern, what in _OTHER_NETWORKS.items():
        if any(re.search(pattern, name) for name in weights):
            raise StudyError(f"{source} is {what}.")
    if missing := [name for name in (*names, _FIRST_MLP) if name not in weights]:
        raise StudyError(
            f"{source} is not a VideoMAE, a V-JEPA or a plain ViT: it lacks {listed(missing)}. For "
            "another network, name its architecture: kind: timm, with name and weights."
        )


@torch.no_grad()
def absorb_normalisation(network: VideoViT, mean: Sequence[float], std: Sequence[float]) -> None:
    """Changes the first layer so that pixels with ImageNet's mean and SD give the same result."""
    first = network.patch_embed.proj
    own_mean, own_std, usual_mean, usual_std = (
        torch.tensor(each).view(3, 1, 1, 1) for each in (mean, std, IMAGENET_MEAN, IMAGENET_STD)
    )
    assert first.bias is not None
    first.bias += (first.weight * (usual_mean - own_mean) / own_std).sum(dim=(1, 2, 3, 4))
    first.weight *= usual_std / own_std


def image_vit_from(
    weights: Weights, source: str, heads: int | None = None, eps: float = 1e-6
) -> ImageViT:
    _require(weights, source, "patch_embed.proj.weight", "pos_embed", "cls_token")
    weights, patch = dict(weights), weights["patch_embed.proj.weight"].shape[-1]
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
    """The weights do not say how long or large a clip is, so `frames` and `size` do."""
    _require(weights, source, "patch_embed.proj.weight")
    *_, tubelet, patch, _ = weights["patch_embed.proj.weight"].shape
    if frames % tubelet or size % patch:
        raise StudyError(
            f"{source} needs frames that are a multiple of {tubelet}, and a size that is one of "
            f"{patch}. Give those."
        )
    architecture = VideoArchitecture(
        frames=frames,
        size=size,
        tubelet=tubelet,
        patch=patch,
        encoder=_stack(weights, source, heads),
        final_norm="after" if "fc_norm.weight" in weights else "before" if normed else "none",
        norm_eps=eps,
        family=family,
    )
    weights = {name.replace("fc_norm.", "norm."): tensor for name, tensor in weights.items()}
    network, table = VideoViT(architecture), weights.pop("pos_embed", None)
    if table is not None and not (
        table.shape[1:] == network.positions.shape
        and torch.allclose(table[0], network.positions, atol=1e-2)
    ):
        raise StudyError(
            f"{source} has positions for {table.shape[1]} tokens that are not the usual ones for "
            f"{frames} frames of {size} pixels. Give the frames and size that it was trained with."
        )
    return load_exactly(network, weights, source)


def load_exactly(network: Network, weights: Weights, source: str) -> Network:
    wanted = network.state_dict()
    require_fit(
        source,
        missing=[name for name in wanted if name not in weights],
        unexpected=[name for name in weights if name not in wanted],
        misshapen=[n for n in wanted if n in weights and weights[n].shape != wanted[n].shape],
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
        told = "; it ".join(
            f"{fault} {listed(names, 4)}" for fault, names in faults.items() if names
        )
        raise StudyError(
            f"{source} does not fit the network: it {told}. Check the file and its architecture; "
            "docs/encoders.md lists what loads, and how."
        )
