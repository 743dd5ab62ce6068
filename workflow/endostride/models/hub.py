"""The small files of a transformers model, from its folder or from the hub."""

import json
from pathlib import Path
from typing import Any

from endostride.errors import StudyError
from endostride.formats.preprocessing import PROCESSOR_FILES, Channels, stated_normalisation


def hub_file(name: str, *choices: str) -> Path:
    """The first of `choices` that the folder or the hub's model `name` has."""
    from huggingface_hub import hf_hub_download

    reason = "it is not there"
    for file in choices:
        try:
            path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            continue
        if path.exists():
            return path
    raise StudyError(
        f"{choices[0]} of the model '{name}' could not be fetched: {reason}\n"
        "Check its name, and run the target 'weights' on a machine that has network access."
    )


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise StudyError(f"{path} cannot be read as JSON: {error}. Get it again.") from error


def video_normalisation(name: str) -> tuple[Channels, Channels] | None:
    try:
        file = hub_file(name, *PROCESSOR_FILES)
    except StudyError:
        return None
    return stated_normalisation(read_json(file))
