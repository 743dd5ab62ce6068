"""Plots a new video's scores over time, from the table that `endostride score` writes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from endostride.formats.unusable import Stretch
from endostride.report.style import line_style, panels

RESEARCH_ONLY = "For research only. Not a medical device, and not for the care of patients."
UNUSABLE_COLOURS = {"blank": "#333333", "frozen": "#56b4e9", "blurred": "#cc79a7"}


def timeline(
    scores: pd.DataFrame,
    task: str,
    thresholds: np.ndarray,
    title: str,
    unusable: Sequence[Stretch] = (),
) -> Figure:
    """Draws a yes/no label's score, with its one threshold, above the anomaly score."""
    figure, grid = panels(rows=2, columns=1, height=3.4, sharex=True)
    probe, anomaly = grid[:, 0]
    probe.plot(scores["end_time"], scores[f"{task}_score"], marker=".", ms=2, **line_style(0))
    probe.axhline(thresholds[0], color="0.45", ls=":", lw=0.9, label="The study's alarm threshold")
    _shade(probe, unusable)
    _shade(anomaly, unusable)
    probe.legend(loc="best")
    probe.set(ylabel=f"{task} score", ylim=(-0.03, 1.03), title=title)
    anomaly.plot(
        scores["end_time"], scores["mahalanobis"], marker=".", ms=2, color=line_style(1)["color"]
    )
    anomaly.set(ylabel="Mahalanobis distance", xlabel="Time of the clip's last frame (s)")
    figure.supxlabel(RESEARCH_ONLY, fontsize=7)
    return figure


def class_timeline(
    scores: pd.DataFrame,
    task: str,
    classes: Sequence[str],
    title: str,
    unusable: Sequence[Stretch] = (),
) -> Figure:
    """Draws a line for the score of each class or label."""
    figure, grid = panels(rows=1, columns=1, height=2.8)
    axes = grid[0, 0]
    for number, name in enumerate(classes):
        axes.plot(scores["end_time"], scores[f"score_{name}"], label=name, **line_style(number))
    axes.set(ylabel=f"{task} score", ylim=(-0.03, 1.03), title=title)
    axes.set_xlabel("Time of the clip's last frame (s)")
    shades = _shade(axes, unusable)
    axes.legend(
        [*axes.lines, *shades.values()],
        [*classes, *shades],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
    )
    figure.supxlabel(RESEARCH_ONLY, fontsize=7)
    return figure


def _shade(axes: Axes, unusable: Sequence[Stretch]) -> dict[str, Rectangle]:
    """Shades the unusable stretches. Returns the first of each reason, which a legend shows."""
    firsts: dict[str, Rectangle] = {}
    for stretch in unusable:
        colour = UNUSABLE_COLOURS[stretch.reason]
        shade = axes.axvspan(stretch.start, stretch.end, color=colour, alpha=0.3, lw=0)
        firsts.setdefault(stretch.reason, shade)
    for reason, shade in firsts.items():
        shade.set_label(reason)
    return firsts
