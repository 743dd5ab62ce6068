"""What a transformers model's own files say about its pixels."""

from collections.abc import Mapping
from typing import Any

Channels = tuple[float, ...]
PROCESSOR_FILES = ("video_preprocessor_config.json", "preprocessor_config.json")


def stated_normalisation(processor: Mapping[str, Any]) -> tuple[Channels, Channels] | None:
    """The mean and SD of pixels from 0 to 1, with any other scaling worked in."""
    mean, std = processor.get("image_mean"), processor.get("image_std")
    if processor.get("do_normalize") is False:
        mean, std = 0, 1
    if mean is None or std is None:
        return None
    scale = 255 * (processor.get("rescale_factor") or 1 / 255)
    scale, offset = (
        round(scale, 9) if processor.get("do_rescale") is not False else 255,
        bool(processor.get("offset")),
    )
    mean, std = (each if isinstance(each, list | tuple) else [each] * 3 for each in (mean, std))
    return tuple((each + offset) / scale for each in mean), tuple(each / scale for each in std)
