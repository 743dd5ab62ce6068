"""Ties a folder of work that outlasts a job, such as embeddings, to the weights it came from."""

import shutil
from collections.abc import Collection
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.locks import RUN_LOCK
from endostride.formats.versions import Document

ORIGIN = "_origin.json"
"""Readers that take a folder of Parquet files for one table pass over a leading underscore."""


class Origin(Document):
    KIND = "origin"

    made_from: str
    precision: str | None = None


def origin_of(folder: Path) -> Origin | None:
    try:
        return Origin.read(folder / ORIGIN) if (folder / ORIGIN).exists() else None
    except DamagedFile:
        return None


def claim(folder: Path, made_from: str) -> Origin:
    """Empties `folder`, unless what it holds was made from the same."""
    if (origin := origin_of(folder)) and origin.made_from == made_from:
        return origin
    (folder / ORIGIN).unlink(missing_ok=True)
    for entry in list(folder.iterdir()) if folder.exists() else ():
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name != RUN_LOCK:
            entry.unlink(missing_ok=True)
    origin = Origin(made_from=made_from)
    origin.write(folder / ORIGIN)
    return origin


def settled_precision(folders: Collection[Path], preferred: str) -> str:
    """That of the first file in these claimed folders, so that a job which goes on with another
    device does not mix two."""
    origins = {folder: Origin.read(folder / ORIGIN) for folder in folders}
    precision = next((each.precision for each in origins.values() if each.precision), preferred)
    for folder, origin in origins.items():
        origin.model_copy(update={"precision": precision}).write(folder / ORIGIN)
    return precision


def embedding_file(folder: Path, store: Path) -> Path:
    """Named after the video's frame store, whose name changes with its content."""
    return folder / f"{store.stem}.parquet"
