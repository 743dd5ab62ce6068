"""Each score against the depth of the block that it is read from."""

import numpy as np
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


def layers(results: Results) -> Figure:
    curves = {
        column: found
        for column in results.columns
        if (
            found := {
                v: keys for v in results.views if (keys := results.layers(results.key(v, *column)))
            }
        )
    }
    if not curves:
        return empty_figure("Not run: it needs evaluate.layers: all, and a probe such as linear.")
    (figure, grid), legend = flowing(len(curves), 1.35, 1.7), {}
    for axes, (column, by_view) in zip(grid, curves.items(), strict=True):
        for view, keys in by_view.items():
            number, blocks = results.views.index(view), np.arange(1, len(keys) + 1)
            means, style = [results.mean(key) for key in keys], line_style(number)
            marker = MARKERS[number % len(MARKERS)]
            (legend[results.name(view)],) = axes.plot(blocks, means, marker=marker, ms=3, **style)
            low, high = np.array([results.interval(key)[2:4] for key in keys]).T
            axes.fill_between(blocks, low, high, color=style["color"], alpha=0.1, lw=0)
            chosen = [results.mean(key._replace(metric="chosen_on_val")) for key in keys]
            if not np.isnan(chosen).all():
                best = int(np.nanargmax(chosen))
                (ring,) = axes.plot(best + 1, means[best], "o", ms=8, mfc="none", mec="0.2")
                legend["most often best on validation"] = ring
        trivial = results.trivial(keys[0])
        legend["constant answer"] = axes.axhline(trivial, color="0.45", ls=":", lw=0.9)
        title = f"{results.shown(column.task)}, {results.study.probes[column.protocol]}"
        axes.set(title=wrapped(title, 1.2), xlabel="Block")
        axes.set_ylabel(results.title(column.task, column.metric))
        axes.locator_params(axis="x", integer=True)
    legend_below(figure, legend)
    return figure
