"""Tells which files in a folder are frames, and what their names say of order and time."""

import os
import re
import statistics
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from natsort import natsort_keygen, natsorted, ns

from endostride.config.base import MOST_FPS
from endostride.errors import StudyError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
UNWRAP_DICOM = (
    "DICOM is not read, so unwrap it first: a video with gdcmraw -i in.dcm -o out.mp4 (GDCM), or "
    "single frames into a folder with dcmj2pnm --all-frames --write-png in.dcm frame (DCMTK)."
)
_LONGEST_STEP_SECONDS = 5
_DICOM_PREAMBLE_BYTES = 128
_DICOM_SIGNATURE = b"DICM"


def image_names(folder: Path) -> list[str]:
    """Returns the names of the folder's images, in no particular order.

    Hidden files, such as macOS's ._ copies, are not frames.
    """
    names = os.listdir(folder)  # noqa: PTH208  (a Path per frame is several times slower)
    return [
        name for name in names if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")
    ]


def refuse_dicom(path: Path) -> None:
    """Raises if `path` is a DICOM file.

    FFmpeg finds a stream in some such files, but may lose frames and their rate.
    """
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_DICOM_PREAMBLE_BYTES + len(_DICOM_SIGNATURE))
        if head[_DICOM_PREAMBLE_BYTES:] == _DICOM_SIGNATURE:
            raise StudyError(f"{path} is a DICOM file. {UNWRAP_DICOM}")


def in_frame_order(names: list[str]) -> list[str]:
    """Returns the names sorted by the numbers in them.

    frame9 comes before frame10, and 0.16 before 0.2, unless the names count up as 1.9, 1.10.
    """
    by_whole_numbers = natsorted(sorted(names), alg=ns.IGNORECASE)
    if not _uneven(by_whole_numbers):
        return by_whole_numbers
    if len(set(map(_decimal, names))) < len(names):  # As decimals, 1.1 and 1.10 would be one frame.
        return by_whole_numbers
    return sorted(names, key=_decimal)


_DECIMAL_KEY = natsort_keygen(alg=ns.IGNORECASE | ns.FLOAT | ns.NOEXP)


def _decimal(name: str) -> tuple:
    """Returns a key that sorts a name by its numbers, taking a dot for a decimal point."""
    return _DECIMAL_KEY(name.rpartition(".")[0])


def seconds_in(names: list[str]) -> list[float] | None:
    """Returns the seconds since the first image, if the ordered names seem to hold times.

    They must differ only in one number, which rises by plausible steps and is not always whole.
    """
    matches = [re.fullmatch(r"(.*?)(\d+(?:\.\d+)?)(\D*)\.\w+", name.lower()) for name in names]
    texts_around = {match and match.group(1, 3) for match in matches}
    if len(texts_around) != 1 or not matches[0]:
        return None
    values = [float(match[2]) for match in matches if match]
    steps = [after - before for before, after in pairwise(values)]
    if all(value.is_integer() for value in values) or not steps or min(steps) <= 0:
        return None
    is_plausible = 1 / MOST_FPS <= statistics.median(steps) <= _LONGEST_STEP_SECONDS
    return [value - values[0] for value in values] if is_plausible else None


def numbers_in(names: list[str]) -> list[int] | None:
    """Returns the number in each of the ordered names, if they hold one that counts up."""
    if seconds_in(names):
        return None
    digits = [re.findall(r"\d{1,18}", name.rpartition(".")[0]) for name in names]
    # The numbers before the frame's, such as the video's, are the same in every name.
    for column in zip(*digits, strict=False):
        numbers = list(map(int, column))
        if len(set(numbers)) > 1:
            counts_up = all(before < after for before, after in pairwise(numbers))
            return numbers if counts_up else None
    return None


def irregularity(names: list[str]) -> str | None:
    """Describes the first place where ordered names do not count up evenly, if there is one.

    Where the names are times, a step may differ from the median step by up to half of it.
    """
    place = _uneven(names)
    if not place:
        return None
    times = seconds_in(names)
    if not times:
        return place
    steps = [after - before for before, after in pairwise(times)]
    usual = statistics.median(steps)
    for position, step in enumerate(steps):
        if abs(step - usual) > usual / 2:
            return f"{names[position]} is followed by {names[position + 1]}"
    return None


def _uneven(names: list[str]) -> str | None:
    """Describes the first two names that differ otherwise than by one constant whole step."""
    matches = [re.fullmatch(r"(.*?)(\d+)(?:\.0)?(\D*)\.\w+", name.lower()) for name in names]
    first_step = None
    for position, (before, after) in enumerate(pairwise(matches)):
        if before and after and before.group(1, 3) == after.group(1, 3):
            step = int(after[2]) - int(before[2])
            first_step = first_step or step
            if step != 0 and step == first_step:
                continue
        return f"{names[position]} is followed by {names[position + 1]}"
    return None
