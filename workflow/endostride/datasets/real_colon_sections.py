"""REAL-Colon's anatomical sections and their folds (Biffi et al., 2025).

The labels are published apart from the videos, as one zip file with a CSV file for each video.
"""

import re
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from endostride.config.base import Split
from endostride.errors import StudyError, suggest
from endostride.formats.sheets import Sheet

SECTIONS = (
    *("outside", "insertion", "caecum", "ileum", "ascending"),
    *("transverse", "descending", "sigmoid", "rectum"),
)
ARTICLE = "26472913"
_SPELLINGS = {"ceacum": "caecum", "cecum": "caecum"}
_UNKNOWN = ("uncertain", "n.a.")
_MOST_BYTES = 100_000_000
# For each fold and each of the four studies, the numbers of the videos that are tested; and of the
# one that validates.
_TESTED = (
    ((1, 2, 9), (1, 2, 3), (1, 2, 3), (1, 2, 14)),
    ((3, 4, 10), (4, 5, 6), (4, 5, 6), (3, 4, 13)),
    ((5, 13, 14), (7, 8, 9), (7, 8, 9), (5, 6, 7)),
    ((6, 11, 15), (10, 11, 12), (10, 11, 12), (8, 9, 10)),
    ((7, 8, 12), (13, 14, 15), (13, 14, 15), (11, 12, 15)),
)
_VALIDATING = ((10, 4, 4, 3), (13, 7, 7, 5), (11, 10, 10, 8), (7, 13, 13, 11), (9, 1, 1, 1))


def five_folds() -> dict[str, dict[str, Split]]:
    def split(fold: int, study: int, video: int) -> Split:
        if video in _TESTED[fold][study]:
            return "test"
        return "val" if video == _VALIDATING[fold][study] else "train"

    return {
        str(fold + 1): {
            f"{study + 1:03d}-{video:03d}": split(fold, study, video)
            for study in range(4)
            for video in range(1, 16)
        }
        for fold in range(5)
    }


def read_sections(source: Path, video: str, frames: int) -> list[str | None]:
    """Each frame's section. `source` is the video's CSV file, or the zip file."""
    if source.suffix.lower() != ".zip":
        return _read(source, video, frames)
    try:
        with zipfile.ZipFile(source) as archive, tempfile.TemporaryDirectory() as scratch:
            members = [
                m for m in archive.infolist() if PurePosixPath(m.filename).name == f"{video}.csv"
            ]
            if len(members) != 1 or members[0].file_size > _MOST_BYTES:
                raise StudyError(
                    f"{source} does not hold one usable {video}.csv. Download it again."
                )
            (copy := Path(scratch, f"{video}.csv")).write_bytes(archive.read(members[0]))
            try:
                return _read(copy, video, frames)
            except StudyError as error:
                raise StudyError(str(error).replace(f"{scratch}/", f"{source}: ")) from error
    except zipfile.BadZipFile as error:
        raise StudyError(f"{source} is damaged ({error}). Download it again.") from error


def _read(path: Path, video: str, frames: int) -> list[str | None]:
    sections: dict[int, str | None] = {}
    for row in Sheet(path, ("frame_filename", "gt")):
        file, name = row.required("frame_filename"), (row.text("gt") or _UNKNOWN[0]).lower()
        # The images of one video are numbered 0.0, 1.0, ..., and its rows are not.
        match = re.search(rf"{video}_(\d+)(?:\.0)?\.\w+$", file)
        if not match or int(match[1]) >= frames or int(match[1]) in sections:
            raise row.error(
                f"{file} comes twice, or is no frame of {video}. Download the file again."
            )
        if (name := _SPELLINGS.get(name, name)) not in (*SECTIONS, *_UNKNOWN):
            raise row.error(f"'{name}' is not a section. {suggest(name, SECTIONS)}")
        sections[int(match[1])] = None if name in _UNKNOWN else name
    return list(map(sections.get, range(frames)))
