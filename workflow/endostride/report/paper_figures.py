"""The stride paper's figures, and the loss curves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from endostride.data.clips import ClipGrid
from endostride.data.sequence import StoredFrames
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_polyp_labels
from endostride.formats.parquet import read_parquet
from endostride.formats.results import read_history
from endostride.metrics.alarms import runs
from endostride.report.results import Results, own
from endostride.report.style import (
    COLOURS,
    MARKERS,
    PAGE_WIDTH,
    empty_figure,
    line_style,
    panels,
    without_ticks,
)
from endostride.report.summary import OURS, Key
from endostride.report.table import mean_and_sd

_DISTANCES = ("euclidean", "mahalanobis")
_TIMELINE_VIDEOS = 3
_FRAMES_SHOWN = 8


def why_undefined(results: Results, key: Key) -> str:
    return f"Undefined: {'; '.join(results.notes(key)) or 'there are no test clips'}."


def anomaly_roc(results: Results) -> Figure:
    figure, grid = panels(1, 2, 3.3, sharey=True)
    rates = np.linspace(0, 1, 401)
    for axes, distance in zip(grid[0], _DISTANCES, strict=True):
        for number, stride in enumerate(results.strides):
            key = own(stride, "polyp", distance, "auroc")
            if np.isnan(results.mean(key)):
                continue
            seeds = [roc_curve(p["target"], p["score"])[:2] for p in results.test_predictions(key)]
            curves, style = (
                np.array([np.interp(rates, *curve) for curve in seeds]),
                line_style(number),
            )
            label = f"{results.stride_name(stride)}: {mean_and_sd(results.values(key))}"
            axes.plot([0, *rates], [0, *curves.mean(axis=0)], label=label, **style)
            axes.fill_between(
                rates, curves.min(0), curves.max(0), color=style["color"], alpha=0.18, lw=0
            )
        if not axes.lines:
            return empty_figure(why_undefined(results, key))
        axes.plot([0, 1], [0, 1], color="0.6", lw=0.6)
        axes.set(title=f"{distance.title()} distance", xlabel="False positive rate", aspect="equal")
        axes.legend(loc="lower right", title="AUROC (band: range over seeds)", title_fontsize=7)
    grid[0, 0].set_ylabel("True positive rate")
    return figure


def anomaly_timeline(results: Results) -> Figure:
    """The first test videos that have a polyp, under the first seed: nothing is picked by score."""
    keys = [own(stride, "polyp", "mahalanobis", "auroc") for stride in results.strides]
    scored = {key.stride: seeds[0] for key in keys if (seeds := results.test_predictions(key))}
    test = [video for video in results.index.videos if video.split == "test"]
    videos = sorted(test, key=lambda v: not 0 < v.polyp_frames < v.frames)[:_TIMELINE_VIDEOS]
    if not scored or not videos:
        return empty_figure(why_undefined(results, keys[0]))
    figure, grid = panels(
        len(scored), len(videos), 0.7 + 1.25 * len(scored), sharex="col", sharey="row"
    )
    for column, video in zip(grid.T, videos, strict=True):
        times = FrameStore(video.store).times
        spans = [
            (times[r.start], len(r) / video.fps) for r in runs(read_polyp_labels(video.labels) == 1)
        ]
        for axes, (stride, clips) in zip(column, scored.items(), strict=True):
            own_clips = clips[clips["video"] == video.name]
            axes.broken_barh(
                spans, (0, 1), transform=axes.get_xaxis_transform(), color="0.85", lw=0
            )
            colour = line_style(results.strides.index(stride))["color"]
            axes.plot(times[own_clips["centre"]], own_clips["score"], color=colour, lw=0.9)
            axes.set_xlim(0, max(times[-1], 1e-3))
        column[0].set_title(video.name)
    for axes, stride in zip(grid[:, 0], scored, strict=True):
        axes.set_ylabel(f"Stride {stride}")
    figure.supylabel("Mahalanobis distance", fontsize=8)
    figure.supxlabel("Time of the clip's centre (s); grey: a polyp is in view", fontsize=8)
    return figure


def umap(results: Results) -> Figure:
    points = read_parquet(results.study.projection, "projection").to_pandas().dropna(subset="x")
    if points.empty:
        return empty_figure("The test split has too few clips to project.")
    views = ["polyp", "brightness", *["video"] * results.config.controls.identity]
    side = min(2.0, (PAGE_WIDTH - 1.2) / len(results.strides))
    figure, grid = panels(
        len(views), len(results.strides), 0.4 + side * len(views), 1.2 + side * len(results.strides)
    )
    names = sorted(set(points["video"]))
    scale = {"vmin": points["brightness"].min(), "vmax": points["brightness"].max()}
    for column, stride in zip(grid.T, results.strides, strict=True):
        own_points = points[points["stride"] == stride]
        dots = {
            "s": float(np.clip(2500 / max(len(own_points), 1), 1.5, 12)),
            "rasterized": len(own_points) > 1000,
        }
        for label, mask, style in (
            ("Unlabelled", own_points["polyp"].isna(), {"color": "0.7", "marker": ".", "lw": 0}),
            ("Healthy", own_points["polyp"] == 0, {"color": COLOURS[5], "lw": 0}),
            ("Polyp", own_points["polyp"] == 1, {"color": "#9b2500", "marker": "x", "lw": 0.6}),
        ):
            if mask.any():
                column[0].scatter("x", "y", data=own_points[mask], label=label, **dots, **style)
        lit = column[1].scatter(
            "x", "y", c="brightness", data=own_points, cmap="cividis", lw=0, **dots, **scale
        )
        for number, name in enumerate(names if "video" in views else ()):
            style = {
                "color": COLOURS[number % len(COLOURS)],
                "marker": MARKERS[number % len(MARKERS)],
            }
            column[2].scatter(
                "x", "y", data=own_points[own_points["video"] == name], lw=0, **dots, **style
            )
        column[0].set_title(results.stride_name(stride))
        for axes in column:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="0.8")
    for axes, view in zip(grid[:, 0], views, strict=True):
        axes.set_ylabel(f"UMAP, by {view}")
    beside = {
        "loc": "center left",
        "bbox_to_anchor": (1, 0.5),
        "markerscale": 1.8,
        "handletextpad": 0,
    }
    legend = {c.get_label(): c for axes in grid[0] for c in axes.collections}
    grid[0, -1].legend(legend.values(), legend, **beside)
    figure.colorbar(lit, cax=grid[1, -1].inset_axes((1.06, 0.1, 0.05, 0.8)), label="Brightness")
    if "video" in views and len(names) <= 12:
        grid[2, -1].legend(grid[2, -1].collections, names, labelspacing=0.15, **beside)
    return figure


def frames(results: Results) -> Figure:
    """One moment at every stride: in a test video's first polyp, if there is one."""
    config = results.config

    def grid_of(video: IndexedVideo, stride: int | str) -> ClipGrid:
        return ClipGrid.of(video, config.clip.frames, stride, 1)

    def fitting(video: IndexedVideo) -> np.ndarray:
        return min((grid_of(video, stride).centres for stride in config.strides), key=len)

    preferred = sorted(results.index.videos, key=lambda v: (v.split != "test", not v.polyp_frames))
    video = next(video for video in preferred if len(fitting(video)) or video is preferred[-1])
    if not len(centres := fitting(video)):
        return empty_figure("No video is long enough for every stride.")
    polyp, stored = read_polyp_labels(video.labels), StoredFrames(video.store)
    first_run = next(iter(runs(polyp[centres] == 1)), range(len(centres)))
    centre = centres[[first_run[len(first_run) // 2]]]
    shown = np.arange(config.clip.frames)[:: -(-config.clip.frames // _FRAMES_SHOWN)]
    side = min(1.2, (PAGE_WIDTH - 0.25) / len(shown))
    figure, grid = panels(
        len(config.strides),
        len(shown),
        0.45 + (side + 0.14) * len(config.strides),
        0.25 + side * len(shown),
    )
    for row, stride in zip(grid, config.strides, strict=True):
        for axes, position in zip(
            row, grid_of(video, stride).positions(centre)[0, shown], strict=True
        ):
            show_frame(
                axes,
                stored,
                position,
                f"{stored[position].metadata['time']:.2f} s" + " •" * int(polyp[position] == 1),
            )
        row[0].set_ylabel(f"Stride {stride}")
    count = f"{len(shown)} of a clip's {config.clip.frames} frames"
    figure.supxlabel(
        f"{video.name}: {count}" + "; • marks a polyp" * bool(video.polyp_frames), fontsize=7
    )
    return figure


def show_frame(axes: Axes, stored: StoredFrames, position: int, title: str) -> None:
    axes.imshow(np.asarray(stored[int(position)]), interpolation="none")
    axes.set_title(title, fontsize=6.5, pad=2)
    without_ticks(axes)


def loss(results: Results) -> Figure:
    figure, grid = panels(1, 1, 2.6, width=3.6)
    axes = grid[0, 0]
    for number, stride in enumerate(results.strides):
        cells = [c for c in results.study.cells if c.encoder == OURS and str(c.stride) == stride]
        histories = [read_history(cell.folder, "loss") for cell in cells]
        if any(history is None for history in histories):
            return empty_figure(f"The record of training at stride {stride} is lost.")
        losses = pd.concat(histories, axis=1)
        window = max(1, len(losses) // 40)
        smooth = (
            losses.rolling(window, min_periods=1, center=True).mean().iloc[:: max(1, window // 10)]
        )
        style = line_style(number)
        axes.plot(smooth.mean(axis=1), label=results.stride_name(stride), **style)
        axes.fill_between(
            smooth.index,
            smooth.min(axis=1),
            smooth.max(axis=1),
            color=style["color"],
            alpha=0.18,
            lw=0,
        )
    axes.set(xlabel="Step", ylabel=f"Loss (mean of {window} steps)" if window > 1 else "Loss")
    axes.set_title("Strides pose different tasks, so loss does not rank them", fontsize=7)
    axes.legend(title="Band: range over seeds", title_fontsize=7)
    return figure
