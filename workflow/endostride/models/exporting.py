"""Exports our encoders as folders that transformers, timm or V-JEPA's own code load.

An encoder's card is our record of what it is and which videos it was trained on. A copy goes with
the export, beside a README.md that is a model card in the hub's sense.
"""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import nn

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
_TIMM_NORM_EPS = 1e-6

_TRANSFORMERS_USAGE = """from transformers import VideoMAEModel

model = VideoMAEModel.from_pretrained(folder)
embedding = model(clips).last_hidden_state.mean(dim=1)  # clips: standardised [B, T, 3, H, W]"""

_VJEPA_USAGE = """from safetensors.torch import load_file
from src.models.vision_transformer import VisionTransformer  # facebookresearch/jepa

model = VisionTransformer(**json.load(open(f"{folder}/config.json"))["arguments"],
                          norm_layer=functools.partial(torch.nn.LayerNorm, eps=1e-6))
model.load_state_dict(load_file(f"{folder}/model.safetensors"))
embedding = model(clips).mean(dim=1)  # clips: standardised [B, 3, T, H, W]"""

_TIMM_USAGE = """import timm

model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
embedding = model(images)  # images: standardised [B, 3, H, W]"""


class _Library(NamedTuple):
    """A library that loads exported encoders."""

    title: str
    hub_name: str
    """Its name in the header of a model card."""
    usage: str
    """Example code for the model card."""


_TRANSFORMERS = _Library("transformers", "transformers", _TRANSFORMERS_USAGE)
_VJEPA = _Library("V-JEPA's own code", "pytorch", _VJEPA_USAGE)
_TIMM = _Library("timm", "timm", _TIMM_USAGE)


class _Export(NamedTuple):
    """A network in the form that a library loads."""

    library: _Library
    weights: Weights
    json_files: dict[str, Any]
    """The content of each file, by its name."""


def export_encoder(folder: Path, out: Path) -> str:
    """Exports the encoder in `folder` to `out`, and returns the name of the library to load it."""
    card = read_card(folder)
    network = open_encoder(folder).network
    if out.exists() and any(out.iterdir()):
        raise StudyError(f"{out} is not empty. Name a new folder.")
    export = _converted(network, card)
    shared_card = _for_sharing(card, folder)

    with replacing(out / "model.safetensors") as temporary:
        # safetensors refuses tensors that share their memory.
        copies = {name: weight.contiguous().clone() for name, weight in export.weights.items()}
        save_file(copies, temporary, {"format": "pt"})
        temporary.chmod(out.stat().st_mode & 0o666)
    for name, content in export.json_files.items():
        write_text(out / name, json.dumps(content, indent=1))
    write_text(out / "README.md", _model_card(card, export.library))
    shared_card.write(out / EXPORTED_CARD)
    return export.library.title


def _converted(network: nn.Module, card: EncoderCard) -> _Export:
    """Returns the network in the form of the library that has its architecture."""
    if isinstance(network, VideoViT) and network.architecture.family == "vjepa":
        return _for_vjepa(network)
    if isinstance(network, VideoViT) and network.architecture.final_norm != "after":
        return _for_transformers(network, card)
    if isinstance(network, ImageViT):
        return _for_timm(network, card)
    raise StudyError("Only VideoMAE, V-JEPA and MSN encoders are exported. Use this one as it is.")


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


def _for_transformers(network: VideoViT, card: EncoderCard) -> _Export:
    """Returns a VideoMAE as transformers' VideoMAEModel, with the settings of its processor."""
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
        # When this is true, transformers has no final norm.
        "use_mean_pooling": shape.final_norm == "none",
    }
    processor = {
        "image_processor_type": "VideoMAEImageProcessor",
        "size": {"height": shape.size, "width": shape.size},
        "do_center_crop": False,
        "image_mean": card.mean,
        "image_std": card.std,
    }
    json_files = {"config.json": config, "preprocessor_config.json": processor}
    return _Export(_TRANSFORMERS, weights, json_files)


def _with_one_attention_bias(network: VideoViT | ImageViT) -> Weights:
    """Returns the weights with one `qkv.bias` in each block, whose part for the keys is zero."""
    weights = dict(network.state_dict())
    for block in range(len(network.blocks)):
        attention = f"blocks.{block}.attn"
        query = weights.pop(f"{attention}.q_bias")
        value = weights.pop(f"{attention}.v_bias")
        weights[f"{attention}.qkv.bias"] = torch.cat([query, torch.zeros_like(query), value])
    return weights


def _mlp_ratio(stack: Stack) -> float:
    """Returns the MLP's width over the transformer's.

    Half a unit is added to an unusual width, since the libraries round the product down.
    """
    return (stack.mlp + 0.5) / stack.width if stack.mlp else 4


def _for_vjepa(network: VideoViT) -> _Export:
    """Returns a V-JEPA in the form of its authors' code.

    transformers has only V-JEPA 2, whose positions work in another way.
    """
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
    config = {"model_type": "vjepa", "arguments": arguments}
    return _Export(_VJEPA, weights, {"config.json": config})


def _timm_weights(network: ImageViT) -> Weights:
    """Returns the weights under the names and in the layout of timm's VisionTransformer."""
    weights = _with_one_attention_bias(network)
    shape = network.architecture
    if shape.registers:  # timm then gives positions to the patches alone.
        weights["cls_token"] = weights["cls_token"] + weights["pos_embed"][:, :1]
        weights["pos_embed"] = weights["pos_embed"][:, 1:]
    if shape.pre_norm:
        # timm then has no bias in the patch embedding, and the positions can hold it.
        weights["pos_embed"] = weights["pos_embed"].clone()
        weights["pos_embed"][:, -(shape.side**2) :] += weights.pop("patch_embed.proj.bias")
    if shape.pools_patches:
        weights = {re.sub(r"^norm\.", "fc_norm.", name): weight for name, weight in weights.items()}
    return weights


def _for_timm(network: ImageViT, card: EncoderCard) -> _Export:
    """Returns an image transformer as timm's VisionTransformer, with its preprocessing."""
    shape = network.architecture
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
    return _Export(_TIMM, _timm_weights(network), {"config.json": config})


def _model_card(card: EncoderCard, library: _Library) -> str:
    """Returns the text of the exported folder's README.md."""
    facts = _facts(card, library)
    fact_list = "".join(f"- {name}: {fact}\n" for name, fact in facts.items() if fact)
    return (
        f"---\nlibrary_name: {library.hub_name}\ntags: [endoscopy, self-supervised]\n---\n\n"
        "# An endoscopy encoder\n\n"
        "Exported by endostride. For research only: it is not a medical device. The licences of "
        "its training data and of its starting weights may bind it.\n\n"
        f"{fact_list}\n"
        f"```python\n{library.usage}\n```\n\n"
        "## Training settings\n\n"
        f"```json\n{json.dumps(card.training, indent=1)}\n```\n"
    )


def _facts(card: EncoderCard, library: _Library) -> dict[str, str | None]:
    """Returns the items that a model card lists, by their headings. An unknown one may be None."""
    shape = card.architecture or card.image_architecture
    assert shape
    facts: dict[str, str | None] = {
        "Method": objective_named(card.kind).title if card.kind in OBJECTIVES else card.kind,
        "Architecture": (
            f"ViT, width {shape.encoder.width}, depth {shape.encoder.depth}, patch {shape.patch}"
        ),
        "Input": (
            f"RGB, the whole frame squashed to {shape.size} x {shape.size}, mean {card.mean}, SD "
            f"{card.std}"
        ),
    }
    if card.architecture:
        facts["Clip"] = f"{card.architecture.frames} frames at stride {card.stride or 'unknown'}"
    if card.dataset:
        remark = " (synthetic)" if card.synthetic else ""
        facts["Data"] = f"{json.dumps(card.dataset)}, {len(card.seen)} videos{remark}"
    facts["Started from"] = card.start or card.public_name
    if card.seed is not None:
        facts["Seed"] = str(card.seed)
    if library is _TIMM and shape.norm_eps != _TIMM_NORM_EPS:
        facts["Caution"] = (
            f"timm uses a LayerNorm eps of 1e-6; set each to {shape.norm_eps:g} for equal outputs"
        )
    return facts
