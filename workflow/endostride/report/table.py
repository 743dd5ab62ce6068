"""A table of plain text, and its LaTeX and Markdown."""

import math
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from pylatexenc.latexencode import UnicodeToLatexEncoder
from tabulate import tabulate

from endostride.formats.atomic import write_text
from endostride.metrics.intervals import Interval

UNDEFINED = "undefined"
_WIDE_CHARACTERS, _WIDER_CHARACTERS, _TALL_ROWS = 64, 70, 36
"""Beyond these a table needs a smaller font to fit a page of an article."""
_ENCODER = UnicodeToLatexEncoder(unknown_char_policy="unihex", unknown_char_warning=False)
# These have no glyph in LaTeX's default font encoding, or would join with their neighbours.
_SPELLED_OUT = {
    '"': r"\texttt{\char34}",
    "|": r"\textbar{}",
    "−": "$-$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "`": r"\`{}",
}


# Other commands need a package that the user's paper may lack, so their code point is shown.
_WITHOUT_PACKAGES = re.compile(
    r"[uvHcrdbijoOlL]|ss|ae|AE|oe|OE|aa|AA|ensuremath|pm|times|Delta|alpha|beta|gamma|mu"
    r"|text(quote(dbl)?(left|right)|e[nm]dash|ellipsis|degree|mu|times)"
)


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


def latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, " ".join(text.split())))
    return re.sub(r"-(?=-)", "-{}", escaped)


@cache
def _latex_character(character: str) -> str:
    if character in _SPELLED_OUT:
        return _SPELLED_OUT[character]
    written = _ENCODER.unicode_to_latex(character)
    commands = re.findall(r"\\([A-Za-z]+)", written)
    if character.isascii() or all(map(_WITHOUT_PACKAGES.fullmatch, commands)):
        return written
    return rf"\texttt{{U+{ord(character):04X}}}"


def save_table(table: Table, path: Path) -> None:
    """As LaTeX at `path`, and as Markdown beside it."""
    write_text(path, to_latex(table))
    write_text(path.with_suffix(".md"), to_markdown(table))


def to_latex(table: Table) -> str:
    """Needs only the package booktabs."""
    columns = len(table.header)

    def stacked(heading: str) -> str:
        lines = [latex_text(line) for line in heading.split("\n")]
        body = r" \\ ".join(f"{{{line}}}" for line in lines)
        return (
            lines[0]
            if len(lines) == 1
            else rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{body}\end{{tabular}}"
        )

    def row(cells: list[str]) -> str:
        if len(cells) == 1:
            return rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{latex_text(cells[0])}}}}} \\"
        written = list(map(latex_text, cells))
        if len(cells) < columns:
            written[1] = rf"\multicolumn{{{columns - 1}}}{{c}}{{{written[1]}}}"
        # A leading [ or * would be read as an option of the line break before it.
        return re.sub(r"^(?=[\[*(])", "{}", " & ".join(written)) + r" \\"

    rows = [cells for section in table.sections for cells in section if len(cells) == columns]
    headings = [max(heading.split("\n"), key=len) for heading in table.header]
    width = sum(max(map(len, column)) + 1 for column in zip(headings, *rows, strict=True))
    roomy = width <= _WIDE_CHARACTERS and sum(map(len, table.sections)) <= _TALL_ROWS
    size = "small" if roomy else "footnotesize" if width <= _WIDER_CHARACTERS else "scriptsize"
    lines = [
        r"\begin{table}[tbp]",
        r"\centering",
        rf"\caption{{{latex_text(table.caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\smallskip",
        rf"\{size}\setlength{{\tabcolsep}}{{{5 if size == 'small' else 3}pt}}",
    ]
    if any(table.sections):
        lines += [rf"\begin{{tabular}}{{l{'c' * (columns - 1)}}}", r"\toprule"]
        lines.append(" & ".join(map(stacked, table.header)) + r" \\")
        for section in filter(None, table.sections):
            lines += [r"\midrule", *map(row, section)]
        lines += [r"\bottomrule", r"\end{tabular}"]
    if table.notes:
        notes = "\n".join(map(latex_text, table.notes))
        lines += [r"\par\smallskip", rf"\parbox{{\linewidth}}{{\scriptsize {notes}}}"]
    return "\n".join([*lines, r"\end{table}", ""])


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
