"""Reads REAL-Colon's anatomical sections and their folds (Biffi et al., 2025).

The labels are published apart from the videos, as one zip file with a CSV file for each video.
"""

import re
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from endostride.config.base import Split
from endostride.errors import StudyError, suggest
from endostride.formats.sheets import Row, Sheet

SECTIONS = (
    "outside",
    "insertion",
    "caecum",
    "ileum",
    "ascending",
    "transverse",
    "descending",
    "sigmoid",
    "rectum",
)
ARTICLE = "26472913"
"""The number of the labels' article on Figshare."""
_SPELLINGS = {"ceacum": "caecum", "cecum": "caecum"}
_UNKNOWN = ("uncertain", "n.a.")
_MOST_BYTES = 100_000_000
_STUDIES = 4
_VIDEOS_PER_STUDY = 15
_TESTED = (
    ((1, 2, 9), (1, 2, 3), (1, 2, 3), (1, 2, 14)),
    ((3, 4, 10), (4, 5, 6), (4, 5, 6), (3, 4, 13)),
    ((5, 13, 14), (7, 8, 9), (7, 8, 9), (5, 6, 7)),
    ((6, 11, 15), (10, 11, 12), (10, 11, 12), (8, 9, 10)),
    ((7, 8, 12), (13, 14, 15), (13, 14, 15), (11, 12, 15)),
)
"""For each fold and each study, the numbers of the videos that are tested."""
_VALIDATING = ((10, 4, 4, 3), (13, 7, 7, 5), (11, 10, 10, 8), (7, 13, 13, 11), (9, 1, 1, 1))
"""For each fold and each study, the number of the video that validates."""


def five_folds() -> dict[str, dict[str, Split]]:
    """Returns the split of each video by its name, for each of the folds "1" to "5"."""
    return {
        str(fold + 1): {
            f"{study + 1:03d}-{video:03d}": _split(fold, study, video)
            for study in range(_STUDIES)
            for video in range(1, _VIDEOS_PER_STUDY + 1)
        }
        for fold in range(len(_TESTED))
    }


def _split(fold: int, study: int, video: int) -> Split:
    """Returns a video's split. Folds and studies count from 0 here, and videos from 1."""
    if video in _TESTED[fold][study]:
        return "test"
    if video == _VALIDATING[fold][study]:
        return "val"
    return "train"


def read_sections(source: Path, video: str, frames: int) -> list[str | None]:
    """Returns the section of each of the video's `frames`, with None where it is unknown.

    `source` is the video's CSV file, or the zip file of all of them.
    """
    if source.suffix.lower() != ".zip":
        return _read_csv(source, video, frames)
    content = _unzipped_csv(source, video)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, f"{video}.csv")
        copy.write_bytes(content)
        try:
            return _read_csv(copy, video, frames)
        except StudyError as error:
            # The user knows the zip file, and not the temporary copy.
            raise StudyError(str(error).replace(f"{scratch}/", f"{source}: ")) from error


def _unzipped_csv(source: Path, video: str) -> bytes:
    """Returns the bytes of the video's CSV file in the zip file `source`."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = [
                member
                for member in archive.infolist()
                if PurePosixPath(member.filename).name == f"{video}.csv"
            ]
            if len(members) != 1 or members[0].file_size > _MOST_BYTES:
                raise StudyError(
                    f"{source} does not hold one usable {video}.csv. Download it again."
                )
            return archive.read(members[0])
    except zipfile.BadZipFile as error:
        raise StudyError(f"{source} is damaged ({error}). Download it again.") from error


def _read_csv(path: Path, video: str, frames: int) -> list[str | None]:
    sections: dict[int, str | None] = {}
    for row in Sheet(path, ("frame_filename", "gt")):
        file = row.required("frame_filename")
        # The images of one video are numbered 0.0, 1.0, ..., and its rows are not.
        match = re.search(rf"{video}_(\d+)(?:\.0)?\.\w+$", file)
        frame = int(match[1]) if match else None
        if frame is None or frame >= frames or frame in sections:
            raise row.error(
                f"{file} comes twice, or is no frame of {video}. Download the file again."
            )
        sections[frame] = _section_of(row)
    return [sections.get(frame) for frame in range(frames)]


def _section_of(row: Row) -> str | None:
    """Returns the row's section as SECTIONS spells it, or None if it is unknown."""
    written = (row.text("gt") or "").lower()
    if not written or written in _UNKNOWN:
        return None
    name = _SPELLINGS.get(written, written)
    if name not in SECTIONS:
        raise row.error(f"'{name}' is not a section. {suggest(name, SECTIONS)}")
    return name
