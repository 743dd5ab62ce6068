"""Makes the table and the forest plot of the subgroups from subgroups.csv.

A place is the study's own test, or one external data set. The sides are the two scores behind the
primary difference, or without one, the study's first score. An `Address` names a score.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from endostride.metrics.intervals import Interval
from endostride.report import style
from endostride.report.results import Results
from endostride.report.subgroup_rows import (
    AT_THE_THRESHOLD,
    NOT_ASKED,
    GroupRow,
    about_the_difference,
    group_rows,
    is_too_small,
    note_on_hidden_names,
    place_name,
    places,
    read_subgroups,
    side_names,
    sides_of,
)
from endostride.report.subgroup_scores import PRIMARY_DIFFERENCE
from endostride.report.table import UNDEFINED, Table, bounds, number
from endostride.report.wording import capital
from endostride.study.address import Address

_NO_SCORE = Interval(math.nan, math.nan)
_MOST_ROWS_DRAWN = 45
# These lengths are in inches.
_ROW_HEIGHT = 0.15
_WIDEST_NAMES = 2.2
_INCHES_PER_CHARACTER = 0.058


def table(results: Results) -> Table:
    """Returns each group's patients and scores, for each task at each place."""
    found = Table("subgroups", f"Scores of the subgroups of {results.data_name()}", ["Group"])
    if not results.study.subgroups:
        found.caption += "."
        found.note(NOT_ASKED)
        return found
    scores = read_subgroups(results)
    main = sides_of(results, results.headline.task)
    names = side_names(results, main)
    metrics = [PRIMARY_DIFFERENCE] if results.primary else []
    found.caption += f", with 95% intervals.{about_the_difference(results)}"
    found.header += [f"{capital(results.noun)}s", *names, *["Δ"] * len(metrics)]
    for metric in AT_THE_THRESHOLD:
        if metric != main[0].metric and not math.isnan(results.mean(main[0].by(metric))):
            metrics.append(metric)
            found.header.append(capital(metric))
            found.note(
                f"Sensitivity and specificity are those of {names[0]}. No group has a "
                "threshold of its own."
            )

    for scoped in places(results):
        for name, task in results.study.tasks.items():
            sides = sides_of(scoped, name) if task.labels.columns or name == main[0].task else []
            if sides and (rows := group_rows(scoped, scores, sides)):
                addresses = [*sides, *(sides[0].by(metric) for metric in metrics)]
                lines = [_cells(results, row, addresses, found) for row in rows]
                found.sections.append([[_subheading(scoped, sides[0])], *lines])
    if not found.sections:
        found.note("No group has a score.")
    found.note(
        f"Subgroups get no verdict. Any {results.noun} with data in several groups counts in "
        "each. The file subgroups.csv has every encoder, probe and metric."
    )
    found.note(note_on_hidden_names(results, scores))
    for caveat in results.caveats:
        found.note(caveat)
    return found


def _subheading(results: Results, first: Address) -> str:
    """Returns the place, the task, the probe and the metric of the rows below."""
    score = f"{results.score_title(first)} ({results.probe_title(first.protocol)})"
    if first.task != results.headline.task and first.eval_stride and len(results.strides) > 1:
        score += ", each on its own clips" if first.own_stride else f", stride {first.eval_stride}"
    return f"{place_name(results)}: {score}"


def _cells(
    results: Results, row: GroupRow, addresses: Sequence[Address], found: Table
) -> list[str]:
    """Returns one row of the table, and notes there why any interval is missing."""
    is_small = is_too_small(results, row)
    cells = [row.name, f"{row.patients:,}" + (" (too few)" if is_small else "")]
    if is_small:
        least = results.config.statistics.min_patients
        found.note(f"Too few: an interval needs at least {least} {results.noun}s.")
    for address in addresses:
        interval = row.scores.get(address)
        if interval is None:
            cells.append("–")
            continue
        signed = address.metric == PRIMARY_DIFFERENCE
        text = number(interval.mean, signed=signed)
        if not math.isnan(interval.low):
            text += f" {bounds(interval, signed, digits=2)}"
            if interval.note and not signed:
                found.note(f"Some intervals are {interval.note}.")
        elif text == UNDEFINED:
            found.note(f"Undefined: {interval.note}.")
        elif not is_small:
            found.note(f"No interval: {interval.note}.")
        cells.append(text)
    return cells


def figure(results: Results) -> Figure:
    """Draws the sides' scores in each group, and beside them the primary difference."""
    if not results.study.subgroups:
        return style.empty_figure(NOT_ASKED)
    blocks = list(_drawn_blocks(results))
    if not blocks:
        return style.empty_figure("No group has a score.")
    count = sum(len(rows) + 1 for _, _, rows in blocks)
    drawn, grid = style.panels(
        1, 2 if results.primary else 1, 0.5 + _ROW_HEIGHT * count, sharey=True
    )
    of_scores, *of_differences = grid[0]
    room = min(_WIDEST_NAMES, 0.45 * style.full_width())

    labels: list[str] = []
    headings = []
    for place, sides, rows in blocks:
        headings.append(len(labels))
        labels.append(style.wrapped(place, room, most_lines=1))
        first_place = len(labels)
        for row in rows:
            patients = f" ({row.patients:,}{', too few' if is_too_small(results, row) else ''})"
            labels.append(_shortened(row.name, room, patients))
        for side_number, side in enumerate(sides):
            shift = 0.36 * (side_number - (len(sides) - 1) / 2)
            _draw_rows(of_scores, rows, side, first_place + shift, side_number)
        for axes in of_differences:
            _draw_rows(axes, rows, sides[0].by(PRIMARY_DIFFERENCE), first_place, None)

    of_scores.set_yticks(range(len(labels)), labels)
    of_scores.set_ylim(len(labels) - 0.5, -0.5)
    for heading in headings:
        of_scores.get_yticklabels()[heading].set_fontstyle("italic")
    width = (style.full_width() - room) / len(grid[0])
    of_scores.set_xlabel(style.wrapped(results.score_title(results.headline), width))
    for axes in of_differences:
        axes.axvline(0, color="0.45", ls=":", lw=0.9)
        axes.set_xlabel(style.wrapped(f"Δ {results.metric_title(results.headline)}", width))
    for axes in grid[0]:
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=3)
    names = side_names(results, blocks[0][1])
    marks = [Line2D([], [], **_look(side_number)) for side_number in range(len(names))]
    style.legend_below(drawn, dict(zip(names, marks, strict=True)))
    return drawn


def _drawn_blocks(results: Results) -> Iterator[tuple[str, list[Address], list[GroupRow]]]:
    """Yields each place's name, sides and rows on the first task, for as many as fit on a page."""
    scores = read_subgroups(results)
    room = _MOST_ROWS_DRAWN
    for scoped in places(results):
        sides = sides_of(scoped, results.headline.task)
        if room > 2 and (rows := group_rows(scoped, scores, sides)[: room - 1]):
            yield place_name(scoped), sides, rows
            room -= len(rows) + 1


def _shortened(name: str, width: float, ending: str) -> str:
    """Returns `name` and its `ending` on one line of that width, with the name cut if need be."""
    length = max(8, int(width / _INCHES_PER_CHARACTER) - len(ending))
    return (name if len(name) <= length else f"{name[: length - 1]}…") + ending


def _look(side: int | None) -> dict[str, Any]:
    """Returns the keywords for the dots and bars of a side, or with None of the difference."""
    colour = "black" if side is None else style.COLOURS[side]
    return {"color": colour, "marker": style.MARKERS[side or 0], "ms": 3.5, "lw": 1}


def _draw_rows(
    axes: Axes, rows: Sequence[GroupRow], address: Address, first_place: float, side: int | None
) -> None:
    """Draws one number of each row as a dot with a bar. Without an interval, the dot is hollow."""
    look = _look(side)
    for offset, row in enumerate(rows):
        interval = row.scores.get(address, _NO_SCORE)
        place = first_place + offset
        fill = "white" if math.isnan(interval.low) else look["color"]
        (bar,) = axes.plot([interval.low, interval.high], [place, place], **look)
        bar.set_marker("")
        axes.plot(interval.mean, place, **look, markerfacecolor=fill, markeredgewidth=0.7)


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    text = (
        f"The {results.score_title(results.headline)} in each subgroup, with its number of "
        f"{results.noun}s.{about_the_difference(results)} Bars are 95% intervals, and a hollow "
        "dot has none. Subgroups get no verdict."
    )
    groups = sum(len(grouping.groups) for grouping in results.study.subgroups)
    if (groups + 2) * len(places(results)) > _MOST_ROWS_DRAWN:
        text += f" At most {_MOST_ROWS_DRAWN} lines are drawn, and the table has them all."
    return text
