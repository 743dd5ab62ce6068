"""Draws how many of MSN's prototypes are in use during pre-training.

MSN assigns each image to learnt prototypes, and has collapsed if all images get the same one. A row
is one encoder of the tables, and its panel is the ablation that it belongs to, if any.
"""

from matplotlib.figure import Figure

from endostride.formats.results import read_history
from endostride.presets.endossl.rows import folders_of, rows_of
from endostride.report.results import Results
from endostride.report.style import empty_figure, legend_below, line_style, panels

_MOST_POINTS = 500


def figure(results: Results) -> Figure:
    """Draws a curve for each MSN row of Table 1, and for the ablation that is about collapse."""
    drawn, grid = panels(1, 1, 2.1)
    axes = grid[0, 0]
    rows = [*rows_of(results), *rows_of(results, "collapse")]
    for row in filter(results.is_own, rows):
        for task, folder in folders_of(results, row).items():
            used = read_history(folder, "prototypes_used")
            if used is None:
                continue
            smooth = used.rolling(max(1, len(used) // 25), min_periods=1, center=True).mean()
            points = smooth.iloc[:: max(1, len(used) // _MOST_POINTS)]
            about = "ablation" if row.panel else results.shown(task).lower()
            label = f"{results.shown(row.encoder)} ({about})"
            axes.plot(points, label=label, **line_style(len(axes.lines)))
    if not axes.lines:
        return empty_figure("No MSN encoder was trained.")
    axes.set(xlabel="Step", ylabel="Prototypes used in a batch", ylim=(0, None))
    legend_below(drawn, {line.get_label(): line for line in axes.lines})
    return drawn


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return "The prototypes that a batch uses in pre-training. A line that falls to 1 is a collapse."
