"""Remembers which archives the workflow downloaded, so that it never deletes a user's own.

Each has an empty file, its mark, in a hidden folder beside it.
"""

from pathlib import Path


def _mark_of(archive: Path) -> Path:
    return archive.parent / ".downloaded" / f"{archive.name}.mark"


def mark_as_downloaded(archive: Path) -> None:
    """Records that the workflow has put `archive` there."""
    mark = _mark_of(archive)
    mark.parent.mkdir(exist_ok=True)
    mark.touch()


def delete_if_downloaded(archive: Path) -> None:
    """Deletes `archive` if the workflow has put it there. Several jobs may call this at once."""
    mark = _mark_of(archive)
    if mark.exists():
        archive.unlink(missing_ok=True)
        mark.unlink(missing_ok=True)
