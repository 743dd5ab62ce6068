"""Reads Excel workbooks as the text that their cells show."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from endostride.errors import StudyError

MOST_UNPACKED_BYTES = 1_000_000_000
_DAY_ZERO = datetime(1899, 12, 31)
"""The day from which Excel counts both dates and durations."""
_LONGEST_DURATION = timedelta(days=50)
"""A date within this of day zero is taken for a duration."""


class Reread(str):
    """The text of a cell that differs from a plain reading of the file.

    It is either filled in from a merged range, or a time without seconds in a format other than
    h:mm. Labels from such cells get a fingerprint of their own (see `sheets.REREAD`).
    """


class Worksheet(NamedTuple):
    """One worksheet, whose rows are read as they are asked for."""

    title: str
    is_hidden: bool
    rows: Iterable[list[str]]


class _MergedRange(NamedTuple):
    """A range of merged cells, without its first row. Rows count from 1, and columns from 0."""

    first_column: int
    stop_column: int
    """The column after its last."""
    last_row: int


_RangesByFirstRow = dict[int, list[_MergedRange]]


def is_workbook(path: Path) -> bool:
    """Tells whether the file's name is that of an Excel workbook."""
    return path.suffix.lower() in (".xlsx", ".xlsm")


def worksheets(path: Path) -> Iterator[Worksheet]:
    """Yields the worksheets of a workbook. One that unpacks to too much is refused unread."""
    content = path.read_bytes()
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MOST_UNPACKED_BYTES:,} bytes")
        book = _load(content, read_only=True)
        merged = _merged_ranges(content) if _may_have_merged_cells(archive) else {}
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise _unreadable(path, error) from error
    for worksheet in book.worksheets:
        is_hidden = worksheet.sheet_state != "visible"
        rows = _rows(path, worksheet, merged.get(worksheet.title, {}))
        yield Worksheet(worksheet.title, is_hidden, rows)


def _load(content: bytes, read_only: bool) -> Any:
    """Returns openpyxl's workbook, with the values of formulas in their place."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # About styles, which do not matter here.
        return openpyxl.load_workbook(io.BytesIO(content), read_only=read_only, data_only=True)


def _may_have_merged_cells(archive: zipfile.ZipFile) -> bool:
    """Tells whether any part of the file mentions merged cells. Most have none to look for."""
    parts = (name for name in archive.namelist() if name.lower().endswith(".xml"))
    return any(b"mergeCell" in archive.read(name) for name in parts)


def _unreadable(path: Path, error: Exception) -> StudyError:
    return StudyError(
        f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or as 'CSV UTF-8'."
    )


def _rows(
    path: Path, worksheet: Any, ranges_by_first_row: _RangesByFirstRow
) -> Iterator[list[str]]:
    """Yields the text of each row's cells. Every cell of a merged range has the range's value."""
    worksheet.reset_dimensions()  # One formatted cell far away would make millions of them.
    values: dict[_MergedRange, str] = {}  # Of the ranges that reach the current row.
    try:
        for number, row in enumerate(worksheet.iter_rows(), 1):
            cells = list(map(_as_shown, row))
            values = {merged: text for merged, text in values.items() if merged.last_row >= number}
            for merged in ranges_by_first_row.get(number, ()):
                if merged.first_column < len(cells) and cells[merged.first_column]:
                    values.setdefault(merged, cells[merged.first_column])
            if any(cells):  # An empty row stays empty.
                for merged, text in values.items():
                    _fill_in(cells, merged, text)
            yield cells
    except Exception as error:
        raise _unreadable(path, error) from error


def _merged_ranges(content: bytes) -> dict[str, _RangesByFirstRow]:
    """Returns the merged ranges of each worksheet, by its title.

    openpyxl tells them only if it loads the whole workbook, which takes time and memory for every
    cell, also for every cell that a range covers. The rows are still read in read-only mode, since
    a loaded worksheet would yield every empty cell up to its farthest formatted one.
    """
    by_title = {}
    for worksheet in _load(content, read_only=False).worksheets:
        by_first_row: _RangesByFirstRow = {}
        for cells in worksheet.merged_cells.ranges:
            merged = _MergedRange(
                first_column=cells.min_col - 1, stop_column=cells.max_col, last_row=cells.max_row
            )
            by_first_row.setdefault(cells.min_row, []).append(merged)
        by_title[worksheet.title] = by_first_row
    return by_title


def _fill_in(cells: list[str], merged: _MergedRange, text: str) -> None:
    """Puts `text` into those of a row's cells that lie in the range and are empty."""
    cells.extend([""] * (merged.stop_column - len(cells)))
    for column in range(merged.first_column, merged.stop_column):
        if not cells[column]:
            cells[column] = Reread(text)


def _as_shown(cell: object) -> str:
    """Returns a cell's value as text, with the leading zeros or the time that Excel shows."""
    value = getattr(cell, "value", None)
    number_format = getattr(cell, "number_format", "") or ""
    if value is None:
        return ""
    if isinstance(value, int) and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    if isinstance(value, time):
        value = datetime.combine(_DAY_ZERO, value)
    if isinstance(value, datetime) and value - _DAY_ZERO < _LONGEST_DURATION:
        value = value - _DAY_ZERO
    if isinstance(value, timedelta) and value >= timedelta():
        return _duration_as_shown(value, number_format)
    return str(value)


def _duration_as_shown(duration: timedelta, number_format: str) -> str:
    """Returns hh:mm:ss, with any milliseconds; or hh:mm if the cell has and shows no seconds."""
    minutes, seconds = divmod(round(duration.total_seconds(), 3), 60)
    clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    # Letters in quoted text or in a locale, such as [$-en-US], do not stand for units.
    positive_format = number_format.partition(";")[0]
    codes = re.sub(r'"[^"]*"|\[\$[^\]]*\]', "", positive_format).lower()
    # Excel takes a typed 1:30 for hours and minutes; what the user saw and meant is mm:ss.
    if "h" in codes and "s" not in codes and not seconds:
        return clock if re.fullmatch("h+:mm", number_format) else Reread(clock)
    return f"{clock}:{seconds:06.3f}".removesuffix(".000")
