"""Excel workbooks as the text that their cells show."""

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


class Reread(str):
    """A cell that release 0.1.0 read otherwise."""


class Worksheet(NamedTuple):
    title: str
    is_hidden: bool
    rows: Iterable[list[str]]


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def worksheets(path: Path) -> Iterator[Worksheet]:
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    try:
        archive = zipfile.ZipFile(content)
        if sum(each.file_size for each in archive.infolist()) > MOST_UNPACKED_BYTES:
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
    """Every cell of a merged range has the range's value."""
    from openpyxl.utils import range_boundaries

    worksheet.reset_dimensions()  # One formatted cell far away would make millions of them.
    starting: dict[int, list[tuple[int, int, int]]] = {}
    merged: list[tuple[int, int, int, str]] = []
    try:
        # A worksheet that is read row by row does not tell its merged ranges.
        text = archive.read(worksheet._worksheet_path)
        for found in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', text):
            left, top, right, bottom = (each or 0 for each in range_boundaries(found.decode()))
            starting.setdefault(top, []).append((left - 1, right, bottom))
        for number, row in enumerate(worksheet.iter_rows(), 1):
            cells = list(map(_as_shown, row))
            merged = [each for each in merged if each[2] >= number]
            merged += [
                (*r, cells[r[0]]) for r in starting.get(number, ()) if any(cells[r[0] : r[0] + 1])
            ]
            for left, right, _, value in merged if any(cells) else ():
                cells += [""] * (right - len(cells))
                cells[left:right] = [cell or Reread(value) for cell in cells[left:right]]
            yield cells
    except Exception as error:
        raise _unreadable(path, error) from error


def _as_shown(cell: object) -> str:
    value, shown_as = getattr(cell, "value", None), getattr(cell, "number_format", "") or ""
    if value is None:
        return ""
    if isinstance(value, int) and re.fullmatch("0+", shown_as):
        return str(value).zfill(len(shown_as))
    if isinstance(value, time):
        value = datetime.combine(_DAY_ZERO, value)
    if isinstance(value, datetime) and value - _DAY_ZERO < timedelta(days=50):
        value = value - _DAY_ZERO
    if not isinstance(value, timedelta) or value < timedelta():
        return str(value)
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    # Excel takes a typed 1:30 for hours and minutes; what the user saw and meant is mm:ss.
    codes = re.sub(r'"[^"]*"|\[\$[^\]]*\]', "", shown_as.partition(";")[0]).lower()
    if "h" in codes and "s" not in codes and not seconds:
        return clock if re.fullmatch("h+:mm", shown_as) else Reread(clock)
    return f"{clock}:{seconds:06.3f}".removesuffix(".000")
