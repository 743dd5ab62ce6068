"""Opens anyone's checkpoint without running its code, and finds the weights to use.

A file may hold several networks, such as a student and a teacher. Each is known by the prefix of
its weights' names. `guesses` collects a sentence for the user on each choice that is made for them.
"""

import argparse
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from endostride.errors import StudyError, listed

Weights = dict[str, Tensor]
_STATE_OF_TRAINING = re.compile("optim|scaler|scheduler")
_USUAL_PLACES = ("model", "module", "state_dict", "model_state_dict", "model_state", "encoder")
_FOR_USE = re.compile(
    r"teacher|target|base_encoder|encoder_q|(?<![a-z])(ema|swa)(?![a-z])|averaged"
)
_FOR_TRAINING = re.compile("student|online|momentum|encoder_k")


class Checkpoint(NamedTuple):
    """What is used of a checkpoint file."""

    weights: Weights
    """Every tensor in the file. The keys that lead to it are joined by dots."""
    settings: Mapping[str, Any]
    """The command line of its training, if it was kept."""


def _plain_data() -> list[Any]:
    """Returns the harmless types that a checkpoint may hold besides tensors.

    Training loops also save their command line, and rates and scores as NumPy's numbers.
    """
    from numpy._core.multiarray import _reconstruct, scalar

    allowed: list[Any] = [argparse.Namespace, np.dtype, np.ndarray, scalar, _reconstruct]
    for name, dtype in vars(np.dtypes).items():
        if re.match("U?Int|Float|Bool|Long", name):
            allowed.append(dtype)
    # A pair gives what to use, and the name under which a file asks for it.
    for function in (scalar, _reconstruct):
        allowed.append((function, f"numpy.core.multiarray.{function.__name__}"))
    for module in ("pathlib", "pathlib._local"):
        for name in ("PosixPath", "WindowsPath"):
            allowed.append((PurePosixPath, f"{module}.{name}"))
    return allowed


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads a safetensors or torch file. One that could run code or has no weights is refused."""
    content: Any
    try:
        if path.suffix == ".safetensors":
            return Checkpoint(load_file(path), {})
        with torch.serialization.safe_globals(_plain_data()):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL ([\w.]+)", str(error))
        example = f" ({found[1]})" if found else ""
        raise StudyError(
            f"{path} is no checkpoint, or holds objects that could run code{example}, so it is "
            "not opened. If you trust it, save its state_dict alone, best as safetensors."
        ) from error
    except Exception as error:  # Which kind depends on where the file goes wrong.
        raise StudyError(
            f"{path} cannot be read as a checkpoint: {str(error)[:200]}. Get it again."
        ) from error
    weights = dict(_tensors(content, "")) if isinstance(content, Mapping) else {}
    if not weights:
        raise StudyError(f"{path} holds no named weights. Save the network's state_dict.")
    settings = content.get("args", {})
    settings = getattr(settings, "__dict__", settings)  # It is often an argparse.Namespace.
    return Checkpoint(weights, settings if isinstance(settings, Mapping) else {})


def _tensors(content: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Tensor]]:
    """Yields the tensors of nested mappings by dotted name, without the state of the training."""
    for key, value in content.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping) and not _STATE_OF_TRAINING.match(str(key)):
            yield from _tensors(value, f"{prefix}{key}.")


def under(weights: Weights, prefix: str, others: Iterable[str] = ()) -> Weights:
    """Returns the weights whose names begin with `prefix`, with the prefix removed.

    `others` are the prefixes of other networks. Those that lie inside this one are left out.
    """
    inner = tuple(other for other in others if other != prefix and other.startswith(prefix))
    return {
        name.removeprefix(prefix): weight
        for name, weight in weights.items()
        if name.startswith(prefix) and not name.startswith(inner)
    }


def chosen_network(networks: Mapping[str, Weights], path: Path, guesses: list[str]) -> str:
    """Returns the prefix of the network to use, whatever their order in the file.

    That is the one that its authors evaluate: a teacher, an averaged copy, or MoCo's query encoder.
    """
    prefixes = sorted(networks)
    best = max(prefixes, key=lambda prefix: (_preference(prefix), len(prefix)))
    different = [prefix for prefix in prefixes if not _are_equal(networks[prefix], networks[best])]
    names = [_shown(prefix) for prefix in sorted([best, *different])]
    if any(_preference(prefix) == _preference(best) for prefix in different):
        raise StudyError(
            f"{path} holds several networks ({listed(names)}), and their names do not say which "
            "is meant for use. Save that one alone."
        )
    if different:
        guesses.append(
            f"It holds several networks ({listed(names)}), of which {_shown(best)} is used. For "
            "another, save that one alone."
        )
    return best


def _preference(prefix: str) -> tuple[int, bool]:
    """Returns a key that is greater the more a prefix suggests a network that is meant for use."""
    name = prefix.lower()
    for_use = len(_FOR_USE.findall(name)) - len(_FOR_TRAINING.findall(name))
    is_in_usual_place = name.partition(".")[0] in _USUAL_PLACES
    return for_use, is_in_usual_place


def _shown(prefix: str) -> str:
    """Returns how a message names the network with this prefix."""
    return prefix.rstrip(".") or "the one with no prefix"


def _are_equal(first: Weights, second: Weights) -> bool:
    """Tells whether two networks share some names, and have equal weights under all of those."""
    shared = first.keys() & second.keys()
    return bool(shared) and all(torch.equal(first[name], second[name]) for name in shared)
