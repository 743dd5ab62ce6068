"""Tables that people type and save: CSV with any common separator, and Excel."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

from endostride.config.picture import parse_seconds
from endostride.errors import StudyError, suggest
from endostride.formats.workbooks import Reread, is_workbook, worksheets

REREAD = "+"
"""Ends the fingerprint of rows that an earlier release read otherwise, or not at all."""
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
    worksheet: str = ""
    """Its title, if the row is not on the first worksheet that is read."""

    def place(self, line: int | None = None) -> str:
        """Returns where this row is, or another `line` of the same table."""
        worksheet = f", worksheet '{self.worksheet}'" if self.worksheet else ""
        return f"{self.path}{worksheet}, row {line or self.line}"

    def error(self, message: str) -> StudyError:
        return StudyError(f"{self.place()}: {message}")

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


Lines = Iterator[tuple[int, list[str]]]
"""Each line's number, from 1, and its cells."""


@dataclass
class Table:
    """The rows below one header: all of a text file, or one worksheet."""

    path: Path
    header: list[str]
    columns: list[str]
    """The header in our names."""
    lines: Lines
    comma_is_decimal: bool = False
    worksheet: str = ""
    is_reread: bool = False

    def row(self, line: int, raw: Sequence[str]) -> Row | None:
        """None for an empty line, or for the header once more."""
        cells = [_tidy(cell) for cell in raw]
        if not any(cells) or self._repeats_the_header(cells):
            return None
        named = dict(zip(self.columns, cells, strict=False))
        if "" in named:  # Several columns may lack a heading.
            named[""] = max(c for name, c in zip(self.columns, cells, strict=False) if not name)
        is_reread = self.is_reread or Reread in map(type, raw)
        row = Row(self.path, line, named, self.comma_is_decimal, is_reread, self.worksheet)
        if any(cells[len(self.columns) :]):
            raise row.error(
                "it has more cells than the header. Put quotes around text that holds "
                "the separator, or name the extra column."
            )
        return row

    def _repeats_the_header(self, cells: list[str]) -> bool:
        return (
            column_name(cells[0]) == self.header[0] and list(map(column_name, cells)) == self.header
        )


class Sheet:
    """The rows below the first one that names every `required` column.

    Column names are lower-cased, with underscores for spaces. Cells stay text. In a workbook, the
    rows go on in each later worksheet that is visible and has all the headings of the first.
    """

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        headings: Mapping[str, str] | None = None,
        titles: Sequence[str] | None = None,
    ) -> None:
        """`headings` has the file's own heading for any of our columns. `titles` are those of the
        worksheets to read, if the user has chosen them."""
        self.path = path
        self._required = required
        self._ours = {
            column_name(theirs): column_name(name) for name, theirs in (headings or {}).items()
        }
        self.tables: list[Table] = []
        self.read_worksheets: list[str] = []
        self.unread_worksheets: list[str] = []
        """Those that hold anything."""
        try:
            if not is_workbook(path):
                self._read_text()
            elif titles:
                self._read_chosen_worksheets(titles)
            else:
                self._read_worksheets()
        except OSError as error:
            raise StudyError(f"{path} cannot be read: {error}. Check the path.") from error
        if not self.tables:
            raise self._no_header(str(path))
        self.columns = list(self.tables[0].columns)
        for table in self.tables:
            self._refuse_repeated_columns(table)
            self.columns += [name for name in table.columns if name not in self.columns]

    def __iter__(self) -> Iterator[Row]:
        """Can be walked once, like a table's lines."""
        for table in self.tables:
            yield from filter(None, (table.row(line, raw) for line, raw in table.lines))

    def _no_header(self, place: str) -> StudyError:
        return StudyError(
            f"{place} has no header row with the columns {', '.join(self._required)}. "
            "Add one, or name its own headings in the data set's option columns. Save the file as "
            "UTF-8 CSV or as .xlsx."
        )

    def _refuse_repeated_columns(self, table: Table) -> None:
        for name in filter(None, table.columns):
            if table.columns.count(name) > 1:
                raise StudyError(f"{self.path} has two columns named '{name}'. Remove one.")

    def _table(self, lines: Lines) -> Table | None:
        """Returns what follows the header, if the first lines hold one."""
        ours = self._ours
        for _, cells in islice(lines, _ROWS_SEARCHED_FOR_HEADER):
            header = list(map(column_name, cells))
            renamed = {ours[name] for name in header if name in ours}
            # A heading that is merged across names only its first column.
            columns = [
                ""
                if isinstance(cell, Reread) and name in header[:place]
                else ours.get(name, f"other_{name}" if name in renamed else name)
                for place, (name, cell) in enumerate(zip(header, cells, strict=True))
            ]
            if set(self._required) <= set(columns):
                return Table(self.path, header, columns, lines)
        return None

    def _add_worksheet(self, title: str, table: Table) -> None:
        if self.tables:
            table.worksheet = title
            table.is_reread = True
        self.tables.append(table)
        self.read_worksheets.append(title)

    def _read_worksheets(self) -> None:
        for worksheet in worksheets(self.path):
            lines = enumerate(worksheet.rows, 1)
            first_line = next((line for line in lines if any(line[1])), None)
            if first_line is None:
                continue
            table = self._table(chain([first_line], lines))
            if table and self.tables:
                lacking = set(self.tables[0].columns) - {"", *table.columns}
                table = None if lacking or worksheet.is_hidden else table
            if table:
                self._add_worksheet(worksheet.title, table)
            else:
                self.unread_worksheets.append(worksheet.title)

    def _read_chosen_worksheets(self, titles: Sequence[str]) -> None:
        by_title = {each.title.strip().casefold(): each for each in worksheets(self.path)}
        for title in dict.fromkeys(title.strip().casefold() for title in titles):
            if title not in by_title:
                known = [each.title for each in by_title.values()]
                raise StudyError(f"{self.path} has no worksheet '{title}'. {suggest(title, known)}")
            worksheet = by_title[title]
            table = self._table(enumerate(worksheet.rows, 1))
            if table is None:
                raise self._no_header(f"{self.path}, worksheet '{worksheet.title}'")
            self._add_worksheet(worksheet.title, table)

    def _read_text(self) -> None:
        content = self.path.read_bytes()
        try:
            content.decode("utf-8-sig")  # So that a wrong byte is found before any row is used.
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise StudyError(
                f"{self.path}, row {line}: this is not UTF-8 text. "
                "Save the file as 'CSV UTF-8' or as .xlsx."
            ) from error
        for separator in _SEPARATORS:
            if table := self._table(self._delimited(content, separator)):
                table.comma_is_decimal = separator == ";"
                self.tables.append(table)
                return

    def _delimited(self, content: bytes, separator: str) -> Lines:
        is_past_the_end = False

        def text_lines() -> Iterator[str]:
            nonlocal is_past_the_end
            yield from io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
            is_past_the_end = True

        reader = csv.reader(text_lines(), delimiter=separator, skipinitialspace=True)
        first_line = 1
        try:
            for cells in reader:
                # Only an open quote makes the reader ask for more than there is. It would
                # otherwise swallow all later rows without a word.
                if is_past_the_end and reader.line_num > first_line:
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
        self.tables = [self]

    def __iter__(self) -> Iterator[Row]:
        return (self.row(line, raw) for line, raw in self.lines)

    @property
    def lines(self) -> Lines:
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


def class_key(name: str) -> str:
    """Returns what is equal in two spellings of one class: they may differ in case and spacing."""
    return " ".join(_tidy(name).split()).casefold()


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", _tidy(heading).lower())


def _tidy(cell: str) -> str:
    """Without what cannot be seen, which would make two equal-looking names differ."""
    if cell.isascii() and cell.isprintable():
        return cell.strip()
    spaced = re.sub(r"\s", " ", unicodedata.normalize("NFC", cell))
    return "".join(c for c in spaced if unicodedata.category(c) not in ("Cc", "Cf")).strip()
