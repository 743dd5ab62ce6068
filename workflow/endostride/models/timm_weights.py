"""Finds the weights for a timm architecture in a file, whoever's names they have.

A spelling is one way to name the same weights. Each spelling under each likely prefix is tried, and
the one that fits the model best is used.
"""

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
"""A prefix has fewer dotted parts than this."""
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

    @property
    def score(self) -> tuple[int, int]:
        """Returns a key that is greater for a better fit."""
        return self.names, self.shapes


class _Spelling(NamedTuple):
    """Weights under the names that timm's loader would get, and how well they then fit."""

    weights: Weights
    fit: _Fit


def network_in(path: Path, model: nn.Module, guesses: list[str]) -> Weights:
    """Returns the file's weights for `model`, under names that timm's loader knows.

    The network may lie under any prefix, beside others and beside heads. If one of several is
    chosen, a sentence for the user is added to `guesses`.
    """
    weights = read_checkpoint(path).weights
    needed = sum(not name.endswith("num_batches_tracked") for name in model.state_dict())
    fits = {
        prefix: _best_spelling(under(weights, prefix), model).fit
        for prefix in _prefixes(weights, needed)
    }
    if not fits:
        return weights  # The loader says what is missing.
    best = max(fits.values(), key=lambda fit: fit.score)
    networks = {prefix: fit.weights for prefix, fit in fits.items() if fit.score == best.score}
    is_whole = best.names >= needed
    prefix = chosen_network(networks, path, guesses) if is_whole else max(networks, key=len)
    return _best_spelling(under(weights, prefix, networks), model).weights


def _best_spelling(weights: Weights, model: nn.Module) -> _Spelling:
    """Returns the spelling of `weights` that suits `model` best."""
    spellings = [_Spelling(renamed, _fit(renamed, model)) for renamed in _spellings(weights, model)]
    return max(spellings, key=lambda spelling: spelling.fit.score)


def _fit(weights: Weights, model: nn.Module) -> _Fit:
    """Returns how well `weights` suit `model`, as they are or as timm would rename them."""
    readings = [weights]
    # timm's loader will translate the names of each architecture's original code with this.
    translate = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    if translate:
        with suppress(LookupError, RuntimeError, ValueError, AssertionError, AttributeError):
            readings.append(translate(dict(weights), model))
    wanted = model.state_dict()
    fits = []
    for reading in readings:
        found = {name: weight for name, weight in reading.items() if name in wanted}
        shapes = sum(weight.shape == wanted[name].shape for name, weight in found.items())
        fits.append(_Fit(len(found), shapes, found))
    return max(fits, key=lambda fit: fit.score)


def _prefixes(weights: Weights, count: int) -> list[str]:
    """Returns the prefixes that could hold a network of `count` weights: over half as many."""
    weights_under: Counter[str] = Counter()
    for name in weights:
        parts = name.split(".")
        for depth in range(min(len(parts), _DEEPEST_WRAPPING)):
            prefix = "".join(f"{part}." for part in parts[:depth])
            weights_under[prefix] += 1
    return [prefix for prefix, inside in weights_under.items() if 2 * inside > count]


def _spellings(weights: Weights, model: nn.Module) -> Iterator[Weights]:
    """Yields the weights as they are, and with each renaming that applies and that timm lacks."""
    yield weights
    if "features.0.0.weight" in weights and "features.1.0.layer_scale" in weights:
        yield dict(_from_torchvisions_convnext(name, weight) for name, weight in weights.items())
    chunk = re.compile(r"^blocks\.\d+\.(?=\d)")  # DINOv2 trains its blocks in chunks.
    if any(map(chunk.match, weights)):
        yield {chunk.sub("blocks.", name): weight for name, weight in weights.items()}
    if all(name.partition(".")[0].isdecimal() for name in weights):
        yield _from_a_sequential(weights, model)


def _from_a_sequential(weights: Weights, model: nn.Module) -> Weights:
    """Names the weights of `nn.Sequential(*model.children())` after the model's parts.

    Such a Sequential numbers the parts in the model's own order. Any further part is a head.
    """
    numbers = sorted({name.partition(".")[0] for name in weights}, key=int)
    parts = [name for name, part in model.named_children() if part.state_dict()]
    names = dict(zip(numbers, parts, strict=False))
    renamed = {}
    for name, weight in weights.items():
        number, _, rest = name.partition(".")
        part = names.get(number, f"head.{number}")
        renamed[f"{part}.{rest}"] = weight
    return renamed


def _from_torchvisions_convnext(name: str, weight: Tensor) -> tuple[str, Tensor]:
    """Returns a weight of torchvision's ConvNeXt under timm's name, and in timm's shape."""
    match = re.fullmatch(r"features\.(\d)\.(.*)", name)
    if not match:
        return name.replace("classifier.0.", "head.norm."), weight
    # After the stem, torchvision's features alternate between blocks and downsampling.
    index = int(match[1])
    rest = match[2]
    if index == 0:
        return f"stem.{rest}", weight
    stage = index // 2
    if index % 2 == 0:
        return f"stages.{stage}.downsample.{rest}", weight
    for theirs, ours in _CONVNEXT_BLOCK.items():
        rest = rest.replace(theirs, ours)
    if "gamma" in rest:
        weight = weight.flatten()
    return f"stages.{stage}.blocks.{rest}", weight
