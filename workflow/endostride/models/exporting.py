"""Our encoders as folders that transformers, timm or V-JEPA's own code load."""

import json
import os
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from endostride.config.architectures import Stack
from endostride.config.parts import OBJECTIVES, objective_named
from endostride.data.traces import traces_in
from endostride.errors import StudyError
from endostride.formats.atomic import replacing, write_text
from endostride.formats.encoder import EncoderCard, read_card, study_of_encoder
from endostride.formats.patient_ids import key_name, seen_marks, study_key
from endostride.models.checkpoint_files import Weights
from endostride.models.encoders import open_encoder
from endostride.models.image_vit import ImageViT
from endostride.models.importing import EXPORTED_CARD
from endostride.models.video_vit import VideoViT

_TO_TRANSFORMERS = (
    (r"^patch_embed\.proj", "embeddings.patch_embeddings.projection"),
    (r"^blocks", "encoder.layer"),
    (r"^norm\.", "layernorm."),
    (r"norm1", "layernorm_before"),
    (r"norm2", "layernorm_after"),
    (r"attn\.proj", "attention.output.dense"),
    (r"attn\.", "attention.attention."),
    (r"mlp\.fc1", "intermediate.dense"),
    (r"mlp\.fc2", "output.dense"),
)
_USAGE = {
    "transformers": """from transformers import VideoMAEModel

model = VideoMAEModel.from_pretrained(folder)
embedding = model(clips).last_hidden_state.mean(dim=1)  # clips: standardised [B, T, 3, H, W]""",
    "V-JEPA's own code": """from safetensors.torch import load_file
from src.models.vision_transformer import VisionTransformer  # facebookresearch/jepa

model = VisionTransformer(**json.load(open(f"{folder}/config.json"))["arguments"],
                          norm_layer=functools.partial(torch.nn.LayerNorm, eps=1e-6))
model.load_state_dict(load_file(f"{folder}/model.safetensors"))
embedding = model(clips).mean(dim=1)  # clips: standardised [B, 3, T, H, W]""",
    "timm": """import timm

model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
embedding = model(images)  # images: standardised [B, 3, H, W]""",
}


def export_encoder(folder: Path, out: Path) -> str:
    """Returns the name of the library that loads `out`."""
    card, network = read_card(folder), open_encoder(folder).network
    if out.exists() and any(out.iterdir()):
        raise StudyError(f"{out} is not empty. Name a new folder.")
    if isinstance(network, VideoViT) and network.architecture.family == "vjepa":
        library, (weights, files) = "V-JEPA's own code", _for_vjepa(network)
    elif isinstance(network, VideoViT) and network.architecture.final_norm != "after":
        library, (weights, files) = "transformers", _for_transformers(network, card)
    elif isinstance(network, ImageViT):
        library, (weights, files) = "timm", _for_timm(network, card)
    else:
        raise StudyError(
            "Only VideoMAE, V-JEPA and MSN encoders are exported. Use this one as it is."
        )
    shared_card = _for_sharing(card, folder)
    with replacing(out / "model.safetensors") as temporary:
        save_file(
            {k: v.contiguous().clone() for k, v in weights.items()}, temporary, {"format": "pt"}
        )
        temporary.chmod(out.stat().st_mode & 0o666)
    for name, content in files.items():
        write_text(out / name, json.dumps(content, indent=1))
    write_text(out / "README.md", _model_card(card, library))
    shared_card.write(out / EXPORTED_CARD)
    return library


def _for_sharing(card: EncoderCard, folder: Path) -> EncoderCard:
    """Returns the card without the names of videos and patients, but fit to check for leakage.

    Short ids could be tried one by one, so they are hashed with a key that stays in the study. An
    encoder that lies outside a study has no such place, and its ids are left out.
    """
    study = study_of_encoder(folder)
    key = None
    if study and os.access(study / "results", os.W_OK):
        key = study_key(study)
    seen = []
    for video in card.seen:
        changes: dict[str, Any] = {"name": "", "patient": ""}
        marks = seen_marks(video, card.synthetic)
        if key and marks and not video.key:
            changes |= {"key": key_name(key), "patient_hashes": tuple(marks.hashed(key))}
        seen.append(video.model_copy(update=changes))
    return card.model_copy(update={"seen": tuple(seen), "traces": traces_in(card, folder)})


def _for_transformers(network: VideoViT, card: EncoderCard) -> tuple[Weights, dict[str, Any]]:
    weights: Weights = {}
    shape = network.architecture
    for name, tensor in network.state_dict().items():
        for ours, theirs in _TO_TRANSFORMERS:
            name = re.sub(ours, theirs, name)
        if name.endswith("qkv.weight"):
            parts = zip(("query", "key", "value"), tensor.chunk(3), strict=True)
            weights |= {name.replace("qkv", part): third for part, third in parts}
        else:
            weights[name] = tensor
    config = {
        "model_type": "videomae",
        "architectures": ["VideoMAEModel"],
        "image_size": shape.size,
        "patch_size": shape.patch,
        "num_frames": shape.frames,
        "tubelet_size": shape.tubelet,
        "hidden_size": shape.encoder.width,
        "num_hidden_layers": shape.encoder.depth,
        "num_attention_heads": shape.encoder.heads,
        "intermediate_size": shape.encoder.mlp or 4 * shape.encoder.width,
        "layer_norm_eps": shape.norm_eps,
        "use_mean_pooling": shape.final_norm
        == "none",  # When true, transformers has no final norm.
    }
    processor = {
        "image_processor_type": "VideoMAEImageProcessor",
        "size": {"height": shape.size, "width": shape.size},
        "do_center_crop": False,
        "image_mean": card.mean,
        "image_std": card.std,
    }
    return weights, {"config.json": config, "preprocessor_config.json": processor}


def _with_one_attention_bias(network: VideoViT | ImageViT) -> Weights:
    weights = dict(network.state_dict())
    for block in range(len(network.blocks)):
        query, value = (weights.pop(f"blocks.{block}.attn.{part}_bias") for part in "qv")
        weights[f"blocks.{block}.attn.qkv.bias"] = torch.cat(
            [query, torch.zeros_like(query), value]
        )
    return weights


def _mlp_ratio(stack: Stack) -> float:
    """The libraries round its product with the width down."""
    return (stack.mlp + 0.5) / stack.width if stack.mlp else 4


def _for_vjepa(network: VideoViT) -> tuple[Weights, dict[str, Any]]:
    """transformers has only V-JEPA 2, whose positions work in another way."""
    shape = network.architecture
    arguments = {
        "img_size": shape.size,
        "patch_size": shape.patch,
        "num_frames": shape.frames,
        "tubelet_size": shape.tubelet,
        "embed_dim": shape.encoder.width,
        "depth": shape.encoder.depth,
        "num_heads": shape.encoder.heads,
        "mlp_ratio": _mlp_ratio(shape.encoder),
        "uniform_power": True,
    }
    weights = _with_one_attention_bias(network) | {"pos_embed": network.positions[None]}
    return weights, {"config.json": {"model_type": "vjepa", "arguments": arguments}}


def _for_timm(network: ImageViT, card: EncoderCard) -> tuple[Weights, dict[str, Any]]:
    weights, shape = _with_one_attention_bias(network), network.architecture
    if shape.registers:  # timm then gives positions to the patches alone.
        weights["cls_token"] = weights["cls_token"] + weights["pos_embed"][:, :1]
        weights["pos_embed"] = weights["pos_embed"][:, 1:]
    if (
        shape.pre_norm
    ):  # timm then has no bias in the patch embedding, and the positions can hold it.
        weights["pos_embed"] = weights["pos_embed"].clone()
        weights["pos_embed"][:, -(shape.side**2) :] += weights.pop("patch_embed.proj.bias")
    arguments = {
        "img_size": shape.size,
        "patch_size": shape.patch,
        "embed_dim": shape.encoder.width,
        "depth": shape.encoder.depth,
        "num_heads": shape.encoder.heads,
        "init_values": 1.0 if shape.layer_scale else None,
        "reg_tokens": shape.registers,
        "no_embed_class": bool(shape.registers),
        "pre_norm": shape.pre_norm,
        "mlp_ratio": _mlp_ratio(shape.encoder),
        "global_pool": "avg" if shape.pools_patches else "token",
    }
    if shape.pools_patches:
        weights = {re.sub(r"^norm\.", "fc_norm.", name): each for name, each in weights.items()}
    preprocessing = {
        "input_size": [3, shape.size, shape.size],
        "fixed_input_size": True,
        "interpolation": "bilinear",
        "crop_pct": 1.0,
        "crop_mode": "squash",
        "mean": card.mean,
        "std": card.std,
        "num_classes": 0,
        "first_conv": "patch_embed.proj",
        "classifier": "head",
    }
    config = {
        "architecture": "vit_small_patch16_224",
        "num_classes": 0,
        "model_args": arguments,
        "pretrained_cfg": preprocessing,
    }
    return weights, {"config.json": config}


def _model_card(card: EncoderCard, library: str) -> str:
    shape = card.architecture or card.image_architecture
    assert shape
    facts = {
        "Method": objective_named(card.kind).title if card.kind in OBJECTIVES else card.kind,
        "Architecture": (
            f"ViT, width {shape.encoder.width}, depth {shape.encoder.depth}, patch {shape.patch}"
        ),
        "Input": (
            f"RGB, the whole frame squashed to {shape.size} x {shape.size}, mean {card.mean}, SD "
            f"{card.std}"
        ),
        "Clip": card.architecture
        and f"{card.architecture.frames} frames at stride {card.stride or 'unknown'}",
        "Data": card.dataset
        and json.dumps(card.dataset)
        + f", {len(card.seen)} videos"
        + " (synthetic)" * card.synthetic,
        "Started from": card.start or card.public_name,
        "Seed": card.seed is not None and str(card.seed),
        "Caution": library == "timm"
        and shape.norm_eps != 1e-6
        and f"timm uses a LayerNorm eps of 1e-6; set each to {shape.norm_eps:g} for equal outputs",
    }
    return (
        f"---\nlibrary_name: {library if library.islower() else 'pytorch'}\n"
        "tags: [endoscopy, self-supervised]\n---\n\n# An "
        "endoscopy encoder\n\n"
        "Exported by endostride. For research only: it is not a medical device. The "
        "licences of its "
        "training data and of its starting weights may bind it.\n\n"
        + "".join(f"- {name}: {fact}\n" for name, fact in facts.items() if fact)
        + (
            f"\n```python\n{_USAGE[library]}\n```\n\n## Training settings\n\n```json\n"
            f"{json.dumps(card.training, indent=1)}\n```\n"
        )
    )
