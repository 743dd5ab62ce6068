"""Weights under other projects' names, as our networks. Nothing may be missing or left over."""

import re
from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from endostride.config.architectures import ImageArchitecture, Stack, VideoArchitecture, usual_heads
from endostride.errors import StudyError, listed
from endostride.models.image_vit import ImageViT
from endostride.models.video_vit import VideoViT

Weights = dict[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)

_WRAPPERS = re.compile(
    r"^((module|_orig_mod|backbone|base_encoder|model|videomae|vit|dinov2\w*)\.)+"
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
_NOT_THE_ENCODER = re.compile(
    r"(head|classifier|pooler|fc|predictor|momentum_encoder|decoder\w*|encoder_to_decoder)\."
    r"|(embeddings\.)?mask_token$|masked_embed$"
)


def official_names(weights: Mapping[str, Tensor]) -> Weights:
    """An encoder's weights from a VideoMAE, MSN, DINO, timm or transformers model."""
    renamed = {}
    for name, tensor in weights.items():
        name = _WRAPPERS.sub("", name)
        if _NOT_THE_ENCODER.match(name):
            continue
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


def _stack(weights: Weights, heads: int | None) -> Stack:
    width = len(weights["patch_embed.proj.weight"])
    depth = len({name.split(".")[1] for name in weights if name.startswith("blocks.")})
    return Stack(width=width, depth=depth, heads=heads or usual_heads(width))


def _require(weights: Weights, source: str, *names: str) -> None:
    if missing := [name for name in names if name not in weights]:
        raise StudyError(f"{source} is not a VideoMAE or a plain ViT: it lacks {listed(missing)}.")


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
        encoder=_stack(weights, heads),
        layer_scale="blocks.0.ls1.gamma" in weights,
        registers=weights["reg_token"].shape[1] if "reg_token" in weights else 0,
        pre_norm="norm_pre.weight" in weights,
        norm_eps=eps,
    )
    return load_exactly(ImageViT(architecture), weights, source)


def video_vit_from(
    weights: Weights,
    source: str,
    heads: int | None = None,
    frames: int = 16,
    size: int = 224,
    eps: float = 1e-6,
    normed: bool = True,
) -> VideoViT:
    """The weights do not say how long or large a clip is, so `frames` and `size` do."""
    _require(weights, source, "patch_embed.proj.weight")
    *_, tubelet, patch, _ = weights["patch_embed.proj.weight"].shape
    architecture = VideoArchitecture(
        frames=frames,
        size=size,
        tubelet=tubelet,
        patch=patch,
        encoder=_stack(weights, heads),
        final_norm="after" if "fc_norm.weight" in weights else "before" if normed else "none",
        norm_eps=eps,
        family="vjepa" if "pos_embed" in weights else "videomae",
    )
    weights = {name.replace("fc_norm.", "norm."): tensor for name, tensor in weights.items()}
    network, table = VideoViT(architecture), weights.pop("pos_embed", None)
    if table is not None and not (
        table.shape[1:] == network.positions.shape
        and torch.allclose(table[0], network.positions, atol=1e-2)
    ):
        raise StudyError(
            f"{source} has positions for {table.shape[1]} tokens that are not V-JEPA's for "
            f"{frames} frames of {size} pixels. Give the frames and size that it was trained with."
        )
    return load_exactly(network, weights, source)


def load_exactly(network: Network, weights: Weights, source: str) -> Network:
    wanted = network.state_dict()
    faults = {
        "lacks": [name for name in wanted if name not in weights],
        "has the unexpected": [name for name in weights if name not in wanted],
        "has another shape for": [
            n for n in wanted if n in weights and weights[n].shape != wanted[n].shape
        ],
    }
    if any(faults.values()):
        told = "; it ".join(
            f"{fault} {listed(names, 4)}" for fault, names in faults.items() if names
        )
        raise StudyError(
            f"{source} does not fit the network: it {told}. Check that it is the right file."
        )
    network.load_state_dict(weights)
    return network
