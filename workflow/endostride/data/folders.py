"""Which files in a folder are frames, and their order."""

import os
import re
from pathlib import Path

from natsort import natsorted, ns

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def image_names(folder: Path) -> list[str]:
    """In no particular order. Hidden files, such as macOS's ._ copies, are not frames."""
    names = os.listdir(folder)  # noqa: PTH208  (a Path per frame is several times slower)
    return [n for n in names if n.lower().endswith(IMAGE_SUFFIXES) and not n.startswith(".")]


def in_frame_order(names: list[str]) -> list[str]:
    """frame9 comes before frame10."""
    return natsorted(sorted(names), alg=ns.IGNORECASE)


def irregularity(names: list[str]) -> str | None:
    """The first place where ordered names do not count up evenly, if there is one."""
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
