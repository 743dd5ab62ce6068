"""Makes the table of all encoders with their intervals, grouped by the stride of the clips.

An `Address` names a line (an encoder with the stride of its scored clips), a column (a task with a
probe and a metric), or the score where they meet. A blind row answers from the time or the site
alone.
"""

from collections.abc import Callable, Mapping

from endostride.report.naming import heading
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.score_rows import about_blind_rows, blind_rows
from endostride.report.table import Table
from endostride.study.address import Address


def table(results: Results) -> Table:
    """Returns the main table's columns for every encoder."""

    def title(numbers: Numbers, line: Address) -> str:
        by_stride = line.eval_stride and len(results.strides) > 1
        return f"Evaluated at stride {line.eval_stride}" if by_stride else ""

    columns = {heading(results, column): column for column in results.shown_columns}
    return encoders_by_stride(results, columns, {}, title)


def encoders_by_stride(
    results: Results,
    with_intervals: Mapping[str, Address],
    without_intervals: Mapping[str, Address],
    title: Callable[[Numbers, Address], str],
) -> Table:
    """Returns the table of all lines, with these two sets of columns by their headings.

    `title` gives the heading of a stride's group from its first line, or "" for none.
    """
    columns = {**with_intervals, **without_intervals}
    found = Table("baselines", "", ["Encoder", *columns])
    numbers = Numbers(results, found)
    groups: dict[str, list[Address]] = {}
    if columns:
        for line in results.lines:
            groups.setdefault(line.eval_stride, []).append(line)
    for lines in groups.values():
        heading_of_group = title(numbers, lines[0])
        rows = [[heading_of_group]] if heading_of_group else []
        for line in lines:
            cells = [results.name(line, with_stride=False)]
            for column in with_intervals.values():
                cells.append(numbers.with_interval(results.address(line, column)))
            for column in without_intervals.values():
                cells.append(numbers.fixed(results.address(line, column)))
            rows.append(cells)
        found.sections.append(rows)
    found.sections.append(blind_rows(results, list(columns.values())))
    found.note(about_blind_rows(results, list(columns.values())))
    numbers.finish(
        "Encoders and baselines under the protocol of the main table", ", with 95% intervals"
    )
    found.notes += results.caveats
    return found
