"""A table of plain text, and its Markdown."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
from tabulate import tabulate

from endostride.metrics.intervals import Interval

UNDEFINED = "undefined"


@dataclass
class Table:
    name: str
    caption: str
    header: list[str]
    """A line break in a heading stacks it."""
    sections: list[list[list[str]]] = field(default_factory=list)
    """Groups of rows, with a rule between them. A row of one cell is a subheading, and in a
    short row of two, the second cell spans the rest."""
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)


def number(value: float, digits: int = 3, signed: bool = False) -> str:
    if math.isnan(value):
        return UNDEFINED
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def mean_and_sd(values: np.ndarray, digits: int = 3, signed: bool = False) -> str:
    """One seed has no SD, and gets none."""
    mean = number(float(values.mean()), digits, signed)
    if len(values) == 1 or mean == UNDEFINED:
        return mean
    return f"{mean} ± {number(float(values.std(ddof=1)), digits)}"


def bounds(interval: Interval, signed: bool = False, digits: int = 3, scale: float = 1) -> str:
    if math.isnan(interval.low):
        return "–"
    low, high = (number(scale * end, digits, signed) for end in (interval.low, interval.high))
    return f"[{low}, {high}]"


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_<&|]|\](?=[(\[])", r"\\\g<0>", " ".join(cell.split()))

    rows = [
        [text(cell) for cell in cells] if len(cells) > 1 else [f"*{text(cells[0])}*"]
        for section in table.sections
        for cells in section
    ]
    rows = [cells + [""] * (len(table.header) - len(cells)) for cells in rows]
    grid = tabulate(rows, list(map(text, table.header)), "github", disable_numparse=True)
    notes = "\n".join(f"- {text(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [text(table.caption), grid if rows else "", notes])) + "\n"
