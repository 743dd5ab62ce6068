"""Scores against the stride, and the loss against the step."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.formats.results import read_history
from endostride.presets.stride.tables import BRIGHTNESS, F1, PAPER_SCORES, matrix_column, no_matrix
from endostride.report.focus import short_name, why_undefined
from endostride.report.results import Column, Results, View
from endostride.report.style import (
    MARKERS,
    empty_figure,
    full_width,
    height_of,
    legend_below,
    line_style,
    panels,
    say_why_empty,
    wrapped,
)
from endostride.report.table import number
from endostride.report.views.scores import heading
from endostride.report.wording import capital
from endostride.study.record import Row, matrix_protocol

_MOST_SCORES = 5


def matrix(results: Results) -> Figure:
    if not (column := matrix_column(results)):
        return empty_figure(no_matrix(results))
    rows = results.study.rows
    keys = [[results.key(View(row, at), *column) for at in results.strides] for row in rows]
    means = np.array([[results.mean(key) for key in row] for row in keys])
    if np.isnan(means).all():
        return empty_figure(why_undefined(results, keys[0][0]))
    names = [wrapped(results.name(View(row)), 0.42 * full_width()) for row in rows]
    figure, grid = panels(1, 1, 0.7 + (height_of(names) + 0.16) * len(rows))
    axes = grid[0, 0]
    # A fixed scale, so that a difference of 0.01 does not look like a large one.
    lowest = min(0.5 if column.metric == "auroc" else 0.0, np.nanmin(means))
    highest = max(1.0, np.nanmax(means))
    image = axes.imshow(means, cmap="Blues", vmin=lowest, vmax=highest, aspect="auto")
    for (row, place), mean in np.ndenumerate(means):
        colour = "white" if image.norm(mean) > 0.6 else "black"
        axes.text(place, row, number(mean), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(results.strides)), results.strides)
    axes.set_yticks(range(len(rows)), names)
    axes.set_xlabel("Evaluation stride")
    axes.spines[:].set_visible(False)
    title = f"{results.shown(column.task)} {results.title(column.task, column.metric)}"
    axes.set_title(wrapped(capital(title), 0.5 * full_width()))
    return figure


def stride_curves(results: Results) -> Figure:
    """Table 1's protocol, beside each column of the matrix, where only the encoder varies."""
    columns = {heading(results, c).replace("\n", " "): c for c in results.columns[:_MOST_SCORES]}
    if results.study.follows_the_paper:
        columns = {
            "Polyp F1": F1,
            "Polyp AUROC": F1._replace(metric="auroc"),
            "Polyp AP": F1._replace(metric="average_precision"),
            "Mahalanobis AUROC": PAPER_SCORES["Mahalanobis AUROC"],
            "Brightness accuracy": BRIGHTNESS,
        }
    if not columns:
        return empty_figure("No probe suits any of the tasks.")
    trained = bool(results.subjects[0].row.stride)
    ats = [""]
    if trained and matrix_column(results):
        asked = results.config.statistics.primary.eval_stride
        ats += [str(asked)] if asked else dict.fromkeys(map(str, results.config.compared_strides))
    figure, grid = panels(
        len(columns), len(ats), 0.7 + 0.95 * len(columns), sharex=True, sharey="row"
    )
    legend: dict[str, Any] = {}
    for row, (title, column) in zip(grid, columns.items(), strict=True):
        for axes, at in zip(row, ats, strict=True):
            own = column._replace(protocol=matrix_protocol(column.protocol)) if at else column
            legend |= _curves(axes, results, own, at)
        row[0].set_ylabel(wrapped(title, 0.85))
    for axes, at in zip(grid[0], ats, strict=True):
        axes.set_title(f"Shared clips\nof stride {at}" if at else "Clips of\nits own stride")
    grid[-1, len(ats) // 2].set_xlabel("Pre-training stride" if trained else "Stride")
    legend_below(figure, legend)
    return figure


def _curves(axes: Axes, results: Results, column: Column, at: str) -> dict[str, Any]:
    """A line for each encoder and arm. Returns the entries of the legend."""
    lines: dict[Row, list] = {}
    for row in results.study.rows:
        line = row._replace(stride="any") if row.own_stride else row
        views = (
            View(row._replace(stride=s) if row.own_stride else row, at or s)
            for s in results.strides
        )
        lines[line] = [results.key(view, *column) for view in views]
    if all(np.isnan(results.mean(key)) for keys in lines.values() for key in keys):
        say_why_empty(axes, "undefined" if results.has(lines[line][0]) else "not run")
        return {}
    places, legend = np.arange(len(results.strides)), dict[str, Any]()
    for n, (row, keys) in enumerate(lines.items()):
        style = line_style(n)
        means, name = (
            [results.mean(key) for key in keys],
            results.name(View(row), with_stride=False),
        )
        size: dict[str, Any] = {"ms": 3.5, "zorder": 3} if row.stride else {"ms": 2.5, "lw": 0.9}
        (legend[name],) = axes.plot(
            places, means, marker=MARKERS[n % len(MARKERS)], **size, **style
        )
        low, high = np.array([results.interval(key)[2:4] for key in keys]).T
        if not n:
            trivial = [results.trivial(key) for key in keys]
        if not n and not np.isnan(low).all():
            axes.vlines(places, low, high, color=style["color"], lw=0.6)
            band = axes.fill_between(places, low, high, color=style["color"], alpha=0.15, lw=0)
            legend["95% interval"] = band
    (legend["constant answer"],) = axes.plot(
        places, trivial, color="0.45", ls=":", marker="_", lw=0.9
    )
    axes.set_xticks(places, results.strides)
    axes.margins(x=0.12)
    return legend


def loss(results: Results) -> Figure:
    trained = {row: folders for row, folders in results.study.encoders().items() if row.stride}
    if not trained:
        return empty_figure("Nothing was pre-trained.")
    figure, grid = panels(1, 1, 2.1)
    axes = grid[0, 0]
    for place, (row, folders) in enumerate(trained.items()):
        name = short_name(results, View(row, row.own_stride))
        histories = [read_history(folder, "loss") for folder in folders]
        if any(history is None for history in histories):
            return empty_figure(f"{capital(name)}: the record of training is lost.")
        losses = pd.concat(histories, axis=1)
        window, style = max(1, len(losses) // 40), line_style(place)
        smooth = (
            losses.rolling(window, min_periods=1, center=True).mean().iloc[:: max(1, window // 10)]
        )
        axes.plot(smooth.mean(axis=1), label=name, **style)
        low, high = smooth.min(axis=1), smooth.max(axis=1)
        axes.fill_between(smooth.index, low, high, color=style["color"], alpha=0.18, lw=0)
    axes.set(xlabel="Step", ylabel=f"Loss (mean of {window} steps)" if window > 1 else "Loss")
    legend_below(figure, {line.get_label(): line for line in axes.lines})
    return figure
