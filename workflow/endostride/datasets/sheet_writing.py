"""Writes a video's labels as the rows of one label sheet, whichever files they were read from."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from endostride.datasets.sheet_entries import CORNERS, PLACING, Entry
from endostride.datasets.sheet_exports import READ_FROM, ExportRow
from endostride.datasets.sheet_footage import Footage
from endostride.datasets.sheet_placing import frames_entry
from endostride.datasets.sheet_regions import regions_of
from endostride.datasets.sheet_video_labels import VideoLabels
from endostride.formats.sheets import Row

_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+")

_Placed = tuple[float, dict[str, str], dict[str, str]]
"""A row's start or frame, its cells that say where it applies, and its other cells."""


def rows_of_video(labels: VideoLabels, flags: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yields the video's intervals by their start, and then each frame's boxes and other rows.

    `flags` are the data set's yes/no columns.
    """
    intervals: list[_Placed] = []
    frames: list[_Placed] = []
    for entry in (*labels.entries(), *_unlisted(labels, flags)):
        cells = _cells(entry.row)
        if entry.seconds:
            start, end = entry.seconds
            placing = {"start": _text(start), "end": _text(end) if math.isfinite(end) else "end"}
            intervals.append((start, placing, cells))
        else:
            frames += [(frame, placing, cells) for frame, placing in _frames(entry, labels.footage)]
    for placed in (intervals, frames):
        for _, placing, cells in sorted(placed, key=lambda row: (row[0], "x1" not in row[1])):
            yield {"video": labels.footage.video.name, **placing, **cells}


def _frames(entry: Entry, footage: Footage) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each frame of an entry, with the cells for that frame and its box."""
    with_box = set()
    for region in regions_of(entry, footage):
        with_box.add(region.frame)
        corners = dict(zip(CORNERS, map(_text, region.corners), strict=True))
        yield region.frame, {"frame": str(region.frame), **corners}
    for frame in entry.frames:
        if frame not in with_box:
            yield frame, {"frame": str(frame)}


def _cells(row: Row) -> dict[str, str]:
    """Returns a row's labels, as a file with commas between its cells has to have them."""
    cells = {name: cell for name, cell in row.cells.items() if name and name not in PLACING}
    if row.comma_is_decimal:
        cells = {
            name: cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
            for name, cell in cells.items()
        }
    source = row.tool if isinstance(row, ExportRow) else "sheet"
    return cells | {READ_FROM: cells.get(READ_FROM) or source}


def _text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _unlisted(labels: VideoLabels, flags: Sequence[str]) -> Iterator[Entry]:
    """Yields a no for the frames that are unlisted in a column's files, but listed in another.

    In a single sheet they would have a row with an empty cell, and so be unknown.
    """
    lacking = [flag for flag in flags if any(flag not in one.columns for one in labels.layers)]
    if not (labels.unlisted_is_negative and lacking):
        return
    covered = labels.covered()
    by_frames: dict[bytes, list[str]] = defaultdict(list)
    for column in lacking:
        by_frames[(covered & ~labels.covered(column)).tobytes()].append(column)
    for frames, columns in by_frames.items():
        positions = np.flatnonzero(np.frombuffer(frames, bool)).tolist()
        row = Row(Path(), 1, dict.fromkeys(columns, "0") | {READ_FROM: "unlisted"}, False)
        yield frames_entry(row, labels.footage.as_written(positions))
