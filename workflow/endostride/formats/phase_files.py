"""Reads and writes Cholec80's text format: a frame number and a phase on each line."""

import re
from collections.abc import Iterable
from pathlib import Path

from endostride.errors import StudyError
from endostride.formats.atomic import write_text

CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
"""Cholec80's phases, in surgical order."""
_LINE = re.compile(r'"?(\d{1,12})"?\s*[\t,; ]\s*"?([^\t",;]+?)"?[\t,; ]*')


def read_phases(path: Path) -> dict[int, str]:
    """Returns the phases by frame number, with Cholec80's own in their usual letter case.

    Lines above the first frame, such as a header, are passed over unless they start with a digit.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise StudyError(f"{path} cannot be read as UTF-8 text: {error}.") from error
    spelling = {name.lower(): name for name in CHOLEC80_PHASES}
    phases: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if match := _LINE.fullmatch(line.strip()):
            frame, phase = match.groups()
            if int(frame) in phases:
                raise StudyError(f"{path}, line {number}: frame {frame} comes twice. Remove one.")
            phases[int(frame)] = spelling.get(phase.lower(), phase)
            continue
        if not line.strip(" \t,;"):
            continue
        is_header = not phases and not line.strip(' "')[0].isdigit()
        if not is_header:
            raise StudyError(
                f"{path}, line {number} is '{line[:60]}'. Write a frame number, a tab and a phase."
            )
    if not phases:
        raise StudyError(f"{path} has no lines with a frame number, a tab and a phase.")
    return phases


def write_phases(path: Path, frames: Iterable[int], phases: Iterable[str]) -> None:
    """Writes a header, and then a frame number, a tab and a phase on each line."""
    lines = (
        f"{frame}\t{' '.join(phase.split())}\n" for frame, phase in zip(frames, phases, strict=True)
    )
    write_text(path, "Frame\tPhase\n" + "".join(lines), durable=False)
