"""Any study as one figure: each score against what the study varies, and its paired differences."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.metrics.intervals import Interval
from endostride.report.general_table import difference_name, heading, shown_differences
from endostride.report.results import Column, Results, View
from endostride.report.style import COLOURS, MARKERS, empty_figure, panels, say_why_empty

_ABREAST = 4
_INCHES_PER_LINE = 0.17


def comparison(results: Results) -> Figure:
    if not (columns := results.columns):
        return empty_figure("No probe suits any of the tasks.")
    views, pairs = results.views, shown_differences(results)
    bands = [columns[first : first + _ABREAST] for first in range(0, len(columns), _ABREAST)]
    heights = [0.55 + _INCHES_PER_LINE * count for count in (len(views), len(pairs)) if count]
    figure, grid = panels(
        len(heights) * len(bands),
        len(bands[0]),
        (sum(heights) + 0.4) * len(bands) + 0.3,
        height_ratios=heights * len(bands),
        sharey="row",
    )
    for band, rows in zip(bands, grid.reshape(len(bands), len(heights), -1), strict=True):
        for axes in rows[:, len(band) :].flat:
            axes.set_axis_off()
        for column, (above, *below) in zip(band, rows.T, strict=False):
            _scores(above, results, views, column)
            for axes in below:
                _differences(axes, results, pairs, column)
    figure.supxlabel(
        "Bars: 95% intervals, where there are any. Dotted: a constant answer, or no difference.",
        fontsize=7,
    )
    return figure


def _scores(axes: Axes, results: Results, views: Sequence[View], column: Column) -> None:
    keys = [results.key(view, *column) for view in views]
    found = [results.interval(key)._replace(mean=results.mean(key)) for key in keys]
    axes.set_title(heading(results, column).rpartition("\n")[0], fontsize=7)
    axes.set_xlabel(results.title(column.task, column.metric))
    encoders = list(dict.fromkeys(view.row.encoder for view in views))
    styles = [encoders.index(view.row.encoder) for view in views]
    if _dots(axes, [results.name(view) for view in views], found, styles):
        places = np.arange(len(keys))
        trivial = [results.trivial(key) for key in keys]
        axes.vlines(trivial, places - 0.5, places + 0.5, color="0.45", ls=":", lw=0.9)


def _differences(
    axes: Axes, results: Results, pairs: Sequence[tuple[View, View]], column: Column
) -> None:
    keys = [(results.key(view, *column), other.row) for view, other in pairs]
    found = [results.difference(key, results.against(key, row)) for key, row in keys]
    axes.set_xlabel(f"Δ {results.title(column.task, column.metric)}")
    names = [difference_name(results, *pair) for pair in pairs]
    if _dots(axes, names, found, [None] * len(pairs)):
        axes.axvline(0, color="0.45", ls=":", lw=0.9)


def _dots(
    axes: Axes, names: Sequence[str], intervals: Sequence[Interval], styles: Sequence[int | None]
) -> bool:
    """Says whether there was anything to draw."""
    axes.set_yticks(range(len(names)), names, fontsize=7)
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
