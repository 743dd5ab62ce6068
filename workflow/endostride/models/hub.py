"""Finds the files of a model in the Hugging Face hub's layout, in its folder or on the hub.

`name` is always either a folder on this machine or a repository on the hub.
"""

import json
from pathlib import Path
from typing import Any

from endostride.errors import StudyError

CONFIG = "config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_OPEN_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_SECONDS_FOR_AN_ANSWER = 10


def hub_file(name: str, *choices: str, revision: str | None = None) -> Path:
    """Returns the path of the first of `choices` that the model has, fetching it if need be."""
    from huggingface_hub import hf_hub_download

    reason = "it is not there"
    for file in choices:
        path = Path(name, file)
        try:
            if not Path(name).is_dir():
                path = Path(hf_hub_download(name, file, revision=revision))
        except (OSError, ValueError) as error:
            reason = _first_line(error)
            continue
        if path.exists():
            return path
    raise _not_fetched(name, choices[0], reason)


def config_without_waiting(name: str, revision: str | None) -> Path:
    """Returns the config of a model on the hub, from the cache if it is there.

    A hub that does not answer within seconds gives a StudyError.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, CONFIG, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        # This asks once, whereas a download would go on trying for minutes.
        url = hf_hub_url(name, CONFIG, revision=revision)
        get_hf_file_metadata(url, timeout=_SECONDS_FOR_AN_ANSWER)
    except Exception as error:  # The errors of the connection differ with the library's version.
        raise _not_fetched(name, CONFIG, _first_line(error)) from error
    return hub_file(name, CONFIG, revision=revision)


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _not_fetched(name: str, file: str, reason: str) -> StudyError:
    return StudyError(
        f"{file} of the model '{name}' could not be fetched: {reason}\n{advice(name)}"
    )


def has_file(name: str, *choices: str, revision: str | None = None) -> bool:
    """Tells whether the model has one of `choices`. A hub that does not answer raises OSError."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    if Path(name).is_dir():
        return any(Path(name, file).exists() for file in choices)
    # The cache answers with a path, with a mark for a file that the hub lacks, or else with None.
    cached = {file: try_to_load_from_cache(name, file, revision=revision) for file in choices}
    if any(isinstance(answer, str) for answer in cached.values()):
        return True
    unknown = [file for file in choices if cached[file] is None]
    for file in unknown:
        try:
            return bool(hf_hub_download(name, file, revision=revision))
        except LocalEntryNotFoundError:
            raise
        except EntryNotFoundError:
            continue
    return False


def advice(name: str) -> str:
    """Returns what the user should do about a model that could not be fetched."""
    if Path(name).is_dir():
        return "Check the folder's files, and the model's options."
    return (
        "Check its name and options. On a cluster, run the target 'weights' on a machine that has "
        "network access."
    )


def cached_folder(name: str, revision: str | None = None) -> Path | None:
    """Returns the folder with what this machine has fetched of the hub's model, if there is one.

    The folder is named after the commit. The hub is not asked.
    """
    from huggingface_hub import try_to_load_from_cache

    for file in (CONFIG, *WEIGHT_FILES, *_OPEN_CLIP_FILES):
        path = try_to_load_from_cache(name, file, revision=revision)
        if isinstance(path, str):
            return Path(path).parent
    return None


def fetched_commit(name: str, revision: str | None) -> str | None:
    """Returns the commit that `revision` stood for when it was fetched. None for a folder."""
    if Path(name).is_dir():
        return None
    folder = cached_folder(name, revision)
    return folder.name if folder else None


def read_json(path: Path) -> dict[str, Any]:
    """Returns the JSON object in a file, or raises a StudyError that names the file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise StudyError(f"{path} cannot be read as JSON: {error}. Get it again.") from error
