"""Tells when a study gets the sizes of workflow/studies/demonstration.yaml.

They are not the defaults, since other defaults would orphan the encoders that users have trained.
"""

from collections.abc import Mapping
from typing import Any

from endostride.config.base import in_frames, parts_of

_SHAPING = (
    *("datasets.phantom.patients", "datasets.phantom.seconds", "clip", "encoders"),
    *("pretrain.model", "pretrain.objective", "pretrain.start", "pretrain.tubelet"),
)
_LONGEST_STRIDE, _FPS = 60, 30


def is_the_demonstration(overrides: Mapping[str, Any]) -> bool:
    """A study of the phantom that sets nothing which those sizes might not suit."""
    swept = overrides["sweep"] if isinstance(overrides.get("sweep"), Mapping) else ()
    if any(_at(overrides, key) or any(str(s).startswith(key) for s in swept) for key in _SHAPING):
        return False
    try:
        strides = [in_frames(parts_of(each)[-1], _FPS) for each in overrides.get("strides", [1])]
    except (TypeError, ValueError):
        return False  # The check of the settings says what is wrong.
    names = overrides.get("dataset"), _at(overrides, "datasets.phantom.kind")
    on_phantom = all(name in (None, "phantom") for name in names)
    return on_phantom and all(stride <= _LONGEST_STRIDE for stride in strides)


def _at(settings: Any, key: str) -> Any:
    for part in key.split("."):
        settings = settings.get(part) if isinstance(settings, Mapping) else None
    return settings
