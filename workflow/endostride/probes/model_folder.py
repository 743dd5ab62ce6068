"""Writes and loads the folder of an exported model, which holds only safetensors and text.

The encoder's weights lie as in a study, but no encoder.json is beside them. That is on purpose: the
folder does not say which videos the encoder has seen, so no study may take it for an encoder.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as numpy_files
from safetensors import torch as torch_files
from torch import nn

from endostride.errors import StudyError
from endostride.formats.atomic import write_text
from endostride.formats.damage import checksum, reading
from endostride.formats.encoder import PUBLIC_MODEL, WEIGHTS, EncoderCard
from endostride.formats.weights import CHECKSUMS
from endostride.models.attentive import AttentiveClassifier
from endostride.models.encoders import ClipEncoder, encoder_of
from endostride.models.from_timm import is_registered, stored_config
from endostride.models.from_transformers import Pooled, pretrained, quietly
from endostride.models.hub import CONFIG
from endostride.probes.attentive.applying import AttentiveReadOut
from endostride.probes.classifier import Classifier, ColourEncoder
from endostride.probes.linear import LinearHead
from endostride.probes.model_card import ModelCard

MODEL_CARD = "model.json"
README = "README.md"
_PROBE_WEIGHTS = "probe.safetensors"
_FILE_NAME = rf"(?:{PUBLIC_MODEL}/)?[\w-][\w.-]*\.(?:json|safetensors|md)"
_KINDS = ("vit", "timm", "huggingface", "colour")
_TO_BUILD = (
    *("architecture", "image_architecture", "image_size", "public_frames", "arguments"),
    *("pooled", "channels", "mean", "std"),
)
"""The fields of an encoder's card that its network is built from."""
_KEYS_OF_PATHS = ("_name_or_path", "name_or_path", "file")
_PATH = re.compile(r"[/~\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|local-dir:")
_FIX = "Get a fresh copy, or export it again."


def card_to_build(card: EncoderCard) -> EncoderCard:
    """Returns an encoder's card without its origin and its training videos."""
    fields = {name: getattr(card, name) for name in _TO_BUILD}
    if card.kind == "timm":
        assert card.public_name
        # Any other name is a place, and the copy of its config then describes the network.
        fields["public_name"] = card.public_name if is_registered(card.public_name) else CONFIG
    return EncoderCard(kind=card.kind if card.kind in _KINDS else "vit", **fields)


def write_weights(folder: Path, classifier: Classifier, card: EncoderCard, source: Path) -> None:
    """Writes the classifier's weights. Its encoder was opened from `source`, which has `card`."""
    encoder: nn.Module = classifier.encoder
    if isinstance(encoder, AttentiveReadOut):
        torch_files.save_model(encoder.classifier, str(folder / _PROBE_WEIGHTS))
        encoder = encoder.network
    else:
        assert classifier.head
        arrays = classifier.head._asdict()
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        numpy_files.save_file(contiguous, folder / _PROBE_WEIGHTS)
    assert isinstance(encoder, ClipEncoder)
    if card.kind == "colour":
        return

    config = None
    if card.kind == "huggingface":
        # The network may be one tower of the model, and transformers saves only the whole.
        whole = pretrained(str(source / PUBLIC_MODEL))
        Pooled(whole, card.pooled, card.channels).load_state_dict(encoder.network.state_dict())
        with quietly():
            whole.save_pretrained(folder / PUBLIC_MODEL)
        config = folder / PUBLIC_MODEL / CONFIG
    else:
        torch_files.save_model(encoder.network, str(folder / WEIGHTS))
    if card.kind == "timm":
        assert card.public_name
        config = stored_config(card.public_name.removeprefix("timm/"), source)
    if config:
        content = _without_paths(json.loads(config.read_bytes()))
        write_text(folder / PUBLIC_MODEL / CONFIG, json.dumps(content, indent=1))


def _without_paths(value: Any) -> Any:
    """Returns a library's config without the places that it was loaded from."""
    if isinstance(value, dict):
        kept = (key for key in value if key not in _KEYS_OF_PATHS)
        return {key: _without_paths(value[key]) for key in kept}
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    return "" if isinstance(value, str) and _PATH.match(value) else value


def _files_in(folder: Path) -> list[str]:
    """Returns the names of the files that belong to the model, or that a library might read."""
    files = [folder / name for name in (MODEL_CARD, README, WEIGHTS, _PROBE_WEIGHTS)]
    files += sorted(folder.glob(f"{PUBLIC_MODEL}/[!.]*"))
    return [file.relative_to(folder).as_posix() for file in files if file.exists()]


def seal(folder: Path) -> None:
    """Lists the checksum of every file, in the form that sha256sum --check reads."""
    names = _files_in(folder)
    for name in names:
        # safetensors leaves its files readable by their owner alone.
        (folder / name).chmod(folder.stat().st_mode & 0o666)
    lines = (f"{checksum(folder / name)}  {name}\n" for name in names)
    write_text(folder / CHECKSUMS, "".join(lines))


def _require_intact(folder: Path) -> None:
    """Raises a StudyError unless the folder's files are those that were sealed."""
    if not (folder / MODEL_CARD).is_file():
        raise StudyError(
            f"{folder} has no {MODEL_CARD}. Give a folder that endostride export --task wrote. An "
            "encoder alone opens with load_encoder."
        )
    if not (folder / CHECKSUMS).is_file():
        raise StudyError(f"The model in {folder} has lost {CHECKSUMS}. {_FIX}")
    text = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace")
    lines = re.findall(rf"^([0-9a-f]{{64}})  ({_FILE_NAME})$", text, re.MULTILINE)
    expected = {name: value for value, name in lines}
    for name in dict.fromkeys([*expected, *_files_in(folder)]):
        if name not in expected:
            fault = f"is not listed in {CHECKSUMS}"
        elif not (folder / name).is_file():
            fault = "is missing"
        elif checksum(folder / name) != expected[name]:
            fault = f"differs from its checksum in {CHECKSUMS}"
        else:
            continue
        raise StudyError(f"The model in {folder} is damaged or was edited: {name} {fault}. {_FIX}")


def load_folder(folder: Path) -> tuple[Classifier, ModelCard]:
    """Returns an exported model on the CPU, and its card. It reads nothing outside the folder."""
    _require_intact(folder)
    card = ModelCard.read(folder / MODEL_CARD)
    encoder = _load_encoder(card.encoder, folder)
    head = None
    path = folder / _PROBE_WEIGHTS
    with reading(path, SafetensorError, RuntimeError, TypeError):
        if card.attentive:
            classes = len(card.calibration.classes)
            probe = AttentiveClassifier(**card.attentive.model_dump(), classes=classes)
            torch_files.load_model(probe, path)
            encoder = AttentiveReadOut(encoder, probe)
        else:
            head = LinearHead(**numpy_files.load_file(path))
    return Classifier(encoder, head, card.kind, card.calibration, card.preprocessing), card


def _load_encoder(card: EncoderCard, folder: Path) -> ClipEncoder:
    """Returns the folder's encoder. Anyone can compute checksums, so the card is not trusted."""
    has_config = (folder / PUBLIC_MODEL / CONFIG).is_file()
    if card.kind == "vit":
        is_described = bool(card.architecture or card.image_architecture)
    elif card.kind == "timm":
        is_described = has_config or is_registered(card.public_name or CONFIG)
    else:
        is_described = card.kind == "colour" or (card.kind == "huggingface" and has_config)
    if card.plugin or not is_described:
        raise StudyError(
            f"{folder / MODEL_CARD} names code or files that are no part of an exported model, so "
            f"it is not loaded. {_FIX}"
        )
    return ColourEncoder() if card.kind == "colour" else encoder_of(card, folder)
