"""Draws the loss during pre-training.

A row is one pre-trained encoder. It has a folder for each run, such as each seed in each fold.
"""

import pandas as pd
from matplotlib.figure import Figure

from endostride.formats.results import read_history
from endostride.report.naming import short_name
from endostride.report.results import Results
from endostride.report.style import empty_figure, legend_below, line_style, panels
from endostride.report.wording import capital

_WINDOWS = 40
"""The loss is smoothed over a window that fits this many times into the run."""


def figure(results: Results) -> Figure:
    """Draws each encoder's mean loss over its runs, with their range as a band."""
    trained = results.study.own_encoders()
    if not trained:
        return empty_figure("Nothing was pre-trained.")
    drawn, grid = panels(1, 1, 2.1)
    axes = grid[0, 0]
    windows = set()
    for place, (row, folders) in enumerate(trained.items()):
        name = short_name(results, row.at(row.own_stride))
        histories = [read_history(folder, "loss") for folder in folders]
        if any(history is None for history in histories):
            return empty_figure(f"{capital(name)}: the record of training is lost.")
        losses = pd.concat(histories, axis=1)
        window = max(1, len(losses) // _WINDOWS)
        windows.add(window)
        smooth = losses.rolling(window, min_periods=1, center=True).mean()
        smooth = smooth.iloc[:: max(1, window // 10)]
        style = line_style(place)
        axes.plot(smooth.mean(axis=1), label=name, **style)
        low = smooth.min(axis=1)
        high = smooth.max(axis=1)
        axes.fill_between(smooth.index, low, high, color=style["color"], alpha=0.18, lw=0)
    axes.set(xlabel="Step", ylabel=_label(windows))
    legend_below(drawn, {line.get_label(): line for line in axes.lines})
    return drawn


def _label(windows: set[int]) -> str:
    """Returns the label of the loss's axis. `windows` are the numbers of steps smoothed over."""
    if windows == {1}:
        return "Loss"
    if len(windows) == 1:
        return f"Loss (mean of {max(windows)} steps)"
    return "Loss (smoothed)"


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    runs = results.study.own_encoders().values()
    text = "The loss in pre-training."
    if any(len(folders) > 1 for folders in runs):
        over = "seeds and folds" if results.study.folds else "seeds"
        text += f" Bands show the range over {over}."
    if len(runs) > 1:
        text += " The lines are of different exercises, so the loss does not rank them."
    return text
