"""The checksums of an encoder's folder, which also tell one set of weights from another."""

import hashlib
import re
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.atomic import write_text
from endostride.formats.damage import DAMAGED_SUFFIX, checksum, reading
from endostride.formats.encoder import HISTORY, PUBLIC_MODEL, WEIGHTS

CHECKSUMS = "SHA256SUMS"
"""In the form that sha256sum --check reads."""
NO_WEIGHTS = "none"
_SMALL_BYTES = 1 << 24


def weight_files(folder: Path) -> list[Path]:
    files = [folder / WEIGHTS, *sorted(folder.glob(f"{PUBLIC_MODEL}/[!.]*"))]
    return [file for file in files if file.is_file() and file.suffix != DAMAGED_SUFFIX]


def record_checksums(folder: Path) -> None:
    files = [*weight_files(folder), *folder.glob(HISTORY)]
    lines = (f"{checksum(file)}  {file.relative_to(folder)}\n" for file in files)
    write_text(folder / CHECKSUMS, "".join(lines))


def recorded_checksums(folder: Path) -> dict[Path, str]:
    """Empty if there is no list, as in the first release's folders, or if it is not whole."""
    if not (folder / CHECKSUMS).exists():
        return {}
    text = (folder / CHECKSUMS).read_text(errors="replace")
    line = rf"([0-9a-f]{{64}})  ({WEIGHTS}|{HISTORY}|{PUBLIC_MODEL}/[\w.-]+)\n"
    recorded = {folder / name: value for value, name in re.findall(line, text)}
    whole = not re.sub(line, "", text) and recorded.keys() >= set(weight_files(folder))
    return recorded if whole else {}


def weights_id(folder: Path) -> str:
    """The same for the same bytes, wherever they are."""
    sums = recorded_checksums(folder) or {file: checksum(file) for file in weight_files(folder)}
    values = [value for file, value in sorted(sums.items()) if file.name != HISTORY]
    return hashlib.sha256("".join(values).encode()).hexdigest()[:20] if values else NO_WEIGHTS


def verify_weights(folder: Path) -> None:
    for file, expected in recorded_checksums(folder).items():
        with reading(file):
            if file.name != HISTORY and checksum(file) != expected:
                raise DamagedFile(file, f"it differs from its checksum in {CHECKSUMS}")


def unsound_files(folder: Path) -> list[Path]:
    """Those that are missing or differ from their checksum. This has to be quick, so a large file
    is read only if it was written after the list; `verify_weights` reads them all."""

    def is_sound(file: Path, expected: str) -> bool:
        if not file.exists():
            return False
        found, listed = file.stat(), (folder / CHECKSUMS).stat()
        untouched = found.st_size > _SMALL_BYTES and found.st_mtime <= listed.st_mtime
        return untouched or checksum(file) == expected

    return [file for file, value in recorded_checksums(folder).items() if not is_sound(file, value)]
