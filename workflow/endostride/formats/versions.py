"""The version that each stored format is written in, and JSON documents that carry one."""

import json
from pathlib import Path
from typing import ClassVar, Self

from endostride.config.base import Record
from endostride.errors import DamagedFile, StudyError
from endostride.formats.atomic import update_text
from endostride.formats.damage import reading

VERSIONS = {
    "checkpoint": 1,
    "dataset": 2,
    "embeddings": 1,
    "encoder": 1,
    "folds": 1,
    "frames": 1,
    "job": 3,
    "labels": 1,
    "names": 1,
    "origin": 1,
    "predictions": 1,
    "primary": 1,
    "progress": 1,
    "projection": 1,
    "receipt": 2,
    "results": 1,
    "roster": 2,
    "scores": 2,
    "sources": 1,
    "splits": 1,
}


def stamp(kind: str) -> str:
    return f"endostride.{kind}/{VERSIONS[kind]}"


def check_stamp(found: str | None, kind: str, path: Path) -> None:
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

    def write(self, path: Path) -> None:
        content = {"format": stamp(self.KIND), **self.model_dump(mode="json")}
        update_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path, AttributeError, TypeError):
            content = json.loads(path.read_bytes())
            check_stamp(content.pop("format", None), cls.KIND, path)
            return cls.model_validate(content)
