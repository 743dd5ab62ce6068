"""Tells a damaged file from one that is missing or out of reach, and sets it aside."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from endostride.errors import DamagedFile, StudyError

DAMAGED_SUFFIX = ".damaged"


def checksum(path: Path) -> str:
    """Returns the SHA-256 of the file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def reading(path: Path, *symptoms: type[Exception]) -> Iterator[None]:
    """Turns the errors of reading `path` in this block into errors for the user.

    Bad content raises `DamagedFile`, and a file that is missing or out of reach raises
    `StudyError`. `symptoms` are what the library raises for bad content, besides ValueError and
    OSError.
    """
    expected: tuple[type[Exception], ...] = (OSError, ValueError, *symptoms)
    try:
        yield
    except FileNotFoundError as error:
        raise StudyError(
            f"{path} is missing. If a study made it, run that study to have it made anew."
        ) from error
    except expected as error:
        # An error number comes from the system, and says nothing against the file.
        if getattr(error, "errno", None):
            raise StudyError(
                f"{path} cannot be read: {error}. Check its permissions and its disk."
            ) from error
        first_line = str(error).strip().partition("\n")[0]
        raise DamagedFile(path, first_line) from error


def set_aside(path: Path) -> Path:
    """Gives a damaged file, if it exists, a name that no job looks for. Returns that path."""
    aside = path.with_name(path.name + DAMAGED_SUFFIX)
    if path.exists():
        path.replace(aside)
    return aside
