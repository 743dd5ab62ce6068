"""Reads the tables that people type and save: CSV with any common separator, and Excel.

A sheet is one such file. It holds one table, or in a workbook one for each worksheet that is read.
"""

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
"""Ends the fingerprint of labels that have a row with `is_reread`. That keeps them apart from
labels that were stored from a plain reading of the same file."""
_SEPARATORS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 30
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_TRUTH = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "t"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", "f"), False),
}
_INVISIBLE = ("Cc", "Cf")
"""Unicode's categories of control and format characters."""
_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")
"""The full-width and half-width forms that East Asian keyboards type. Only these are normalised,
since elsewhere NFKC changes the meaning: it makes 102 of 10²."""
_DECIMAL = r"\d+(?:[.,]\d*)?|[.,]\d+"


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, with methods that parse its cells and say where an error is."""

    path: Path
    line: int
    cells: dict[str, str]
    comma_is_decimal: bool
    is_reread: bool = False
    """Whether it has a `Reread` cell, or is not on the first worksheet that is read."""
    worksheet: str = ""
    """The worksheet's title, if the row is not on the first worksheet that is read."""

    def place(self, line: int | None = None) -> str:
        """Returns where this row is, or another `line` of the same table."""
        worksheet = f", worksheet '{self.worksheet}'" if self.worksheet else ""
        return f"{self.path}{worksheet}, row {line or self.line}"

    def error(self, message: str) -> StudyError:
        """Returns an error with `message`, preceded by the row's place."""
        return StudyError(f"{self.place()}: {message}")

    def text(self, column: str) -> str | None:
        """Returns a cell's text, or None for an empty cell or a placeholder such as NA."""
        value = self.cells.get(column, "")
        return None if value.lower() in _NO_VALUE else value

    def required(self, column: str) -> str:
        """Returns a cell's text, and raises if it is empty."""
        if not self.cells.get(column):
            raise self.error(f"'{column}' is empty. Fill it in, or delete the row.")
        return self.cells[column]

    def number(self, column: str, signed: bool = False) -> float | None:
        """Returns a cell's number, or None if the cell has no value.

        It may have a decimal point or a decimal comma, and may be negative only if `signed`.
        """
        value = self.text(column)
        if value is None:
            return None
        if not self.comma_is_decimal and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value):
            raise self.error(
                f"'{column}' is '{value}', where the comma may mark thousands or decimals. "
                f"Write {value.replace(',', '')} or {value.replace(',', '.')}."
            )
        sign = "[+-]" if signed else "[+]"
        if re.fullmatch(rf"{sign}?(?:{_DECIMAL})(?:[eE][+-]?\d+)?", value):
            number = float(value.replace(",", "."))
            if math.isfinite(number):
                return number
        which = "without its unit" if signed else "0 or more"
        raise self.error(f"'{column}' is '{value}'. Write a plain number, {which}.")

    def whole_number(self, column: str) -> int:
        """Returns the whole number, 0 or more, that a cell must hold."""
        value = self.required(column)
        # R writes 100000 as 1e+05.
        if re.fullmatch(r"\d(?:\.\d+)?[eE]\+?0?\d", value) and float(value).is_integer():
            return int(float(value))
        # Three digits after the mark, as in 1.000, may well be thousands.
        if not re.fullmatch(r"\d{1,18}(?:[.,]0{1,2})?", value):
            raise self.error(f"'{column}' is '{value[:40]}'. Write a whole number in digits only.")
        return int(re.split("[.,]", value)[0])

    def seconds(self, column: str) -> float:
        """Returns the time in seconds of a cell that must hold seconds, mm:ss or hh:mm:ss."""
        value = self.required(column)
        number = parse_seconds(value) if ":" in value else self.number(column)
        if number is None:
            raise self.error(f"'{column}' is '{value}'. Write seconds, mm:ss or hh:mm:ss.")
        return number

    def flag(self, column: str) -> bool | None:
        """Returns a cell's yes or no, or None if the cell has no value."""
        value = self.text(column)
        if value is None:
            return None
        if value.lower() not in _TRUTH:
            raise self.error(
                f"'{column}' is '{value}'. Write 1 or 0 (or yes, no, true, false), "
                "or leave it empty if it is unknown."
            )
        return _TRUTH[value.lower()]


Lines = Iterator[tuple[int, list[str]]]
"""Each line's number, from 1, and its cells."""


@dataclass
class Table:
    """The rows below one header: all of a text file, or one worksheet."""

    path: Path
    header: list[str]
    columns: list[str]
    """The header, with the file's own headings replaced by the column names that they stand for."""
    lines: Lines
    comma_is_decimal: bool = False
    worksheet: str = ""
    is_reread: bool = False

    def row(self, line: int, raw: Sequence[str]) -> Row | None:
        """Returns a line's cells as a row, or None if it is empty or repeats the header."""
        cells = [_tidy(cell) for cell in raw]
        if not any(cells) or self._repeats_the_header(cells):
            return None
        named = dict(zip(self.columns, cells, strict=False))
        if "" in named:  # Several columns may lack a heading.
            pairs = zip(self.columns, cells, strict=False)
            named[""] = max(cell for name, cell in pairs if not name)
        is_reread = self.is_reread or Reread in map(type, raw)
        row = Row(self.path, line, named, self.comma_is_decimal, is_reread, self.worksheet)
        if any(cells[len(self.columns) :]):
            raise row.error(
                "it has more cells than the header. Put quotes around text that holds "
                "the separator, or name the extra column."
            )
        return row

    def _repeats_the_header(self, cells: list[str]) -> bool:
        if column_name(cells[0]) != self.header[0]:  # This settles nearly every row quickly.
            return False
        return list(map(column_name, cells)) == self.header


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
        """Opens the file and finds its header.

        `headings` maps a column's name to the file's own heading for it. `titles` are those of the
        worksheets to read, if the user has chosen them.
        """
        self.path = path
        self._required = required
        self._name_of_heading = {
            column_name(heading): column_name(name) for name, heading in (headings or {}).items()
        }
        self.tables: list[Table] = []
        self.read_worksheets: list[str] = []
        self.unread_worksheets: list[str] = []
        """The titles of the worksheets that are passed over although they are not empty."""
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
        """Yields the rows of all tables. This can be done only once, since it uses up the lines."""
        for table in self.tables:
            for line, raw in table.lines:
                if row := table.row(line, raw):
                    yield row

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
        for _, cells in islice(lines, _ROWS_SEARCHED_FOR_HEADER):
            header = list(map(column_name, cells))
            columns = self._column_names(header, cells)
            if set(self._required) <= set(columns):
                return Table(self.path, header, columns, lines)
        return None

    def _column_names(self, header: list[str], cells: list[str]) -> list[str]:
        """Returns each column's name, from a line's raw `cells` and their tidied form `header`."""
        name_of = self._name_of_heading
        taken = {name_of[heading] for heading in header if heading in name_of}
        columns = []
        for place, (heading, cell) in enumerate(zip(header, cells, strict=True)):
            if isinstance(cell, Reread) and heading in header[:place]:
                columns.append("")  # A heading that is merged across names only its first column.
            elif heading in name_of:
                columns.append(name_of[heading])
            elif heading in taken:
                columns.append(f"other_{heading}")
            else:
                columns.append(heading)
        return columns

    def _add_worksheet(self, title: str, table: Table) -> None:
        if self.tables:
            table.worksheet = title
            table.is_reread = True
        self.tables.append(table)
        self.read_worksheets.append(title)

    def _read_worksheets(self) -> None:
        """Reads the first worksheet that has a header, and the later ones that continue it."""
        for worksheet in worksheets(self.path):
            lines = enumerate(worksheet.rows, 1)
            first_line = next(((number, cells) for number, cells in lines if any(cells)), None)
            if first_line is None:
                continue
            table = self._table(chain([first_line], lines))
            if table and (not self.tables or self._continues_first(table, worksheet.is_hidden)):
                self._add_worksheet(worksheet.title, table)
            else:
                self.unread_worksheets.append(worksheet.title)

    def _continues_first(self, table: Table, is_hidden: bool) -> bool:
        """Tells whether a later table is visible and has all the named columns of the first."""
        lacking = set(self.tables[0].columns) - {"", *table.columns}
        return not lacking and not is_hidden

    def _read_chosen_worksheets(self, titles: Sequence[str]) -> None:
        by_title = {
            worksheet.title.strip().casefold(): worksheet for worksheet in worksheets(self.path)
        }
        for title in dict.fromkeys(title.strip().casefold() for title in titles):
            if title not in by_title:
                known = [worksheet.title for worksheet in by_title.values()]
                raise StudyError(f"{self.path} has no worksheet '{title}'. {suggest(title, known)}")
            worksheet = by_title[title]
            table = self._table(enumerate(worksheet.rows, 1))
            if table is None:
                raise self._no_header(f"{self.path}, worksheet '{worksheet.title}'")
            self._add_worksheet(worksheet.title, table)

    def _read_text(self) -> None:
        """Reads a text file with the first separator that gives it a header."""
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
        """Yields each CSV record's cells, with the number of the line on which it starts."""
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
        self.cells = [_as_cells(record) for record in records]
        self.columns = list(dict.fromkeys(name for cells in self.cells for name in cells))
        self.tables = [self]

    def __iter__(self) -> Iterator[Row]:
        return (self.row(line, raw) for line, raw in self.lines)

    @property
    def lines(self) -> Lines:
        """Returns each record's number, from 1, and its cells in the order of `columns`."""
        rows = ([cells.get(name, "") for name in self.columns] for cells in self.cells)
        return enumerate(rows, 1)

    def row(self, line: int, raw: Sequence[str]) -> Row:
        """Returns one of `lines` as a row."""
        cells = dict(zip(self.columns, raw, strict=True))
        return Row(self.path, line, cells, comma_is_decimal=False)


def _as_cells(record: Mapping[str, object]) -> dict[str, str]:
    return {column_name(key): "" if value is None else str(value) for key, value in record.items()}


def as_flag(cell: str) -> bool | None:
    """Returns True or False for a cell that says yes or no, and otherwise None."""
    return _TRUTH.get(cell.lower())


def is_placeholder(cell: str) -> bool:
    """Tells whether a cell is empty or stands for no value, as NA does."""
    return cell.lower() in _NO_VALUE


def as_number(cell: str) -> Decimal | None:
    """Returns the number in a cell with all its digits, which a float would lose in a long code."""
    return Decimal(cell.replace(",", ".")) if re.fullmatch(f"-?(?:{_DECIMAL})", cell) else None


def class_key(name: str) -> str:
    """Returns what is equal in two spellings of a class, whatever their case, spacing and width."""
    usual_width = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), name)
    return " ".join(_tidy(usual_width).split()).casefold()


def column_name(heading: str) -> str:
    """Returns a heading in lower case, with underscores for its spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", _tidy(heading).lower())


def _tidy(cell: str) -> str:
    """Returns the text without what cannot be seen, which would make equal-looking names differ."""
    if cell.isascii() and cell.isprintable():
        return cell.strip()
    spaced = re.sub(r"\s", " ", unicodedata.normalize("NFC", cell))
    visible = (
        character for character in spaced if unicodedata.category(character) not in _INVISIBLE
    )
    return "".join(visible).strip()
