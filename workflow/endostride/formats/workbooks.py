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


def is_workbook(path: Path) -> bool:
    """Tells whether the file's name is that of an Excel workbook."""
    return path.suffix.lower() in (".xlsx", ".xlsm")


def worksheets(path: Path) -> Iterator[Worksheet]:
    """Yields the worksheets of a workbook. One that unpacks to too much is refused unread."""
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    try:
        archive = zipfile.ZipFile(content)
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MOST_UNPACKED_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # About styles, which do not matter here.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise _unreadable(path, error) from error
    for worksheet in book.worksheets:
        is_hidden = worksheet.sheet_state != "visible"
        yield Worksheet(worksheet.title, is_hidden, _rows(path, archive, worksheet))


def _unreadable(path: Path, error: Exception) -> StudyError:
    return StudyError(
        f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or as 'CSV UTF-8'."
    )


def _rows(path: Path, archive: zipfile.ZipFile, worksheet: Any) -> Iterator[list[str]]:
    """Yields the text of each row's cells. Every cell of a merged range has the range's value."""
    worksheet.reset_dimensions()  # One formatted cell far away would make millions of them.
    values: dict[_MergedRange, str] = {}  # Of the ranges that reach the current row.
    try:
        ranges_by_first_row = _merged_ranges(archive, worksheet)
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


def _merged_ranges(archive: zipfile.ZipFile, worksheet: Any) -> dict[int, list[_MergedRange]]:
    """Returns the worksheet's merged ranges, by their first row."""
    from openpyxl.utils import range_boundaries

    by_first_row: dict[int, list[_MergedRange]] = {}
    # A worksheet that is read row by row does not tell its merged ranges.
    text = archive.read(worksheet._worksheet_path)
    for found in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', text):
        left, top, right, bottom = (edge or 0 for edge in range_boundaries(found.decode()))
        by_first_row.setdefault(top, []).append(_MergedRange(left - 1, right, bottom))
    return by_first_row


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
