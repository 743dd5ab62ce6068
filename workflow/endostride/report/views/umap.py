"""Figures that show the clips: as frames, as points, and where the probe fails."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from endostride.data.clips import ClipGrid
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.parquet import read_parquet
from endostride.metrics.alarms import runs
from endostride.report.alarms.mistakes import WORST_SHOWN, worst_mistakes
from endostride.report.focus import (
    first_task,
    labelled_task,
    short_name,
)
from endostride.report.results import Results, View
from endostride.report.style import (
    COLOURS,
    MARKERS,
    empty_figure,
    full_width,
    grow,
    legend_under,
    note_below,
    panels,
    without_ticks,
    wrapped,
)
from endostride.study.cells import panel_name
from endostride.tasks.samples import classes_of, frame_labels

_FRAMES_SHOWN, _MOST_IN_A_LEGEND, _MOST_WITH_MISTAKES = 8, 8, 3
_NO_PIXELS = "Left out, since report.pixels is false."


def _marked(place: int) -> dict[str, object]:
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": MARKERS[place % len(MARKERS)],
        "lw": 0,
    }


def umap(results: Results) -> Figure:
    assert results.study.projection
    points = read_parquet(results.study.projection, "projection").to_pandas().dropna(subset="x")
    task, views = first_task(results), dict[str, View]()
    for view in results.subjects:
        name = panel_name(view.row, view.at if task.cells_have_stride else "frames")
        if (points["panel"] == name).any():
            views.setdefault(name, view)
    if not views:
        return empty_figure("The test split has too few clips to project.")
    classes, label = classes_of(task, results.indices[task.name]), task.name
    marks = [(name, _marked(place)) for place, name in enumerate(classes)]
    if task.kind == "multilabel" or (task.kind == "binary" and not task.labels.classes):
        label = classes[0] if task.kind == "multilabel" else label
        marks = [
            ("Healthy" if label == "polyp" else "No", {"color": COLOURS[5], "lw": 0}),
            (
                "Polyp" if label == "polyp" else "Yes",
                {"color": "#9b2500", "marker": "x", "lw": 0.6},
            ),
        ]
    by = [
        results.shown(label),
        "brightness",
        *(["video"] if results.config.controls.identity else []),
    ]
    side, names = (full_width() - 0.4) / len(by), sorted(set(points["video"]))
    figure, grid = panels(len(views), len(by), 0.35 + min(side, 1.6, 5.5 / len(views)) * len(views))
    scale = {"vmin": points["brightness"].min(), "vmax": points["brightness"].max()}
    legend = {}
    for row, (name, view) in zip(grid, views.items(), strict=True):
        own = points[points["panel"] == name]
        dots = {"s": float(np.clip(2500 / len(own), 1.5, 12)), "rasterized": len(own) > 1000}
        groups = [("Unlabelled", own["target"].isna(), {"color": "0.7", "marker": ".", "lw": 0})]
        groups += [(text, own["target"] == n, style) for n, (text, style) in enumerate(marks)]
        for text, mask, style in groups:
            if mask.any():
                legend[text] = row[0].scatter("x", "y", data=own[mask], **dots, **style)
        lit = row[1].scatter(
            "x", "y", c="brightness", data=own, cmap="cividis", lw=0, **dots, **scale
        )
        for place, video in enumerate(names if by[2:] else ()):
            row[2].scatter("x", "y", data=own[own["video"] == video], **dots, **_marked(place))
        row[0].set_ylabel(wrapped(short_name(results, view), 0.9))
        for axes in row:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="0.8")
    for axes, what in zip(grid[0], by, strict=True):
        axes.set_title(wrapped(f"By {what}", side - 0.1, 2))
    legends, needed = {0: legend}, [0.35]
    if by[2:]:
        legends[2] = dict(zip(map(results.video_name, names), grid[-1, 2].collections, strict=True))
    for place, entries in legends.items():
        if len(entries) <= _MOST_IN_A_LEGEND:
            needed.append(legend_under(grid[-1, place], entries, side, 0, markerscale=1.8))
    bar = grid[-1, 1].inset_axes((0.1, -0.1, 0.8, 0.05))
    figure.colorbar(lit, cax=bar, orientation="horizontal", ticks=MaxNLocator(2))
    grow(figure, max(needed))
    return figure


def frames(results: Results) -> Figure:
    """One moment at every stride: in a test video's first positive stretch, if there is one."""
    config, task = results.config, labelled_task(results.study.tasks)
    if not config.report.pixels:
        return empty_figure(_NO_PIXELS)
    index, count = results.indices[task.name], config.arms[0].clip.frames

    def fitting(video: IndexedVideo) -> np.ndarray:
        return min((ClipGrid.of(video, count, s, 1).centres for s in config.strides), key=len)

    preferred = sorted(index.videos, key=lambda v: (v.split != "test", not v.positive_frames))
    video = next(video for video in preferred if len(fitting(video)) or video is preferred[-1])
    if not len(centres := fitting(video)):
        return empty_figure("No video is long enough for every stride.")
    store, positive = FrameStore(video.store), np.zeros(video.frames, bool)
    if task.labels.flags:
        positive = (frame_labels(task, index, video) == 1).any(axis=1)
    first_run = next(iter(runs(positive[centres])), range(len(centres)))
    centre = centres[[first_run[len(first_run) // 2]]]
    most = min(_FRAMES_SHOWN, int((full_width() - 0.2) / 0.66))
    shown, strides = np.arange(count)[:: -(-count // most)], len(config.strides)
    side = min(1.2, (full_width() - 0.25) / len(shown))
    figure, grid = panels(strides, len(shown), 0.1 + (side + 0.14) * strides)
    for row, stride in zip(grid, config.strides, strict=True):
        positions = ClipGrid.of(video, count, stride, 1).positions(centre)[0, shown]
        for axes, position in zip(row, positions, strict=True):
            mark = " •" if positive[position] else ""
            _show_frame(axes, store, position, f"{store.times[position]:.2f} s{mark}")
        row[0].set_ylabel(f"Stride {stride}")
    marks = f"; • marks {results.shown(task.name)}" if positive.any() else ""
    note_below(figure, f"{video.name}: {len(shown)} of a clip's {count} frames{marks}")
    return figure


def _show_frame(axes: Axes, store: FrameStore, position: int, title: str) -> None:
    axes.imshow(store.decode([position])[0], interpolation="none")
    axes.set_title(title, fontsize=7, pad=2)
    without_ticks(axes)


def worst_clips(results: Results) -> Figure:
    if not results.config.report.pixels:
        return empty_figure(_NO_PIXELS)
    if not (found := list(worst_mistakes(results).items())[: 2 * _MOST_WITH_MISTAKES]):
        return empty_figure("This needs a fitted probe of a yes/no label on clips or frames.")
    count = min(WORST_SHOWN, int((full_width() - 0.45) / 0.8))
    side = min(0.9, (full_width() - 0.45) / count)
    figure, grid = panels(len(found), count, (side + 0.27) * len(found))
    for axes in grid.flat:
        without_ticks(axes)
    for row, ((view, kind), mistakes) in zip(grid, found, strict=True):
        row[0].set_ylabel(f"{wrapped(short_name(results, view), 1.05, 2)}\n{kind}", fontsize=7)
        if not mistakes:
            row[0].text(0.5, 0.5, "none", ha="center", va="center")
        for axes, mistake in zip(row, mistakes, strict=False):
            title = f"{wrapped(mistake.video.name, side - 0.05, 1)}\n{mistake.time}"
            _show_frame(axes, FrameStore(mistake.video.store), mistake.telling, title)
    return figure
