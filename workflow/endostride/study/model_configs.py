"""Reads the config.json of a public model while a study is planned, without its library.

The file is in the model's folder or on the Hugging Face hub. What the hub says is remembered with
the results, so that it is asked once and every later start makes the same plan.
"""

from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from endostride.config.load import default_settings
from endostride.config.sources import TIMM_PREFIXES, ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.encoder import PUBLIC_MODEL, EncoderCard
from endostride.jobs.names import Names
from endostride.models.hub import CONFIG, config_without_waiting, read_json
from endostride.study.planned_encoder import PlannedEncoder

ModelConfig = dict[str, Any]
"""What a config.json states. timm's has `architecture`, and transformers' has `model_type`."""

_REMEMBERED = (
    "architecture",
    "model_args",
    "model_type",
    "num_frames",
    "frames_per_clip",
    "crop_size",
    "image_size",
    "hidden_size",
    "num_hidden_layers",
    "tubelet_size",
    "use_swiglu_ffn",
)
_VIDEO_TYPES = ("videomae", "vjepa2", "timesformer", "vivit")
_failures: WeakKeyDictionary[Names, dict[str, str]] = WeakKeyDictionary()
"""Why a config could not be had, so that one start waits for the hub once and not for each seed."""


def model_config(names: Names, encoder: PlannedEncoder, options: ImageModelOptions) -> ModelConfig:
    """Returns what is stated of a model of timm or transformers. It is empty if nothing is.

    Raises a StudyError if only the hub could tell, and does not.
    """
    folder = Path(options.without_source_prefix.name)
    if (folder / CONFIG).is_file():
        return read_json(folder / CONFIG)
    if options.kind == "timm" and _is_name_in_timm(options.name):
        return {"architecture": options.name.removeprefix("timm/").partition(".")[0]}
    # The entries of config.yaml take images, and those of transformers are plain ViTs.
    if folder.is_dir() or options.name in _usual_models():
        return {}
    return _remembered(names, encoder, options.without_source_prefix)


def is_of_video(config: ModelConfig) -> bool:
    """Tells whether the config is that of a model that takes clips."""
    has_frames = config.get("num_frames") or config.get("frames_per_clip")
    return bool(has_frames) or config.get("model_type") in _VIDEO_TYPES


@cache
def _usual_models() -> list[str | None]:
    """Returns the names of the models in config.yaml."""
    return [entry.get("name") for entry in default_settings()["encoders"].values()]


def _is_name_in_timm(name: str) -> bool:
    """Tells whether `name` has the form of timm's own names, and is no folder or repository."""
    return not name.startswith(TIMM_PREFIXES) and "/" not in name.removeprefix("timm/")


def _remembered(names: Names, encoder: PlannedEncoder, options: ImageModelOptions) -> ModelConfig:
    """Returns the config of a model on the hub, as it was when this study first read it."""
    what = f"{CONFIG} of {options.name}@{options.revision or 'main'}"
    failures = _failures.setdefault(names, {})

    def read() -> ModelConfig:
        config = _stored_config(encoder)
        if config is None:
            config = read_json(config_without_waiting(options.name, options.revision))
        return {key: config[key] for key in _REMEMBERED if key in config}

    if what not in failures:
        try:
            return names.reading(what, "as first read", read)
        except StudyError as error:
            failures[what] = str(error)
    raise StudyError(f"encoders.{encoder.label}: {failures[what]}")


def _stored_config(encoder: PlannedEncoder) -> ModelConfig | None:
    """Returns the config of a model that this study has imported, or None if it has not."""
    copy = encoder.folder / PUBLIC_MODEL / CONFIG
    if not encoder.card.exists():
        return None
    try:
        if copy.exists():
            return read_json(copy)
        shape = EncoderCard.read(encoder.card).architecture
    except StudyError:
        return None  # A damaged encoder is imported again.
    if not shape:
        return {}
    # A VideoMAE is stored as our own network, with no config.
    return {"model_type": "videomae", "image_size": shape.size}
