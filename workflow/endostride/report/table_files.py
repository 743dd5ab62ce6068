"""Writes a table's files: a LaTeX float for the paper, a bare tabular, and Markdown.

All lengths are in points. A layout is the table fitted to one width, which may split it into blocks
of columns. Rows are numbered through all of the table's sections.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from endostride.config.report import COLUMN, PAGE, ReportSettings
from endostride.formats.atomic import write_text
from endostride.jobs import paths
from endostride.report.latex import latex_prose, latex_text, text_width
from endostride.report.layout import LEADING, Block, Layout, Lines, lay_out
from endostride.report.table import Table, to_markdown

_DEFAULT_SETTINGS = ReportSettings()
_TALLEST_FLOAT = 520
"""An article's text is 550 high."""
_SPANS_TWO_COLUMNS = 400
"""A table that is wider than this takes both columns of a paper that has two."""
_NOTES_SIZE = 7
_CAPTION_SIZE = 9
_CAPTION_ALLOWANCE = 1.3
"""The paper sets the caption's type, which may be larger than the size that is measured."""
_WRAPPING_ALLOWANCE = 1.15
"""A paragraph's lines are not quite full."""
_RULE_HEIGHT = 5
_RULES_AROUND_A_BLOCK = 4
"""An allowance for the rules around a block and its header, and the space beside them."""


def save_table(table: Table, path: Path, settings: ReportSettings) -> None:
    """Writes the table as a LaTeX float at `path`, and in its other two forms beside it."""
    write_text(path, to_latex(table, settings))
    write_text(paths.bare(path), to_bare_latex(table, settings))
    write_text(path.with_suffix(".md"), to_markdown(table))


def to_bare_latex(table: Table, settings: ReportSettings) -> str:
    """Returns the table without a float. The caption and notes are comments, for the author."""
    layout = lay_out(table, settings.points)
    comments = [f"% {latex_text(text)}" for text in (table.caption, *table.notes)]
    return "\n".join([*comments, *_tabulars(table, layout, range(_row_count(table))), ""])


def to_latex(table: Table, settings: ReportSettings = _DEFAULT_SETTINGS) -> str:
    """Returns the table as a LaTeX float, which needs only the package booktabs.

    A table that is too tall goes on in further floats. At a page's width it also holds a layout for
    a column, which LaTeX takes if there is less room.
    """
    layout = lay_out(table, settings.points)
    column_layout = None
    if settings.points == PAGE:
        column_layout = lay_out(table, COLUMN)
        pages = _pages(table, column_layout, COLUMN)
    else:
        pages = _pages(table, layout, settings.points)
    environment = "table*" if settings.points > _SPANS_TWO_COLUMNS else "table"

    lines = []
    for page, rows in enumerate(pages, start=1):
        lines += [rf"\begin{{{environment}}}[tbp]", r"\centering"]
        if page == 1:
            lines += [rf"\caption{{{latex_prose(table.caption)}}}", rf"\label{{tab:{table.name}}}"]
        else:
            lines.append(rf"\tablename~\ref{{tab:{table.name}}}, continued.\par")
        tabulars = _tabulars(table, layout, rows)
        if column_layout:
            tabulars = _chosen_by_width(tabulars, _tabulars(table, column_layout, rows))
        lines += [r"\smallskip", *tabulars]
        if table.notes and page == len(pages):
            lines += _notes(table.notes)
        lines.append(rf"\end{{{environment}}}")
    return "\n".join([*lines, ""])


def _chosen_by_width(wide: list[str], narrow: list[str]) -> list[str]:
    """Returns lines that have LaTeX take `wide` if it has a page's width, and else `narrow`."""
    if narrow == wide:
        return wide
    return [rf"\ifdim\linewidth>{PAGE - 1:g}pt", *wide, r"\else", *narrow, r"\fi"]


def _notes(notes: Sequence[str]) -> list[str]:
    """Returns the lines that set the notes as one paragraph below the table."""
    text = "\n".join(map(latex_prose, notes))
    style = rf"{_font(_NOTES_SIZE)}\raggedright"
    return [r"\par\smallskip", rf"\parbox{{\linewidth}}{{{style} {text}}}"]


def _font(size: int) -> str:
    return rf"\fontsize{{{size}}}{{{size + LEADING}}}\selectfont"


def _paragraph_height(text: str, size: int, width: float) -> float:
    """Estimates the height of `text` in a paragraph of that `width`."""
    lines = 1 + _WRAPPING_ALLOWANCE * text_width(text, size) / width
    return lines * (size + LEADING)


def _pages(table: Table, layout: Layout, width: float) -> list[range]:
    """Returns the rows of each float, such that none is likely to be too tall for a page."""
    rule_height = _RULE_HEIGHT * len(layout.blocks)
    caption_height = _CAPTION_ALLOWANCE * _paragraph_height(table.caption, _CAPTION_SIZE, width)
    without_rows = layout.height(None) + _RULES_AROUND_A_BLOCK * rule_height + caption_height
    section_starts = _section_starts(table)
    count = _row_count(table)
    first_rows = [0]
    used = without_rows
    for row in range(count):
        height = layout.height(row)
        if row in section_starts:
            height += rule_height
        if row == count - 1:
            height += _paragraph_height(" ".join(table.notes), _NOTES_SIZE, width)
        if used + height > _TALLEST_FLOAT and row > first_rows[-1]:
            first = _break_before(layout, section_starts, first_rows[-1], row)
            first_rows.append(first)
            used = without_rows + sum(map(layout.height, range(first, row)))
        used += height
    return [range(first, stop) for first, stop in pairwise([*first_rows, count])]


def _break_before(layout: Layout, section_starts: set[int], first: int, overflowing: int) -> int:
    """Returns the row that begins the next float, if one from row `first` on is full.

    That is the start of the `overflowing` row's section, if this leaves the float more than half of
    its rows. Otherwise it is that row, or a subheading just above it.
    """
    section_start = max(start for start in section_starts if start <= overflowing)
    if 2 * section_start > first + overflowing:
        return section_start
    above = overflowing - 1
    is_subheading = len(layout.blocks[0].rows[above]) == 1
    if is_subheading and above > first:
        return above
    return overflowing


def _row_count(table: Table) -> int:
    return sum(map(len, table.sections))


def _section_starts(table: Table) -> set[int]:
    """Returns the number of each section's first row, and the number after the last row."""
    return set(accumulate(map(len, table.sections), initial=0))


def _tabulars(table: Table, layout: Layout, rows: range) -> list[str]:
    """Returns the lines of a tabular for each block, in one group that sets their type."""
    if not rows:
        return []
    lines = [rf"{{{_font(layout.size)}\setlength{{\tabcolsep}}{{{layout.padding}pt}}%"]
    for number, block in enumerate(layout.blocks):
        if number > 0:
            lines.append(r"\par\medskip\noindent")
        lines += _tabular(block, rows, _section_starts(table))
    lines[-1] += "}"
    return lines


def _tabular(block: Block, rows: range, section_starts: set[int]) -> Iterator[str]:
    """Yields the lines of one block's tabular, with a rule above each section."""
    columns = len(block.header)
    yield rf"\begin{{tabular}}{{@{{}}l{'c' * (columns - 1)}@{{}}}}"
    yield r"\toprule"
    yield _row(block.header, columns, vertical="b")
    for row in rows:
        if row in section_starts or row == rows.start:
            yield r"\midrule"
        yield _row(block.rows[row], columns, vertical="t")
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _row(cells: Sequence[Lines], columns: int, vertical: str) -> str:
    """Returns one row of a tabular. Its cells are level at the top ("t") or the bottom ("b")."""
    label, *others = cells
    written = [_stacked(label, vertical, "l")]
    written += [_stacked(cell, vertical, "c") for cell in others]
    if len(cells) < columns:
        if others:
            written[1] = rf"\multicolumn{{{columns - 1}}}{{c@{{}}}}{{{written[1]}}}"
        else:  # A subheading.
            written = [rf"\multicolumn{{{columns}}}{{@{{}}l@{{}}}}{{\itshape {written[0]}}}"]
    # A leading [ or * would be read as an option of the line break before it.
    return re.sub(r"^(?=[\[*(])", "{}", " & ".join(written)) + r" \\"


def _stacked(lines: Lines, vertical: str, horizontal: str) -> str:
    """Returns one cell. If it has several lines, it is a small tabular that is aligned as given."""
    if len(lines) == 1:
        return latex_text(lines[0])
    body = r" \\ ".join(f"{{{latex_text(line)}}}" for line in lines)
    return rf"\begin{{tabular}}[{vertical}]{{@{{}}{horizontal}@{{}}}}{body}\end{{tabular}}"
