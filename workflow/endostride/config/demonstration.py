"""Tells when a study gets the sizes of workflow/studies/demonstration.yaml.

They are not the defaults, since other defaults would orphan the encoders that users have trained.
"""

from collections.abc import Mapping
from typing import Any

from endostride.config.base import in_frames, parts_of

_KEYS_THAT_AFFECT_SIZES = (
    "datasets.phantom.patients",
    "datasets.phantom.seconds",
    "clip",
    "encoders",
    "pretrain.model",
    "pretrain.objective",
    "pretrain.start",
    "pretrain.tubelet",
)
_LONGEST_STRIDE = 60
"""In frames."""
_PHANTOM_FPS = 30


def is_the_demonstration(overrides: Mapping[str, Any]) -> bool:
    """Tells whether a study sets nothing that those sizes might not suit.

    It must also be a study of the phantom, the synthetic data set.
    """
    if any(_is_set_or_swept(overrides, key) for key in _KEYS_THAT_AFFECT_SIZES):
        return False
    try:
        sparsest = [parts_of(stride)[-1] for stride in overrides.get("strides", [1])]
        strides = [in_frames(spacing, _PHANTOM_FPS) for spacing in sparsest]
    except (TypeError, ValueError):
        return False  # The check of the settings says what is wrong.
    dataset = overrides.get("dataset")
    kind = _value_at(overrides, "datasets.phantom.kind")
    on_phantom = dataset in (None, "phantom") and kind in (None, "phantom")
    return on_phantom and all(stride <= _LONGEST_STRIDE for stride in strides)


def _is_set_or_swept(overrides: Mapping[str, Any], key: str) -> bool:
    if _value_at(overrides, key):
        return True
    sweep = overrides.get("sweep")
    return isinstance(sweep, Mapping) and any(str(swept).startswith(key) for swept in sweep)


def _value_at(settings: Any, key: str) -> Any:
    """Returns the value at a dotted key, or None if there is none."""
    for part in key.split("."):
        settings = settings.get(part) if isinstance(settings, Mapping) else None
    return settings
