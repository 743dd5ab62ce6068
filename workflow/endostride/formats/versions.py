"""Lists the version that each stored format is written in, and stores JSON that carries one.

A stamp is the text in a file that names its format and version, such as "endostride.frames/1".
"""

import json
from pathlib import Path
from typing import ClassVar, Self

from endostride.config.base import Record
from endostride.errors import DamagedFile, StudyError
from endostride.formats.atomic import update_text
from endostride.formats.damage import reading

VERSIONS = {
    "checkpoint": 1,
    "dataset": 3,
    "embeddings": 1,
    "encoder": 1,
    "files": 1,
    "folds": 1,
    "frames": 1,
    "grids": 1,
    "job": 3,
    "labels": 1,
    "model": 1,
    "names": 1,
    "origin": 1,
    "predictions": 1,
    "primary": 1,
    "progress": 1,
    "projection": 1,
    "receipt": 2,
    "results": 1,
    "roster": 2,
    "scored": 1,
    "scores": 2,
    "sources": 1,
    "splits": 1,
    "unusable": 1,
}


def stamp(kind: str) -> str:
    """Returns the stamp that new files of the format `kind` get."""
    return f"endostride.{kind}/{VERSIONS[kind]}"


def check_stamp(found: str | None, kind: str, path: Path) -> None:
    """Raises unless the stamp `found` in `path` is of the format `kind`, in a readable version."""
    name, _, version = (found or "").partition("/")
    if name != f"endostride.{kind}" or not version.isdigit():
        raise DamagedFile(path, f"it is not an endostride {kind} file")
    if int(version) > VERSIONS[kind]:
        raise StudyError(
            f"{path} has format version {version}, and this release reads up to "
            f"{VERSIONS[kind]}. Upgrade endostride."
        )


class Document(Record):
    """A record that is stored as a JSON file of its own."""

    KIND: ClassVar[str]
    """The name of its format in `VERSIONS`."""

    def write(self, path: Path) -> None:
        """Writes the record with its stamp. A file that would not change is left untouched."""
        content = {"format": stamp(self.KIND), **self.model_dump(mode="json")}
        update_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        """Returns the record in `path`, after checking its stamp and its fields."""
        with reading(path, AttributeError, TypeError):
            content = json.loads(path.read_bytes())
            check_stamp(content.pop("format", None), cls.KIND, path)
            return cls.model_validate(content)
