"""Draws the embeddings as points on a map, coloured by label, brightness and video.

UMAP has been run before, and `study.projection` is its file. A line is an encoder at one stride,
and `results.subjects` are the lines that the study is about. The file's column `panel` says whose
point each is.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from endostride.formats.parquet import read_parquet
from endostride.report.captions import has_seeds
from endostride.report.naming import short_name
from endostride.report.results import Results
from endostride.report.style import (
    COLOURS,
    MARKERS,
    empty_figure,
    full_width,
    grow,
    legend_under,
    panels,
    wrapped,
)
from endostride.report.wording import capital
from endostride.study.address import Address
from endostride.study.projection import panel_name
from endostride.tasks.samples import classes_of

Style = dict[str, Any]
_MOST_IN_A_LEGEND = 8
_UNLABELLED: Style = {"color": "0.7", "marker": ".", "lw": 0}
_NO: Style = {"color": COLOURS[5], "lw": 0}
_YES: Style = {"color": "#9b2500", "marker": "x", "lw": 0.6}


def figure(results: Results) -> Figure:
    """Draws a row of maps for each encoder that the study is about."""
    if not results.study.projection:
        return empty_figure("No encoder suits the first task, so nothing is mapped.")
    points = read_parquet(results.study.projection, "projection").to_pandas().dropna(subset="x")
    lines = _mapped_lines(results, set(points["panel"]))
    if not lines:
        return empty_figure("The test split has too few clips to project.")
    label, marks = _marks(results)
    by_video = results.config.controls.identity and not results.study.first_task.of_stills
    videos = sorted(set(points["video"])) if by_video else []
    titles = [results.shown(label), "brightness", *(["video"] if videos else [])]
    side = (full_width() - 0.4) / len(titles)
    height = 0.35 + min(side, 1.6, 5.5 / len(lines)) * len(lines)
    drawn, grid = panels(len(lines), len(titles), height)

    scale = {"vmin": points["brightness"].min(), "vmax": points["brightness"].max()}
    by_label: dict[str, Any] = {}
    for row, (name, line) in zip(grid, lines.items(), strict=True):
        own = points[points["panel"] == name]
        dots = {"s": float(np.clip(2500 / len(own), 1.5, 12)), "rasterized": len(own) > 1000}
        by_label |= _draw_labels(row[0], own, marks, dots)
        lit = row[1].scatter(
            "x", "y", c="brightness", data=own, cmap="cividis", lw=0, **dots, **scale
        )
        for place, video in enumerate(videos):
            row[2].scatter("x", "y", data=own[own["video"] == video], **dots, **_marked(place))
        row[0].set_ylabel(wrapped(short_name(results, line), 0.9))
        for axes in row:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="0.8")
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(wrapped(f"By {title}", side - 0.1, 2))

    legends = {grid[-1, 0]: by_label}
    if videos:
        names = map(results.video_name, videos)
        legends[grid[-1, 2]] = dict(zip(names, grid[-1, 2].collections, strict=True))
    heights = [0.35]
    for axes, entries in legends.items():
        if 0 < len(entries) <= _MOST_IN_A_LEGEND:
            heights.append(legend_under(axes, entries, side, 0, markerscale=1.8))
    bar = grid[-1, 1].inset_axes((0.1, -0.1, 0.8, 0.05))
    drawn.colorbar(lit, cax=bar, orientation="horizontal", ticks=MaxNLocator(2))
    grow(drawn, max(heights))
    return drawn


def _mapped_lines(results: Results, stored: set[str]) -> dict[str, Address]:
    """Returns the lines that have a map, by the name that it is stored under."""
    lines: dict[str, Address] = {}
    for line in results.subjects:
        name = panel_name(line if results.study.first_task.cells_have_stride else line.row)
        if name in stored:
            lines.setdefault(name, line)
    return lines


def _marked(place: int) -> Style:
    """Returns the colour and the marker of the class or the video with this number."""
    colour = COLOURS[place % len(COLOURS)]
    return {"color": colour, "marker": MARKERS[place % len(MARKERS)], "lw": 0}


def _marks(results: Results) -> tuple[str, list[tuple[str, Style]]]:
    """Returns the label that colours the points, and the name and style of each of its classes."""
    task = results.study.first_task
    classes = classes_of(task, results.indices[task.name])
    if not task.target_kind.has_classes:
        return task.name, []
    if task.labels.classes:
        return task.name, [(name, _marked(place)) for place, name in enumerate(classes)]
    label = classes[0] if task.target_kind.has_several_labels else task.name
    no, yes = ("Healthy", "Polyp") if label == "polyp" else ("No", "Yes")
    return label, [(no, _NO), (yes, _YES)]


def _draw_labels(
    axes: Axes, points: pd.DataFrame, marks: list[tuple[str, Style]], dots: Style
) -> dict[str, Any]:
    """Draws the points by their class, or without `marks` by their value. Returns the legend."""
    target = points["target"]
    groups = [("Unlabelled", target.isna(), _UNLABELLED)]
    groups += [(name, target == number, style) for number, (name, style) in enumerate(marks)]
    legend = {
        name: axes.scatter("x", "y", data=points[chosen], **dots, **style)
        for name, chosen, style in groups
        if chosen.any()
    }
    if not marks:
        axes.scatter("x", "y", c="target", data=points, cmap="viridis", lw=0, **dots)
    return legend


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    which = ["the first seed"] if has_seeds(results) else []
    if results.study.folds and results.study.own_rows:
        which.append(f"fold {results.study.folds[0]}, which was pre-trained on some of them")
    encoder = f", by the encoder of {' and of '.join(which)}" if which else ""
    samples = f"samples of the tested {results.noun}s"
    return capital(
        f"a map (UMAP) of up to {results.config.umap.max_clips:,} {samples}{encoder}. Similar "
        "features lie close together. Islands that match single videos say nothing about the label."
    )
