"""Tables that people type and save: CSV with any common separator, and Excel."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from endostride.config.picture import parse_seconds
from endostride.errors import StudyError
from endostride.formats.workbooks import Reread, worksheets

REREAD = "+"
"""Ends the fingerprint of rows that release 0.1.0 read otherwise."""
_SEPARATORS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 30
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_TRUTH = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "t"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", "f"), False),
}
_DECIMAL = r"\d+(?:[.,]\d*)?|[.,]\d+"


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    comma_is_decimal: bool
    is_reread: bool = False

    def error(self, message: str) -> StudyError:
        return StudyError(f"{self.path}, row {self.line}: {message}")

    def text(self, column: str) -> str | None:
        """None for an empty cell or a placeholder such as NA."""
        value = self.cells.get(column, "")
        return None if value.lower() in _NO_VALUE else value

    def required(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"'{column}' is empty. Fill it in, or delete the row.")
        return self.cells[column]

    def number(self, column: str, signed: bool = False) -> float | None:
        """Zero or more unless `signed`, with a decimal point or a decimal comma."""
        value = self.text(column)
        if value is None:
            return None
        if not self.comma_is_decimal and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value):
            raise self.error(
                f"'{column}' is '{value}', where the comma may mark thousands or decimals. "
                f"Write {value.replace(',', '')} or {value.replace(',', '.')}."
            )
        if re.fullmatch(rf"[+{'-' * signed}]?(?:{_DECIMAL})(?:[eE][+-]?\d+)?", value):
            number = float(value.replace(",", "."))
            if math.isfinite(number):
                return number
        raise self.error(f"'{column}' is '{value}'. Write a plain number, 0 or more.")

    def whole_number(self, column: str) -> int:
        value = self.required(column)
        # R writes 100000 as 1e+05.
        if re.fullmatch(r"\d(?:\.\d+)?[eE]\+?0?\d", value) and float(value).is_integer():
            return int(float(value))
        # Three digits after the mark, as in 1.000, may well be thousands.
        if not re.fullmatch(r"\d{1,18}(?:[.,]0{1,2})?", value):
            raise self.error(f"'{column}' is '{value[:40]}'. Write a whole number in digits only.")
        return int(re.split("[.,]", value)[0])

    def seconds(self, column: str) -> float:
        """From a number of seconds, mm:ss or hh:mm:ss."""
        value = self.required(column)
        number = parse_seconds(value) if ":" in value else self.number(column)
        if number is None:
            raise self.error(f"'{column}' is '{value}'. Write seconds, mm:ss or hh:mm:ss.")
        return number

    def flag(self, column: str) -> bool | None:
        value = self.text(column)
        if value is not None and value.lower() not in _TRUTH:
            raise self.error(
                f"'{column}' is '{value}'. Write 1 or 0 (or yes, no, true, false), "
                "or leave it empty if it is unknown."
            )
        return None if value is None else _TRUTH[value.lower()]


class Sheet:
    """The rows below the first one that names every `required` column.

    Column names are lower-cased, with underscores for spaces. Cells stay text.
    """

    def __init__(
        self, path: Path, required: Sequence[str], headings: Mapping[str, str] | None = None
    ) -> None:
        """`headings` has the file's own heading for any of our columns."""
        self.path = path
        ours = {column_name(theirs): column_name(name) for name, theirs in (headings or {}).items()}
        for separator, lines in self._readings():
            for _, cells in islice(lines, _ROWS_SEARCHED_FOR_HEADER):
                self._header = list(map(column_name, cells))
                renamed = {ours[name] for name in self._header if name in ours}
                # A heading that is merged across names only its first column.
                self.columns = [
                    ""
                    if isinstance(cell, Reread) and name in self._header[:place]
                    else ours.get(name, f"other_{name}" if name in renamed else name)
                    for place, (name, cell) in enumerate(zip(self._header, cells, strict=True))
                ]
                if set(required) <= set(self.columns):
                    self._refuse_repeated_columns()
                    self.lines, self._comma_is_decimal = lines, separator == ";"
                    return
        raise StudyError(
            f"{path} has no header row with the columns {', '.join(required)}. "
            "Add one, or name its own headings in the data set's option columns. Save the file as "
            "UTF-8 CSV or as .xlsx."
        )

    def __iter__(self) -> Iterator[Row]:
        """Can be walked once, like `lines`."""
        return filter(None, (self.row(line, raw) for line, raw in self.lines))

    def row(self, line: int, raw: Sequence[str]) -> Row | None:
        """None for an empty line, or for the header once more."""
        cells = [_tidy(cell) for cell in raw]
        if not any(cells) or self._repeats_the_header(cells):
            return None
        named = dict(zip(self.columns, cells, strict=False))
        if "" in named:  # Several columns may lack a heading.
            named[""] = max(c for name, c in zip(self.columns, cells, strict=False) if not name)
        row = Row(self.path, line, named, self._comma_is_decimal, Reread in map(type, raw))
        if any(cells[len(self.columns) :]):
            raise row.error(
                "it has more cells than the header. Put quotes around text that holds "
                "the separator, or name the extra column."
            )
        return row

    def _repeats_the_header(self, cells: list[str]) -> bool:
        return (
            column_name(cells[0]) == self._header[0]
            and list(map(column_name, cells)) == self._header
        )

    def _refuse_repeated_columns(self) -> None:
        for name in filter(None, self.columns):
            if self.columns.count(name) > 1:
                raise StudyError(f"{self.path} has two columns named '{name}'. Remove one.")

    def _readings(self) -> Iterator[tuple[str, Iterator[tuple[int, list[str]]]]]:
        """Each way in which the file might split into cells."""
        try:
            if self.path.suffix.lower() in (".xlsx", ".xlsm"):
                yield from (("", enumerate(rows, 1)) for rows in worksheets(self.path))
                return
            content = self.path.read_bytes()
            content.decode("utf-8-sig")  # So that a wrong byte is found before any row is used.
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise StudyError(
                f"{self.path}, row {line}: this is not UTF-8 text. "
                "Save the file as 'CSV UTF-8' or as .xlsx."
            ) from error
        except OSError as error:
            raise StudyError(f"{self.path} cannot be read: {error}. Check the path.") from error
        for separator in _SEPARATORS:
            yield separator, self._delimited(content, separator)

    def _delimited(self, content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        first_line = 1
        try:
            for cells in reader:
                # An unclosed quote would otherwise swallow all later rows without a word.
                if reader.line_num > first_line and cells[-1].endswith("\n"):
                    raise csv.Error("a quote is never closed")
                yield first_line, cells
                first_line = reader.line_num + 1
        except csv.Error as error:
            raise StudyError(f"{self.path}, row {first_line}: {error}. Fix its quotes.") from error


class Records:
    """Rows that a program gives as mappings, checked as a sheet's are."""

    def __init__(self, origin: str, records: Iterable[Mapping[str, object]]) -> None:
        self.path = Path(origin)
        self.cells = [
            {column_name(k): "" if v is None else str(v) for k, v in r.items()} for r in records
        ]
        self.columns = list(dict.fromkeys(name for cells in self.cells for name in cells))

    def __iter__(self) -> Iterator[Row]:
        return (self.row(line, raw) for line, raw in self.lines)

    @property
    def lines(self) -> Iterator[tuple[int, list[str]]]:
        return enumerate(([each.get(name, "") for name in self.columns] for each in self.cells), 1)

    def row(self, line: int, raw: Sequence[str]) -> Row:
        return Row(self.path, line, dict(zip(self.columns, raw, strict=True)), False)


def as_flag(cell: str) -> bool | None:
    """None unless the cell says yes or no."""
    return _TRUTH.get(cell.lower())


def is_placeholder(cell: str) -> bool:
    return cell.lower() in _NO_VALUE


def as_number(cell: str) -> Decimal | None:
    """Returns the number in a cell with all its digits, which a float would lose in a long code."""
    return Decimal(cell.replace(",", ".")) if re.fullmatch(f"-?(?:{_DECIMAL})", cell) else None


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", _tidy(heading).lower())


def _tidy(cell: str) -> str:
    """Without what cannot be seen, which would make two equal-looking names differ."""
    if cell.isascii() and cell.isprintable():
        return cell.strip()
    spaced = re.sub(r"\s", " ", unicodedata.normalize("NFC", cell))
    return "".join(c for c in spaced if unicodedata.category(c) not in ("Cc", "Cf")).strip()
