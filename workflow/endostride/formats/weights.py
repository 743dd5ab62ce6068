"""Keeps the checksums of an encoder's folder, which also tell one set of weights from another."""

import hashlib
import re
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.atomic import write_text
from endostride.formats.damage import DAMAGED_SUFFIX, checksum, reading
from endostride.formats.encoder import HISTORY, PUBLIC_MODEL, WEIGHTS

CHECKSUMS = "SHA256SUMS"
"""The file that lists the checksums, in the form that sha256sum --check reads."""
NO_WEIGHTS = "none"
_SMALL_BYTES = 1 << 24
"""A file up to this size is quick enough to be read in every check."""
_ID_DIGITS = 20


def weight_files(folder: Path) -> list[Path]:
    """Returns the folder's weights and a downloaded model's own files, if not set aside."""
    files = [folder / WEIGHTS, *sorted(folder.glob(f"{PUBLIC_MODEL}/[!.]*"))]
    return [file for file in files if file.is_file() and file.suffix != DAMAGED_SUFFIX]


def record_checksums(folder: Path) -> None:
    """Writes the list of checksums for the folder's weights and its training history."""
    files = [*weight_files(folder), *folder.glob(HISTORY)]
    lines = (f"{checksum(file)}  {file.relative_to(folder)}\n" for file in files)
    write_text(folder / CHECKSUMS, "".join(lines))


def recorded_checksums(folder: Path) -> dict[Path, str]:
    """Returns the listed checksums by file, or none if the list is missing or incomplete."""
    if not (folder / CHECKSUMS).exists():
        return {}
    text = (folder / CHECKSUMS).read_text(errors="replace")
    line = rf"([0-9a-f]{{64}})  ({WEIGHTS}|{HISTORY}|{PUBLIC_MODEL}/[\w.-]+)\n"
    recorded = {folder / name: value for value, name in re.findall(line, text)}
    has_other_text = bool(re.sub(line, "", text))
    if has_other_text or not recorded.keys() >= set(weight_files(folder)):
        return {}
    return recorded


def weights_id(folder: Path) -> str:
    """Returns a short hash of the folder's weights, or `NO_WEIGHTS` if it has none.

    It is the same for the same bytes, wherever they are.
    """
    checksums = recorded_checksums(folder)
    if not checksums:
        checksums = {file: checksum(file) for file in weight_files(folder)}
    values = [value for file, value in sorted(checksums.items()) if file.name != HISTORY]
    if not values:
        return NO_WEIGHTS
    return hashlib.sha256("".join(values).encode()).hexdigest()[:_ID_DIGITS]


def verify_weights(folder: Path) -> None:
    """Reads all the listed weights, and raises if a file is missing or differs from the list."""
    for file, expected in recorded_checksums(folder).items():
        with reading(file):
            if file.name != HISTORY and checksum(file) != expected:
                raise DamagedFile(file, f"it differs from its checksum in {CHECKSUMS}")


def unsound_files(folder: Path) -> list[Path]:
    """Returns the listed files that are missing or differ from their checksum.

    This has to be quick, so a large file is read only if it was written after the list.
    `verify_weights` reads all the weights.
    """

    def is_sound(file: Path, expected: str) -> bool:
        if not file.exists():
            return False
        status = file.stat()
        is_untouched = status.st_mtime <= (folder / CHECKSUMS).stat().st_mtime
        if status.st_size > _SMALL_BYTES and is_untouched:
            return True
        return checksum(file) == expected

    return [file for file, value in recorded_checksums(folder).items() if not is_sound(file, value)]
