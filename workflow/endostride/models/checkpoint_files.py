"""Opens anyone's checkpoint without running its code, and finds the weights to use."""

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
    weights: Weights
    """Every tensor in the file. The keys that lead to it are joined by dots."""
    settings: Mapping[str, Any]
    """The command line of its training, if it was kept."""


def _plain_data() -> list[Any]:
    """Training loops also save their command line, and rates and scores as NumPy's numbers."""
    from numpy._core.multiarray import _reconstruct, scalar

    kinds = [
        kind for name, kind in vars(np.dtypes).items() if re.match("U?Int|Float|Bool|Long", name)
    ]
    renamed = [
        *((each, f"numpy.core.multiarray.{each.__name__}") for each in (scalar, _reconstruct)),
        *(
            (PurePosixPath, f"pathlib{inner}.{name}")
            for inner in ("", "._local")
            for name in ("PosixPath", "WindowsPath")
        ),
    ]
    return [argparse.Namespace, np.dtype, np.ndarray, scalar, _reconstruct, *kinds, *renamed]


def read_checkpoint(path: Path) -> Checkpoint:
    content: Any
    try:
        if path.suffix == ".safetensors":
            return Checkpoint(load_file(path), {})
        with torch.serialization.safe_globals(_plain_data()):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise StudyError(
            f"{path} is no checkpoint, or holds objects that could run code"
            f"{f' ({found[1]})' if found else ''}, so it is not opened. If you trust it, save its "
            "state_dict alone, best as safetensors."
        ) from error
    except Exception as error:  # Which kind depends on where the file goes wrong.
        raise StudyError(
            f"{path} cannot be read as a checkpoint: {str(error)[:200]}. Get it again."
        ) from error
    settings = content.get("args", {}) if isinstance(content, Mapping) else {}
    settings = getattr(settings, "__dict__", settings)
    weights = dict(_tensors(content, "")) if isinstance(content, Mapping) else {}
    if not weights:
        raise StudyError(f"{path} holds no named weights. Save the network's state_dict.")
    return Checkpoint(weights, settings if isinstance(settings, Mapping) else {})


def _tensors(content: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in content.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping) and not _STATE_OF_TRAINING.match(str(key)):
            yield from _tensors(value, f"{prefix}{key}.")


def under(weights: Weights, prefix: str, others: Iterable[str] = ()) -> Weights:
    """The weights whose names begin with `prefix`, without it, and without the `others` inside."""
    inner = tuple(other for other in others if other != prefix and other.startswith(prefix))
    return {
        name.removeprefix(prefix): weight
        for name, weight in weights.items()
        if name.startswith(prefix) and not name.startswith(inner)
    }


def chosen_network(networks: Mapping[str, Weights], path: Path, guesses: list[str]) -> str:
    """The prefix of the network to use, whatever their order in the file.

    That is the one that its authors evaluate: a teacher, an averaged copy, or MoCo's query encoder.
    """

    def merit(prefix: str) -> tuple[int, bool]:
        name = prefix.lower()
        for_use = len(_FOR_USE.findall(name)) - len(_FOR_TRAINING.findall(name))
        return for_use, name.partition(".")[0] in _USUAL_PLACES

    best = max(sorted(networks), key=lambda prefix: (merit(prefix), len(prefix)))
    rivals = [each for each in sorted(networks) if not _are_equal(networks[each], networks[best])]
    names = [_shown(each) for each in sorted([best, *rivals])]
    if any(merit(rival) == merit(best) for rival in rivals):
        raise StudyError(
            f"{path} holds several networks ({listed(names)}), and their names do not say which "
            "is meant for use. Save that one alone."
        )
    if rivals:
        guesses.append(
            f"It holds several networks ({listed(names)}), of which {_shown(best)} is used. For "
            "another, save that one alone."
        )
    return best


def _shown(prefix: str) -> str:
    return prefix.rstrip(".") or "the one with no prefix"


def _are_equal(first: Weights, second: Weights) -> bool:
    shared = first.keys() & second.keys()
    return bool(shared) and all(torch.equal(first[name], second[name]) for name in shared)
