"""Writes files so that they appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` if the block ends without an error.

    `durable` flushes it to the disk first, so that a power cut cannot leave an empty file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str, durable: bool = True) -> None:
    """Writes `text` as UTF-8, whole or not at all. See `replacing` for `durable`."""
    with replacing(path, durable) as temporary:
        temporary.write_text(text, encoding="utf-8")


def update_text(path: Path, text: str, durable: bool = True) -> None:
    """Writes `text`, unless the file already holds it and so can keep its modification time."""
    if not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text, durable)
