"""Keeps --out, and the files that go beside it, from replacing anything but an earlier output."""

import csv
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from endostride.errors import StudyError
from endostride.jobs import paths
from endostride.running.own_files import FIXED_NAMES, has_stamp, is_stored_work

_FIX = "Give --out another name."
_IMAGE_SUFFIX = ".png"
_BYTES_LOOKED_AT = 1 << 16
_FIXED_COLUMNS = (
    "frame",
    "probability",
    "alarm",
    "euclidean",
    "mahalanobis",
    "predicted",
    "unusable",
)
_COLUMNS_BY_CLASS = ("score_", "probability_", "alarm_")
_COLUMNS_OF_OUTLINES = ("area_", "x_", "y_", "x1_", "y1_", "x2_", "y2_")
_COLUMNS_OF_A_SUMMARY = ("clips", "alarms", "first_alarm", "highest_", "share_", "largest_area_")


def require_free(outputs: Mapping[Path, Callable[[Path], bool]], inputs: Iterable[Path]) -> None:
    """Raises a StudyError unless each of the `outputs` may be written.

    Each comes with a function that tells whether a file there is an earlier output of this
    command. Any other file may be the input of a study that the command knows nothing of.
    """
    sources = {path.resolve() for path in inputs}
    for path, is_earlier_output in outputs.items():
        if path.resolve() in sources:
            raise StudyError(f"{path} is an input, and would be written over. {_FIX}")
        if path.suffix == _IMAGE_SUFFIX and path.parent.resolve() in sources:
            raise StudyError(f"{path} would become a frame of the video in that folder. {_FIX}")
        require_outside_studies(path)
        has_content = path.is_file() and path.stat().st_size > 0
        if path.is_dir() or (has_content and not is_earlier_output(path)):
            raise StudyError(
                f"{path} would be written over, and this command did not make it. {_FIX}"
            )


def require_outside_studies(path: Path) -> None:
    """Raises a StudyError if a study writes at `path`. Other places under results are free."""
    for spelling in (path.absolute(), path.resolve()):
        for results in spelling.parents:
            is_results_folder = any(results.glob(f"{paths.JOBS.name}/*.started"))
            if not is_results_folder:
                continue
            name = paths.RESULTS / spelling.relative_to(results)
            if name in FIXED_NAMES or is_stored_work(name):
                raise StudyError(f"{path} belongs to the study in {results.parent}. {_FIX}")


def _headings(path: Path) -> list[str]:
    """Returns the cells in the first line of a CSV file."""
    with path.open("rb") as file:
        header = file.readline(_BYTES_LOOKED_AT).decode(errors="replace")
    return next(csv.reader(header.splitlines()[:1]), [])


def is_sheet_of_read_labels(path: Path) -> bool:
    """Tells whether a file is a sheet as `endostride labels` writes it, with no column added."""
    return _headings(path)[-1:] == ["read_from"]


def is_table_of_scores(path: Path) -> bool:
    """Tells whether a file is a CSV table as `endostride score` writes it.

    It is not if a column has been added, such as the user's own labels.
    """
    names = _headings(path)
    if names[:3] != ["start", "time", "end_time"] or names[-3:] != ["synthetic", "note", "format"]:
        return False
    scores = [name for name in names[3:-3] if name not in _FIXED_COLUMNS]
    if "alarm" in names:
        return len(scores) == 1
    starts = _COLUMNS_BY_CLASS + (_COLUMNS_OF_OUTLINES if "frame" in names else ())
    return all(name.startswith(starts) for name in scores)


def is_summary(path: Path) -> bool:
    """Tells whether a file is the summary.csv of `endostride score`, with no column added."""
    names = _headings(path)
    if names[:4] != ["video", "status", "page", "table"]:
        return False
    ends_alike = names[-6:] == ["model", "warnings", "error", "path", "note", "format"]
    return ends_alike and all(name.startswith(_COLUMNS_OF_A_SUMMARY) for name in names[4:-6])


def is_index_page(path: Path) -> bool:
    """Tells whether a file is the page on which `endostride score` lists its videos."""
    return b"<title>endostride: scored videos</title>" in path.read_bytes()


def is_plot(path: Path) -> bool:
    """Tells whether a PDF or a PNG was written by Matplotlib."""
    return b"Matplotlib" in path.read_bytes()


def is_review_page(path: Path) -> bool:
    """Tells whether a file is a page that `endostride score` wrote."""
    return b'<div id="timeline" role="slider"' in path.read_bytes()


def is_review_movie(path: Path) -> bool:
    """Tells whether a movie belongs to such a page, by the table of scores beside it."""
    scores = path.with_name("scores.csv")
    return path.name == "video.mp4" and scores.is_file() and is_table_of_scores(scores)


def is_table_of_embeddings(path: Path) -> bool:
    """Tells whether a file is a Parquet table of embeddings that endostride wrote."""
    return has_stamp(path, "embeddings")
