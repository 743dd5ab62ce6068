"""Which files in a folder are frames, and their order."""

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


def image_names(folder: Path) -> list[str]:
    """In no particular order. Hidden files, such as macOS's ._ copies, are not frames."""
    names = os.listdir(folder)  # noqa: PTH208  (a Path per frame is several times slower)
    return [n for n in names if n.lower().endswith(IMAGE_SUFFIXES) and not n.startswith(".")]


def refuse_dicom(path: Path) -> None:
    """FFmpeg finds a stream in some such files, but may lose frames and their rate."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(132)[128:] == b"DICM":
            raise StudyError(f"{path} is a DICOM file. {UNWRAP_DICOM}")


def in_frame_order(names: list[str]) -> list[str]:
    """frame9 comes before frame10, and 0.16 before 0.2, unless the names count up as 1.9, 1.10."""
    counted = natsorted(sorted(names), alg=ns.IGNORECASE)
    if not _uneven(counted) or len(set(map(_decimal, names))) < len(names):
        return counted
    return sorted(names, key=_decimal)


_DECIMAL_KEY = natsort_keygen(alg=ns.IGNORECASE | ns.FLOAT | ns.NOEXP)


def _decimal(name: str) -> tuple:
    return _DECIMAL_KEY(name.rpartition(".")[0])


def seconds_in(names: list[str]) -> list[float] | None:
    """Since the first, if the ordered names differ only in a decimal that could be a time."""
    parts = [re.fullmatch(r"(.*?)(\d+(?:\.\d+)?)(\D*)\.\w+", name.lower()) for name in names]
    if len({part and part.group(1, 3) for part in parts}) != 1 or not parts[0]:
        return None
    values = [float(part[2]) for part in parts if part]
    steps = [after - before for before, after in pairwise(values)]
    if all(value.is_integer() for value in values) or not steps or min(steps) <= 0:
        return None
    plausible = 1 / MOST_FPS <= statistics.median(steps) <= _LONGEST_STEP_SECONDS
    return [value - values[0] for value in values] if plausible else None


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
    """The first place where ordered names do not count up evenly, if there is one."""
    if not (place := _uneven(names)) or not (times := seconds_in(names)):
        return place
    steps = [after - before for before, after in pairwise(times)]
    usual = statistics.median(steps)
    odd = (n for n, step in enumerate(steps) if abs(step - usual) > usual / 2)
    return next((f"{names[n]} is followed by {names[n + 1]}" for n in odd), None)


def _uneven(names: list[str]) -> str | None:
    parts = [re.fullmatch(r"(.*?)(\d+)(?:\.0)?(\D*)\.\w+", name.lower()) for name in names]
    step = None
    for position in range(1, len(names)):
        before, after = parts[position - 1], parts[position]
        if before and after and before.group(1, 3) == after.group(1, 3):
            gap = int(after[2]) - int(before[2])
            step = step or gap
            if gap == step != 0:
                continue
        return f"{names[position - 1]} is followed by {names[position]}"
    return None
