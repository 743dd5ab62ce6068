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
    """What the files in a folder were made from, and at which numerical precision."""

    KIND = "origin"

    made_from: str
    precision: str | None = None


def origin_of(folder: Path) -> Origin | None:
    """Returns the folder's origin, or None if its file is missing or damaged."""
    try:
        return Origin.read(folder / ORIGIN) if (folder / ORIGIN).exists() else None
    except DamagedFile:
        return None


def claim(folder: Path, made_from: str) -> Origin:
    """Marks `folder` as made from `made_from`, and returns its origin.

    Unless the folder already has that origin, it is first emptied of all but its lock.
    """
    origin = origin_of(folder)
    if origin and origin.made_from == made_from:
        return origin
    (folder / ORIGIN).unlink(missing_ok=True)
    if folder.exists():
        _empty(folder)
    origin = Origin(made_from=made_from)
    origin.write(folder / ORIGIN)
    return origin


def _empty(folder: Path) -> None:
    for entry in list(folder.iterdir()):
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name != RUN_LOCK:
            entry.unlink(missing_ok=True)


def settled_precision(folders: Collection[Path], preferred: str) -> str:
    """Returns the precision to work at in these claimed folders, and records it in all of them.

    That is the first precision that one of them already records, or else `preferred`. So a job that
    resumes on another device does not mix two.
    """
    origins = {folder: Origin.read(folder / ORIGIN) for folder in folders}
    recorded = (origin.precision for origin in origins.values() if origin.precision)
    precision = next(recorded, preferred)
    for folder, origin in origins.items():
        origin.model_copy(update={"precision": precision}).write(folder / ORIGIN)
    return precision


def embedding_file(folder: Path, store: Path) -> Path:
    """Returns the path of a video's embeddings in `folder`.

    The file is named after the video's frame store, whose name changes with its content.
    """
    return folder / f"{store.stem}.parquet"
