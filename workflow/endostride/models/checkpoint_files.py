"""Opens anyone's checkpoint without running its code, and finds the weights to use."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from endostride.errors import StudyError

Weights = dict[str, Tensor]
_CONTAINERS = (
    *("target_encoder", "teacher", "model", "module", "state_dict", "model_state_dict"),
    *("model_state", "classy_state_dict", "base_model", "trunk", "encoder"),
)


class Checkpoint(NamedTuple):
    weights: Weights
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
    while isinstance(content, Mapping) and (
        key := next((k for k in _CONTAINERS if isinstance(content.get(k), Mapping)), None)
    ):
        content = content[key]
    if (
        not isinstance(content, Mapping)
        or not content
        or not all(isinstance(v, Tensor) for v in content.values())
    ):
        raise StudyError(f"{path} has no weights under any of: {', '.join(_CONTAINERS)}.")
    settings = getattr(settings, "__dict__", settings)
    weights = {str(name): tensor for name, tensor in content.items()}
    return Checkpoint(weights, settings if isinstance(settings, Mapping) else {})
