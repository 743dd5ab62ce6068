"""Any study as one figure: each score against what the study varies, and its paired differences."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.metrics.intervals import Interval
from endostride.report.results import Column, Results, View
from endostride.report.style import (
    COLOURS,
    MARKERS,
    abreast,
    empty_figure,
    full_width,
    height_of,
    panels,
    say_why_empty,
    wrapped,
)
from endostride.report.views.scores import difference_name, heading, shown_differences

_NARROWEST = 0.85
"""Of a panel, in inches."""


def comparison(results: Results) -> Figure:
    if not (columns := results.shown_columns):
        return empty_figure("No probe suits any of the tasks.")
    views, pairs = results.views, shown_differences(results)
    room = min(1.9, 0.38 * full_width())
    names = (
        [wrapped(results.name(view), room) for view in views],
        [wrapped(difference_name(results, *pair), room) for pair in pairs],
    )
    count = abreast(len(columns), _NARROWEST, room + 0.15)
    bands = [columns[first : first + count] for first in range(0, len(columns), count)]
    heights = [len(each) * (height_of(each) + 0.04) + 0.05 for each in names if each]
    figure, grid = panels(
        len(heights) * len(bands),
        len(bands[0]),
        (sum(heights) + 0.45 * len(heights) + 0.3) * len(bands),
        height_ratios=heights * len(bands),
        sharey="row",
    )
    for band, rows in zip(bands, grid.reshape(len(bands), len(heights), -1), strict=True):
        for axes in rows[:, len(band) :].flat:
            axes.set_axis_off()
        for column, (above, *below) in zip(band, rows.T, strict=False):
            width = (full_width() - room) / count - 0.15
            above.set_title(wrapped(heading(results, column).rpartition("\n")[0], width))
            title = results.title(column.task, column.metric)
            _scores(above, results, dict(zip(views, names[0], strict=True)), column)
            above.set_xlabel(wrapped(title, width))
            for axes in below:
                _differences(axes, results, dict(zip(pairs, names[1], strict=True)), column)
                axes.set_xlabel(wrapped(f"Δ {title}", width))
    return figure


def _scores(axes: Axes, results: Results, views: dict[View, str], column: Column) -> None:
    keys = [results.key(view, *column) for view in views]
    found = [results.interval(key)._replace(mean=results.mean(key)) for key in keys]
    encoders = list(dict.fromkeys(view.row.encoder for view in views))
    styles = [encoders.index(view.row.encoder) for view in views]
    if _dots(axes, list(views.values()), found, styles):
        places = np.arange(len(keys))
        trivial = [results.trivial(key) for key in keys]
        axes.vlines(trivial, places - 0.5, places + 0.5, color="0.45", ls=":", lw=0.9)


def _differences(
    axes: Axes, results: Results, pairs: dict[tuple[View, View], str], column: Column
) -> None:
    keys = [(results.key(view, *column), other.row) for view, other in pairs]
    found = [results.difference(key, results.against(key, row)) for key, row in keys]
    if _dots(axes, list(pairs.values()), found, [None] * len(pairs)):
        axes.axvline(0, color="0.45", ls=":", lw=0.9)


def _dots(
    axes: Axes, names: Sequence[str], intervals: Sequence[Interval], styles: Sequence[int | None]
) -> bool:
    """Says whether there was anything to draw."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=2)
    if np.isnan([each.mean for each in intervals]).all():
        say_why_empty(axes, "undefined")
        axes.set_axis_on()
        axes.set_xticks([])
        return False
    for place, (each, style) in enumerate(zip(intervals, styles, strict=True)):
        colour = "black" if style is None else COLOURS[style % len(COLOURS)]
        axes.plot([each.low, each.high], [place, place], color=colour, lw=1)
        axes.plot(each.mean, place, color=colour, marker=MARKERS[(style or 0) % len(MARKERS)], ms=4)
    axes.margins(x=0.1)
    return True
