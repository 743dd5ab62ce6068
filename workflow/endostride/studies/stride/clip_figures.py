"""Figures that show the clips: as frames, as points, and where the probe fails."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.data.clips import ClipGrid
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.parquet import read_parquet
from endostride.metrics.alarms import runs
from endostride.report.numbers import capital
from endostride.report.results import Results, View
from endostride.report.style import (
    COLOURS,
    MARKERS,
    PAGE_WIDTH,
    empty_figure,
    panels,
    without_ticks,
)
from endostride.report.table import number
from endostride.studies.stride.cells import panel_name
from endostride.studies.stride.focus import (
    first_task,
    labelled_task,
    short_name,
    why_undefined,
    yes_or_no_tasks,
)
from endostride.tasks.samples import classes_of, frame_labels

_FRAMES_SHOWN, _WORST_SHOWN, _MOST_IN_A_LEGEND = 8, 6, 12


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
        name = panel_name(view.row, view.at if task.has_strides else "frames")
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
    rows = [label, "brightness", *(["video"] if results.config.controls.identity else [])]
    side, names = min(2.0, (PAGE_WIDTH - 1.2) / len(views)), sorted(set(points["video"]))
    figure, grid = panels(len(rows), len(views), 0.4 + side * len(rows), 1.4 + side * len(views))
    scale = {"vmin": points["brightness"].min(), "vmax": points["brightness"].max()}
    legend = {}
    for column, (name, view) in zip(grid.T, views.items(), strict=True):
        own = points[points["panel"] == name]
        dots = {"s": float(np.clip(2500 / len(own), 1.5, 12)), "rasterized": len(own) > 1000}
        groups = [("Unlabelled", own["target"].isna(), {"color": "0.7", "marker": ".", "lw": 0})]
        groups += [(text, own["target"] == n, style) for n, (text, style) in enumerate(marks)]
        for text, mask, style in groups:
            if mask.any():
                legend[text] = column[0].scatter("x", "y", data=own[mask], **dots, **style)
        lit = column[1].scatter(
            "x", "y", c="brightness", data=own, cmap="cividis", lw=0, **dots, **scale
        )
        for place, video in enumerate(names if rows[2:] else ()):
            column[2].scatter("x", "y", data=own[own["video"] == video], **dots, **_marked(place))
        column[0].set_title(short_name(results, view).replace(", ", "\n"))
        for axes in column:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="0.8")
    for axes, row in zip(grid[:, 0], rows, strict=True):
        axes.set_ylabel(f"UMAP, by {row}")
    beside = {
        "loc": "center left",
        "bbox_to_anchor": (1, 0.5),
        "markerscale": 1.8,
        "handletextpad": 0,
        "labelspacing": 0.15,
    }
    if len(legend) <= _MOST_IN_A_LEGEND:
        grid[0, -1].legend(legend.values(), legend, **beside)
    figure.colorbar(lit, cax=grid[1, -1].inset_axes((1.06, 0.1, 0.05, 0.8)), label="Brightness")
    if rows[2:] and len(names) <= _MOST_IN_A_LEGEND:
        grid[2, -1].legend(grid[2, -1].collections, names, **beside)
    return figure


def frames(results: Results) -> Figure:
    """One moment at every stride: in a test video's first positive stretch, if there is one."""
    config, task = results.config, labelled_task(results.study.tasks)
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
    shown, strides = np.arange(count)[:: -(-count // _FRAMES_SHOWN)], len(config.strides)
    side = min(1.2, (PAGE_WIDTH - 0.25) / len(shown))
    height, width = 0.45 + (side + 0.14) * strides, max(3, 0.25 + side * len(shown))
    figure, grid = panels(strides, len(shown), height, width)
    for row, stride in zip(grid, config.strides, strict=True):
        positions = ClipGrid.of(video, count, stride, 1).positions(centre)[0, shown]
        for axes, position in zip(row, positions, strict=True):
            mark = " •" if positive[position] else ""
            _show_frame(axes, store, position, f"{store.times[position]:.2f} s{mark}")
        row[0].set_ylabel(f"Stride {stride}")
    marks = f"; • marks {task.name}" if positive.any() else ""
    figure.supxlabel(f"{video.name}: {len(shown)} of a clip's {count} frames{marks}", fontsize=7)
    return figure


def _show_frame(axes: Axes, store: FrameStore, position: int, title: str) -> None:
    axes.imshow(store.decode([position])[0], interpolation="none")
    axes.set_title(title, fontsize=6.5, pad=2)
    without_ticks(axes)


def worst_clips(results: Results) -> Figure:
    """The first seed's most confident mistakes, no two of which share a frame."""
    if not (tasks := yes_or_no_tasks(results, over_time=True)):
        return empty_figure("This needs a yes/no label on clips or frames.")
    task, index = tasks[0], results.indices[tasks[0].name]
    deciding = (c.protocol for c in results.columns if c[::2] == (task.name, task.metric))
    protocol = next(deciding, "linear")
    keys = {view: results.key(view, task.name, protocol, "f1") for view in results.subjects}
    scored = {view: seeds[0] for view, key in keys.items() if (seeds := results.predictions(key))}
    if not scored:
        return empty_figure(why_undefined(results, keys[results.subjects[0]]))
    videos = {video.name: video for video in index.videos}
    figure, grid = panels(2 * len(scored), _WORST_SHOWN, 0.3 + 2.6 * len(scored))
    for axes in grid.flat:
        without_ticks(axes)
    rows = [(view, target) for view in scored for target in (0, 1)]
    for row, (view, target) in zip(grid, rows, strict=True):
        clips = scored[view]
        wrong = clips[(clips["target"] == target) & (clips["predicted"] != target)]
        wrong = wrong.sort_values("score", ascending=bool(target))
        lines = [*short_name(results, view).split(", "), "missed" if target else "false alarms"]
        row[0].set_ylabel(capital("\n".join(lines)), fontsize=7)
        if wrong.empty:
            row[0].text(0.5, 0.5, "none", ha="center", va="center")
        for axes in row:
            if wrong.empty:
                break
            clip = wrong.iloc[0]
            video = videos[clip["video"]]
            labels = frame_labels(task, index, video)[clip["start"] : clip["end"] + 1, 0]
            # The frame nearest the centre that has the clip's label.
            matching, store = (
                clip["start"] + np.flatnonzero(labels == target),
                FrameStore(video.store),
            )
            position = int(matching[np.abs(matching - clip["centre"]).argmin()])
            minutes, seconds = divmod(round(store.times[position], 1), 60)
            score = number(clip["score"], 1, True)
            title = f"{video.name[:20]}\n{minutes:.0f}:{seconds:04.1f}, score {score}"
            _show_frame(axes, store, position, title)
            apart = (wrong["start"] > clip["end"]) | (wrong["end"] < clip["start"])
            wrong = wrong[(wrong["video"] != video.name) | apart]
    return figure
