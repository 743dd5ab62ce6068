"""Draws each score against the stride, which is the distance between a clip's frames.

An `Address` names a row (an encoder), a column (a task with a probe and a metric), or a score. Its
`stride` is that of pre-training, and `eval_stride` that of the scored clips. The matrix scores
every encoder at every stride. An arm is one combination of the values under `sweep`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.report.naming import heading
from endostride.report.results import Results
from endostride.report.style import (
    MARKERS,
    empty_figure,
    legend_below,
    line_style,
    panels,
    say_why_empty,
    wrapped,
)
from endostride.report.views.matrix import matrix_column
from endostride.study.address import Address, matrix_protocol

_MOST_SCORES = 5


def figure(results: Results) -> Figure:
    """Draws the main table's first columns."""
    columns = results.columns[:_MOST_SCORES]
    titles = (heading(results, column).replace("\n", " ") for column in columns)
    return draw(results, dict(zip(titles, columns, strict=True)))


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return "Each score against the stride."


def draw(results: Results, columns: Mapping[str, Address]) -> Figure:
    """Draws a row of panels for each of `columns`, by its title.

    The first panel has each encoder on its own clips. Each other is a column of the matrix, where
    only the encoder varies.
    """
    if not columns:
        return empty_figure("No probe suits any of the tasks.")
    has_own_strides = bool(results.subjects[0].stride)
    eval_strides = [""]
    if has_own_strides and matrix_column(results):
        asked = results.config.statistics.primary.eval_stride
        of_the_matrix = [asked] if asked else results.config.compared_strides
        eval_strides += dict.fromkeys(map(str, of_the_matrix))
    height = 0.7 + 0.95 * len(columns)
    drawn, grid = panels(len(columns), len(eval_strides), height, sharex=True, sharey="row")
    legend: dict[str, Any] = {}
    for row, (title, column) in zip(grid, columns.items(), strict=True):
        in_matrix = column._replace(protocol=matrix_protocol(column.protocol))
        for axes, stride in zip(row, eval_strides, strict=True):
            legend |= _draw_panel(axes, results, in_matrix if stride else column, stride)
        row[0].set_ylabel(wrapped(title, 0.85))
    for axes, stride in zip(grid[0], eval_strides, strict=True):
        axes.set_title(
            f"Shared clips\nof stride {stride}" if stride else "Clips of\nits own stride"
        )
    middle = grid[-1, len(eval_strides) // 2]
    middle.set_xlabel("Pre-training stride" if has_own_strides else "Stride")
    legend_below(drawn, legend)
    return drawn


def _curves(results: Results, column: Address, eval_stride: str) -> dict[Address, list[Address]]:
    """Returns each curve's score at every stride.

    Encoders that differ only in their pre-training stride make one curve.
    """
    curves = {}
    for row in results.rows:
        addresses = []
        for stride in results.strides:
            at_stride = row._replace(stride=stride) if row.own_stride else row
            addresses.append(results.address(at_stride.at(eval_stride or stride), column))
        curves[addresses[0].row] = addresses
    return curves


def _draw_panel(axes: Axes, results: Results, column: Address, eval_stride: str) -> dict[str, Any]:
    """Draws a curve for each encoder and arm. Returns the entries of the legend."""
    curves = _curves(results, column, eval_stride)
    scores = [address for addresses in curves.values() for address in addresses]
    if all(np.isnan(results.mean(address)) for address in scores):
        say_why_empty(axes, "undefined" if any(map(results.has, scores)) else "not run")
        return {}
    places = np.arange(len(results.strides))
    legend: dict[str, Any] = {}
    for count, (row, addresses) in enumerate(curves.items()):
        style: dict[str, Any] = line_style(count) | {"marker": MARKERS[count % len(MARKERS)]}
        style |= {"ms": 3.5, "zorder": 3} if results.is_own(row) else {"ms": 2.5, "lw": 0.9}
        name = results.name(row, with_stride=False)
        (legend[name],) = axes.plot(places, list(map(results.mean, addresses)), **style)
        if count == 0:  # More bands would hide one another.
            legend |= _draw_band(axes, results, addresses, style["color"])
    trivial = [results.trivial(address) for address in next(iter(curves.values()))]
    (legend["constant answer"],) = axes.plot(
        places, trivial, color="0.45", ls=":", marker="_", lw=0.9
    )
    axes.set_xticks(places, results.strides)
    axes.margins(x=0.12)
    return legend


def _draw_band(
    axes: Axes, results: Results, addresses: list[Address], colour: str
) -> dict[str, Any]:
    """Draws one curve's 95% intervals, if it has any. Returns their entry of the legend."""
    intervals = [results.interval(address) for address in addresses]
    low = np.array([interval.low for interval in intervals])
    high = np.array([interval.high for interval in intervals])
    if np.isnan(low).all():
        return {}
    places = np.arange(len(addresses))
    axes.vlines(places, low, high, color=colour, lw=0.6)
    return {"95% interval": axes.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)}
