"""A table's files: a float for the paper, a bare tabular, and Markdown."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from endostride.config.report import COLUMN, PAGE, ReportSettings
from endostride.formats.atomic import write_text
from endostride.jobs import paths
from endostride.report.latex import latex_prose, latex_text, text_width
from endostride.report.layout import Block, Layout, Lines, lay_out
from endostride.report.table import Table, to_markdown

_USUAL = ReportSettings()
_TALLEST = 520
"""Of a float, in points. An article's text is 550 high."""
_SPANS_TWO_COLUMNS = 400
_NOTES = 7


def save_table(table: Table, path: Path, settings: ReportSettings) -> None:
    """As LaTeX at `path`, and in its other forms beside it."""
    write_text(path, to_latex(table, settings))
    write_text(paths.bare(path), to_bare_latex(table, settings))
    write_text(path.with_suffix(".md"), to_markdown(table))


def to_bare_latex(table: Table, settings: ReportSettings) -> str:
    """The caption and the notes are comments, for the author to use."""
    layout, rows = lay_out(table, settings.points), range(sum(map(len, table.sections)))
    told = [f"% {latex_text(text)}" for text in (table.caption, *table.notes)]
    return "\n".join([*told, *_tabulars(table, layout, rows), ""])


def to_latex(table: Table, settings: ReportSettings = _USUAL) -> str:
    """Needs only the package booktabs. A table that is too tall goes on in further floats.

    At the usual width it also holds a layout for a column, which LaTeX takes if there is less room.
    """
    widths = [settings.points, *([COLUMN] if settings.points == PAGE else [])]
    layouts = [lay_out(table, width) for width in widths]
    kind = "table*" if settings.points > _SPANS_TWO_COLUMNS else "table"
    lines, pages = [], _pages(table, layouts[-1], widths[-1])
    for rows in pages:
        lines += [rf"\begin{{{kind}}}[tbp]", r"\centering"]
        if rows is pages[0]:
            lines += [rf"\caption{{{latex_prose(table.caption)}}}", rf"\label{{tab:{table.name}}}"]
        else:
            lines.append(rf"\tablename~\ref{{tab:{table.name}}}, continued.\par")
        wide, *narrow = (_tabulars(table, layout, rows) for layout in layouts)
        if narrow not in ([], [wide]):
            wide = [rf"\ifdim\linewidth>{PAGE - 1:g}pt", *wide, r"\else", *narrow[0], r"\fi"]
        lines += [r"\smallskip", *wide]
        if table.notes and rows is pages[-1]:
            notes = "\n".join(map(latex_prose, table.notes))
            style = rf"{_font(_NOTES)}\raggedright"
            lines += [r"\par\smallskip", rf"\parbox{{\linewidth}}{{{style} {notes}}}"]
        lines.append(rf"\end{{{kind}}}")
    return "\n".join([*lines, ""])


def _font(size: int) -> str:
    return rf"\fontsize{{{size}}}{{{size + 2}}}\selectfont"


def _pages(table: Table, layout: Layout, width: float) -> list[range]:
    def prose(text: str, size: int) -> float:
        return (1 + 1.15 * text_width(text, size) / width) * (size + 2)

    rules = 5 * len(layout.blocks)
    around = layout.height(None) + 4 * rules + 1.3 * prose(table.caption, 9)
    firsts, used, ruled = [0], around, _section_starts(table)
    count = sum(map(len, table.sections))
    for row in range(count):
        height = layout.height(row) + rules * (row in ruled)
        height += prose(" ".join(table.notes), _NOTES) if row == count - 1 else 0
        if used + height > _TALLEST and row > firsts[-1]:
            # Best at a rule, and never under a subheading.
            start = max(each for each in ruled if each <= row)
            heading = len(layout.blocks[0].rows[row - 1]) == 1 and row - 1 > firsts[-1]
            firsts.append(start if 2 * start > firsts[-1] + row else row - heading)
            used = around + sum(map(layout.height, range(firsts[-1], row)))
        used += height
    return [range(*ends) for ends in zip(firsts, [*firsts[1:], count], strict=True)]


def _section_starts(table: Table) -> set[int]:
    return set(accumulate(map(len, table.sections), initial=0))


def _tabulars(table: Table, layout: Layout, rows: range) -> list[str]:
    if not rows:
        return []
    lines = [rf"{{{_font(layout.size)}\setlength{{\tabcolsep}}{{{layout.padding}pt}}%"]
    for block in layout.blocks:
        lines += [r"\par\medskip\noindent"] if lines[1:] else []
        lines += _tabular(block, rows, _section_starts(table))
    return [*lines[:-1], lines[-1] + "}"]


def _tabular(block: Block, rows: range, ruled: set[int]) -> Iterator[str]:
    columns = len(block.header)
    yield from (rf"\begin{{tabular}}{{@{{}}l{'c' * (columns - 1)}@{{}}}}", r"\toprule")
    yield _row(block.header, columns, "b")
    for row in rows:
        if row in ruled or row == rows.start:
            yield r"\midrule"
        yield _row(block.rows[row], columns, "t")
    yield from (r"\bottomrule", r"\end{tabular}")


def _row(cells: Sequence[Lines], columns: int, level: str) -> str:
    written = [_stacked(lines, level, "c" if n else "l") for n, lines in enumerate(cells)]
    if len(cells) == 1 < columns:
        written = [rf"\multicolumn{{{columns}}}{{@{{}}l@{{}}}}{{\itshape {written[0]}}}"]
    elif len(cells) < columns:
        written[1] = rf"\multicolumn{{{columns - 1}}}{{c@{{}}}}{{{written[1]}}}"
    # A leading [ or * would be read as an option of the line break before it.
    return re.sub(r"^(?=[\[*(])", "{}", " & ".join(written)) + r" \\"


def _stacked(lines: Lines, level: str, side: str) -> str:
    if len(lines) == 1:
        return latex_text(lines[0])
    body = r" \\ ".join(f"{{{latex_text(line)}}}" for line in lines)
    return rf"\begin{{tabular}}[{level}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}"
