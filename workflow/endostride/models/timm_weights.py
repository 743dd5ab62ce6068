"""Finds the weights for a timm architecture in a file, whoever's names they have."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from endostride.models.checkpoint_files import Weights, chosen_network, read_checkpoint, under

_DEEPEST_WRAPPING = 8
_CONVNEXT_BLOCK = {
    "block.0": "conv_dw",
    "block.2": "norm",
    "block.3": "mlp.fc1",
    "block.5": "mlp.fc2",
    "layer_scale": "gamma",
}


class _Fit(NamedTuple):
    """How well the weights under one prefix suit a model."""

    names: int
    """How many of the model's weights they have."""
    shapes: int
    """How many of those also have the model's shape."""
    weights: Weights
    """Those weights, under the model's names."""


def network_in(path: Path, model: nn.Module, guesses: list[str]) -> Weights:
    """The weights in the file that are meant for `model`, under names that timm's loader knows.

    The network may lie under any prefix, beside others and beside heads.
    """
    weights = read_checkpoint(path).weights
    needed = sum(not name.endswith("num_batches_tracked") for name in model.state_dict())
    fits = {
        prefix: _best(under(weights, prefix), model)[1] for prefix in _prefixes(weights, needed)
    }
    if not fits:
        return weights  # The loader says what is missing.
    most = max((fit.names, fit.shapes) for fit in fits.values())
    networks = {prefix: fit.weights for prefix, fit in fits.items() if fit[:2] == most}
    is_whole = most[0] >= needed
    prefix = chosen_network(networks, path, guesses) if is_whole else max(networks, key=len)
    return _best(under(weights, prefix, networks), model)[0]


def _best(weights: Weights, model: nn.Module) -> tuple[Weights, _Fit]:
    """The spelling of `weights` that suits `model` best."""
    options = [(each, _fit(each, model)) for each in _spellings(weights, model)]
    return max(options, key=lambda option: option[1][:2])


def _fit(weights: Weights, model: nn.Module) -> _Fit:
    readings = [weights]
    # timm's loader will translate the names of each architecture's original code with this.
    if translate := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
        with suppress(LookupError, RuntimeError, ValueError, AssertionError, AttributeError):
            readings.append(translate(dict(weights), model))
    wanted = model.state_dict()
    fits = []
    for reading in readings:
        found = {name: weight for name, weight in reading.items() if name in wanted}
        shapes = sum(weight.shape == wanted[name].shape for name, weight in found.items())
        fits.append(_Fit(len(found), shapes, found))
    return max(fits, key=lambda fit: fit[:2])


def _prefixes(weights: Weights, count: int) -> list[str]:
    """Those under which there could be `count` weights."""
    found = Counter(
        "".join(f"{part}." for part in name.split(".")[:depth])
        for name in weights
        for depth in range(min(name.count(".") + 1, _DEEPEST_WRAPPING))
    )
    return [prefix for prefix, inside in found.items() if 2 * inside > count]


def _spellings(weights: Weights, model: nn.Module) -> Iterator[Weights]:
    """The weights as they are, and with each renaming that applies and that timm does not know."""
    yield weights
    if "features.0.0.weight" in weights and "features.1.0.layer_scale" in weights:
        yield dict(_from_torchvisions_convnext(name, each) for name, each in weights.items())
    chunk = re.compile(r"^blocks\.\d+\.(?=\d)")  # DINOv2 trains its blocks in chunks.
    if any(map(chunk.match, weights)):
        yield {chunk.sub("blocks.", name): weight for name, weight in weights.items()}
    if all(name.partition(".")[0].isdecimal() for name in weights):
        yield _from_a_sequential(weights, model)


def _from_a_sequential(weights: Weights, model: nn.Module) -> Weights:
    """`nn.Sequential(*model.children())` numbers the parts, in the model's own order."""
    numbers = sorted({name.partition(".")[0] for name in weights}, key=int)
    parts = [name for name, part in model.named_children() if part.state_dict()]
    names = dict(zip(numbers, parts, strict=False))
    renamed = {}
    for name, weight in weights.items():
        number, _, rest = name.partition(".")
        renamed[f"{names.get(number, f'head.{number}')}.{rest}"] = weight
    return renamed


def _from_torchvisions_convnext(name: str, weight: Tensor) -> tuple[str, Tensor]:
    if found := re.fullmatch(r"features\.(\d)\.(.*)", name):
        stage, rest = int(found[1]), found[2]
        if not stage % 2:
            return f"stages.{stage // 2}.downsample.{rest}" if stage else f"stem.{rest}", weight
        for theirs, ours in _CONVNEXT_BLOCK.items():
            rest = rest.replace(theirs, ours)
        return f"stages.{stage // 2}.blocks.{rest}", weight.flatten() if "gamma" in rest else weight
    return name.replace("classifier.0.", "head.norm."), weight
