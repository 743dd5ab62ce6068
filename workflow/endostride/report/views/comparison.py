"""Draws any study as one figure: each score with its interval, and the paired differences.

An `Address` names a line (an encoder with the stride of its scored clips), a column (a task with a
probe and a metric), or the score where they meet. A band is as many columns as fit side by side.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.metrics.intervals import Interval
from endostride.report.captions import own_clips
from endostride.report.naming import difference_name
from endostride.report.results import Results
from endostride.report.score_rows import shown_differences
from endostride.report.style import (
    COLOURS,
    LINE,
    MARKERS,
    abreast,
    empty_figure,
    full_width,
    height_of,
    panels,
    say_why_empty,
    wrapped,
)
from endostride.study.address import Address, Comparison

# All lengths are in inches.
_NARROWEST = 0.78
"""The least width of a panel."""
_WIDEST_NAMES = 1.9
_TICK_GAP = 0.15
_TEXT_OF_SCORES = 0.55
"""The height that the title and the ticks of a panel of scores take."""
_TEXT_OF_DIFFERENCES = 0.45


def figure(results: Results) -> Figure:
    """Draws two panels for each column of the main table, in as many bands as the width needs."""
    columns = results.shown_columns
    if not columns:
        return empty_figure("No probe suits any of the tasks.")
    # The names get all that two panels leave, since a name on two lines makes every band taller.
    room = min(_WIDEST_NAMES, full_width() - 2 * (_NARROWEST + 0.01) - _TICK_GAP)
    lines = {line: wrapped(results.name(line), room) for line in results.lines}
    pairs = {
        pair: wrapped(difference_name(results, *pair), room) for pair in shown_differences(results)
    }
    count = abreast(len(columns), _NARROWEST, room + _TICK_GAP)
    bands = [columns[first : first + count] for first in range(0, len(columns), count)]
    heights = [_height(list(lines.values()))]
    text_height = _TEXT_OF_SCORES
    if pairs:
        heights.append(_height(list(pairs.values())))
        text_height += _TEXT_OF_DIFFERENCES
    drawn, grid = panels(
        len(heights) * len(bands),
        len(bands[0]),
        (sum(heights) + text_height + LINE) * len(bands),
        height_ratios=heights * len(bands),
        sharey="row",
    )

    width = (full_width() - room) / count
    for band, rows in zip(bands, grid.reshape(len(bands), len(heights), -1), strict=True):
        for axes in rows[:, len(band) :].flat:
            axes.set_axis_off()
        for place, column in enumerate(band):
            metric = results.metric_title(column)
            above = rows[0, place]
            title = [results.shown(column.task), results.study.probes[column.protocol], metric]
            above.set_title(wrapped("\n".join(title), width))
            _draw_scores(above, results, lines, column)
            if pairs:
                below = rows[1, place]
                _draw_differences(below, results, pairs, column)
                below.set_xlabel(wrapped(f"Δ {metric}", width))
    return drawn


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return (
        "Each score, and under it the paired differences. Bars are 95% intervals, where there "
        "are any. Dotted lines mark a constant answer, or no difference." + own_clips(results)
    )


def _height(names: Sequence[str]) -> float:
    """Returns the height of a panel with a dot for each name, in inches."""
    return len(names) * (height_of(names) + 0.04) + 0.05


def _draw_scores(axes: Axes, results: Results, lines: dict[Address, str], column: Address) -> None:
    """Draws each line's score in one column, and dots what a constant answer would score."""
    scores = [results.address(line, column) for line in lines]
    intervals = [results.interval(score)._replace(mean=results.mean(score)) for score in scores]
    encoders = list(dict.fromkeys(line.encoder for line in lines))
    styles = [encoders.index(line.encoder) for line in lines]
    if _draw_dots(axes, list(lines.values()), intervals, styles):
        places = np.arange(len(scores))
        trivial = [results.trivial(score) for score in scores]
        axes.vlines(trivial, places - 0.5, places + 0.5, color="0.45", ls=":", lw=0.9)


def _draw_differences(
    axes: Axes, results: Results, pairs: dict[Comparison, str], column: Address
) -> None:
    """Draws each pair's difference in one column, and a dotted line at zero."""
    intervals = []
    for line, other in pairs:
        score = results.address(line, column)
        intervals.append(results.difference(score, results.against(score, other)))
    if _draw_dots(axes, list(pairs.values()), intervals, [None] * len(pairs)):
        axes.axvline(0, color="0.45", ls=":", lw=0.9)


def _draw_dots(
    axes: Axes, names: Sequence[str], intervals: Sequence[Interval], styles: Sequence[int | None]
) -> bool:
    """Draws a dot and a bar for each name, black without a style. Tells if any has a value."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=2)
    if np.isnan([interval.mean for interval in intervals]).all():
        say_why_empty(axes, "undefined")
        axes.set_axis_on()
        axes.set_xticks([])
        return False
    for place, (interval, style) in enumerate(zip(intervals, styles, strict=True)):
        colour = "black" if style is None else COLOURS[style % len(COLOURS)]
        marker = MARKERS[(style or 0) % len(MARKERS)]
        axes.plot([interval.low, interval.high], [place, place], color=colour, lw=1)
        axes.plot(interval.mean, place, color=colour, marker=marker, ms=4)
    axes.margins(x=0.1)
    return True
