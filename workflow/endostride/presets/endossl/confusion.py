"""Draws which classes are taken for which, for each of EndoSSL's tasks.

It shows one row of Table 1, that is, one encoder: the first MSN row that was run, or else any.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.presets.endossl.rows import shown_predictions
from endostride.report.captions import first_seed
from endostride.report.results import Results
from endostride.report.style import empty_figure, full_width, panels, wrapped

_DARK = 60
"""The per cent from which on a cell is so dark that its text must be white."""


def figure(results: Results) -> Figure:
    """Draws a confusion matrix for each task, of one row by the last of its probes."""
    shown = {}
    for task in results.indices:
        if found := shown_predictions(results, task):
            shown[task] = found
    if not shown:
        return empty_figure("No row of Table 1 was run.")
    heights = [0.22 * len(results.indices[task].classes) for task in shown]
    drawn, grid = panels(len(shown), 1, sum(heights) + 0.65 * len(shown), height_ratios=heights)
    for axes, (task, (row, by_probe)) in zip(grid[:, 0], shown.items(), strict=True):
        probe = list(by_probe)[-1]
        _draw_matrix(axes, by_probe[probe], results.indices[task].classes)
        title = (
            f"{results.shown(task)}: {results.shown(row.encoder)}, {results.study.probes[probe]}"
        )
        axes.set(title=wrapped(title, 0.5 * full_width()), xlabel="Predicted (% of the row)")
    grid[0, 0].set_ylabel("True (frames)")
    return drawn


def _draw_matrix(axes: Axes, predictions: pd.DataFrame, classes: Sequence[str]) -> None:
    """Draws the per cent of each true class that is predicted as each class."""
    counts = pd.crosstab(predictions["target"], predictions["predicted"])
    counts = counts.reindex(index=list(classes), columns=list(classes), fill_value=0)
    totals = counts.sum(axis=1)
    shares = 100 * counts.div(totals, axis=0).to_numpy()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        text = "–" if np.isnan(share) else f"{share:.0f}"
        colour = "white" if share > _DARK else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    places = range(len(classes))
    axes.set_xticks(places, [str(place + 1) for place in places])
    numbered = enumerate(totals.items(), 1)
    names = [f"{number}. {name} ({total:,})" for number, (name, total) in numbered]
    axes.set_yticks(places, [wrapped(name, 0.45 * full_width(), 2) for name in names])
    axes.spines[:].set_visible(False)


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return f"What each class is taken for, in all test videos{first_seed(results)}"
