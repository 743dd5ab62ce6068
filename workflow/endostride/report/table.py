"""Holds a table as plain text, formats its numbers, and writes it as Markdown."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
from tabulate import tabulate

from endostride.metrics.intervals import Interval

UNDEFINED = "undefined"


@dataclass
class Table:
    """A table of plain text, which can be written in any format. `name` gives its LaTeX label."""

    name: str
    caption: str
    header: list[str]
    """A line break in a heading stacks it."""
    sections: list[list[list[str]]] = field(default_factory=list)
    """Groups of rows, with a rule between them. A row of one cell is a subheading, and in a
    short row of two, the second cell spans the rest."""
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Adds a note below the table, unless it is empty or is there already."""
        if text and text not in self.notes:
            self.notes.append(text)


def number(value: float, digits: int = 3, signed: bool = False) -> str:
    """Formats a value with `digits` decimals and a true minus sign, or NaN as "undefined".

    With `signed`, a value that is not negative gets a plus sign.
    """
    if math.isnan(value):
        return UNDEFINED
    sign = "+" if signed else ""
    return f"{value:{sign}z.{digits}f}".replace("-", "−")


def mean_and_sd(values: np.ndarray, digits: int = 3, signed: bool = False) -> str:
    """Formats the `values` of several seeds as "mean ± SD", and that of one seed alone."""
    mean = number(float(values.mean()), digits, signed)
    if len(values) == 1 or mean == UNDEFINED:
        return mean
    return f"{mean} ± {number(float(values.std(ddof=1)), digits)}"


def bounds(interval: Interval, signed: bool = False, digits: int = 3, scale: float = 1) -> str:
    """Formats an interval's ends, times `scale`, as "[low, high]"; or as a dash if it has none."""
    if math.isnan(interval.low):
        return "–"
    low, high = (number(scale * end, digits, signed) for end in (interval.low, interval.high))
    return f"[{low}, {high}]"


def to_markdown(table: Table) -> str:
    """Returns the caption, the table and its notes as GitHub's Markdown."""
    columns = len(table.header)
    rows = [_markdown_row(cells, columns) for section in table.sections for cells in section]
    parts = [_markdown_text(table.caption)]
    if rows:
        header = [_markdown_text(heading) for heading in table.header]
        parts.append(tabulate(rows, header, "github", disable_numparse=True))
    parts.append("\n".join(f"- {_markdown_text(note)}" for note in table.notes))
    return "\n\n".join(part for part in parts if part) + "\n"


def _markdown_row(cells: list[str], columns: int) -> list[str]:
    """Returns a row filled up to `columns` cells. A subheading is in italics."""
    written = [_markdown_text(cell) for cell in cells]
    if len(cells) == 1:
        written = [f"*{written[0]}*"]
    return written + [""] * (columns - len(written))


def _markdown_text(text: str) -> str:
    """Returns `text` on one line, with a backslash before whatever Markdown would act on."""
    return re.sub(r"[\\`*_<&|]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))
