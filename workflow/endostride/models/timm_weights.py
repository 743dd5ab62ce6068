"""Puts a weights file into a timm architecture, whoever's names it has."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torch import Tensor, nn

from endostride.errors import StudyError, listed
from endostride.models.checkpoint_files import Weights, read_checkpoint
from endostride.models.foreign import NOT_THE_ENCODER, load_exactly

_DEEPEST_WRAPPING = 4
_MEANT_FOR_USE = re.compile("teacher|target|base_encoder|encoder_q")
_CONVNEXT_BLOCK = {
    "block.0": "conv_dw",
    "block.2": "norm",
    "block.3": "mlp.fc1",
    "block.5": "mlp.fc2",
    "layer_scale": "gamma",
}


def load_into(model: nn.Module, path: Path, guesses: list[str]) -> None:
    """The network may lie under any prefix, beside others and beside heads."""
    weights, wanted = read_checkpoint(path).weights, model.state_dict()
    counters = {name: each for name, each in wanted.items() if name.endswith("num_batches_tracked")}
    found: dict[str, Weights] = {}
    for prefix in _prefixes(weights, len(wanted) - len(counters)):
        inner = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        for named in _spellings(inner, model):
            kept = counters | {
                k: v for k, v in named.items() if k in wanted or not NOT_THE_ENCODER.match(k)
            }
            if len(kept.keys() & wanted) > len(found.get(prefix, {}).keys() & wanted):
                found[prefix] = kept
    fitting = [prefix for prefix, each in found.items() if each.keys() == wanted.keys()]
    if fitting[1:]:
        if len(preferred := list(filter(_MEANT_FOR_USE.search, fitting))) != 1:
            raise StudyError(
                f"{path} holds several such networks ({listed(fitting)}). Save one alone."
            )
        guesses.append(f"Of its networks {listed(fitting)}, {preferred[0]} is used.")
        fitting = preferred
    nearest = max(found, key=lambda prefix: len(found[prefix].keys() & wanted), default="")
    load_exactly(model, found.get(next(iter(fitting), nearest), weights), str(path))


def _prefixes(weights: Weights, count: int) -> list[str]:
    """Those under which there could be `count` weights."""
    found = Counter(
        "".join(f"{part}." for part in name.split(".")[:depth])
        for name in weights
        for depth in range(min(name.count(".") + 1, _DEEPEST_WRAPPING))
    )
    return [prefix for prefix, under in found.items() if 2 * under > count]


def _spellings(weights: Weights, model: nn.Module) -> Iterator[Weights]:
    yield weights
    if "features.0.0.weight" in weights and "features.1.0.layer_scale" in weights:
        yield dict(_from_torchvisions_convnext(name, each) for name, each in weights.items())
    # timm knows the names of each architecture's original code.
    if rename := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
        unchunked = {re.sub(r"^blocks\.\d+\.(?=\d)", "blocks.", k): v for k, v in weights.items()}
        with suppress(KeyError, IndexError, RuntimeError, ValueError):
            yield rename(unchunked, model)


def _from_torchvisions_convnext(name: str, weight: Tensor) -> tuple[str, Tensor]:
    if found := re.fullmatch(r"features\.(\d)\.(.*)", name):
        stage, rest = int(found[1]), found[2]
        if not stage % 2:
            return f"stages.{stage // 2}.downsample.{rest}" if stage else f"stem.{rest}", weight
        for theirs, ours in _CONVNEXT_BLOCK.items():
            rest = rest.replace(theirs, ours)
        return f"stages.{stage // 2}.blocks.{rest}", weight.flatten() if "gamma" in rest else weight
    return name.replace("classifier.0.", "head.norm."), weight
