"""Draws each score against the depth of the transformer block that it is read from.

An `Address` names a line (an encoder with the stride of its scored clips), a column (a task with a
probe and a metric), or a score. `blocks` are the addresses of one score at each depth.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.report.results import Results
from endostride.report.style import (
    MARKERS,
    empty_figure,
    flowing,
    legend_below,
    line_style,
    wrapped,
)
from endostride.study.address import Address


def figure(results: Results) -> Figure:
    """Draws a panel for each task and probe, and in it a curve for each encoder."""
    curves: dict[Address, dict[Address, list[Address]]] = {}
    for column in results.columns:
        for line in results.lines:
            if blocks := results.layers(results.address(line, column)):
                curves.setdefault(column, {})[line] = blocks
    if not curves:
        return empty_figure("Not run: it needs evaluate.layers: all, and a probe such as linear.")
    drawn, grid = flowing(len(curves), 1.35, 1.7)
    legend: dict[str, Any] = {}
    for axes, (column, by_line) in zip(grid, curves.items(), strict=True):
        for line, blocks in by_line.items():
            legend |= _draw_curve(axes, results, line, blocks)
        trivial = results.trivial(blocks[0])
        legend["constant answer"] = axes.axhline(trivial, color="0.45", ls=":", lw=0.9)
        title = f"{results.shown(column.task)}, {results.study.probes[column.protocol]}"
        axes.set(title=wrapped(title, 1.2), xlabel="Block", ylabel=results.metric_title(column))
        axes.locator_params(axis="x", integer=True)
    legend_below(drawn, legend)
    return drawn


def _draw_curve(
    axes: Axes, results: Results, line: Address, blocks: list[Address]
) -> dict[str, Any]:
    """Draws one encoder's scores, and rings the block that val prefers. Returns the legend."""
    place = results.lines.index(line)
    style = line_style(place)
    depths = np.arange(1, len(blocks) + 1)
    means = [results.mean(block) for block in blocks]
    legend = {}
    marker = MARKERS[place % len(MARKERS)]
    (legend[results.name(line)],) = axes.plot(depths, means, marker=marker, ms=3, **style)
    low = [results.interval(block).low for block in blocks]
    high = [results.interval(block).high for block in blocks]
    axes.fill_between(depths, low, high, color=style["color"], alpha=0.1, lw=0)
    chosen = [results.mean(block.by("chosen_on_val")) for block in blocks]
    if not np.isnan(chosen).all():
        best = int(np.nanargmax(chosen))
        (ring,) = axes.plot(depths[best], means[best], "o", ms=8, mfc="none", mec="0.2")
        legend["most often best on validation"] = ring
    return legend


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return "Each block's features, probed on their own. Bands are 95% intervals."
