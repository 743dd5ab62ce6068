"""Draws one moment of a video, as the clip of each stride shows it.

A stride is the distance between a clip's frames. A task's index lists its videos, and a video's
store is the file of its frames.
"""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.data.clips import ClipGrid
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.metrics.alarms import runs
from endostride.report.results import Results
from endostride.report.style import empty_figure, full_width, note_below, panels, without_ticks
from endostride.tasks.samples import frame_labels

NO_PIXELS = "Left out, since report.pixels is false."
_MOST_FRAMES = 8


def figure(results: Results) -> Figure:
    """Draws a row of frames for each stride, from a test video's first finding if it has one."""
    config = results.config
    if not config.report.pixels:
        return empty_figure(NO_PIXELS)
    task = results.study.labelled_task
    index = results.indices[task.name]
    length = config.arms[0].clip.frames

    def centres_of(video: IndexedVideo) -> np.ndarray:
        """Returns the frames at which a clip of the longest stride can have its centre."""
        grids = (ClipGrid.of(video, length, stride, 1) for stride in config.strides)
        return min((grid.centres for grid in grids), key=len)

    preferred = sorted(
        index.videos, key=lambda video: (video.split != "test", not video.positive_frames)
    )
    video = next((video for video in preferred if len(centres_of(video))), None)
    if not video:
        return empty_figure("No video is long enough for every stride.")
    is_positive = np.zeros(video.frames, bool)
    if task.labels.flags:
        is_positive = (frame_labels(task, index, video) == 1).any(axis=1)
    centres = centres_of(video)
    stretch = next(iter(runs(is_positive[centres])), range(len(centres)))
    centre = centres[[stretch[len(stretch) // 2]]]

    most = min(_MOST_FRAMES, int((full_width() - 0.2) / 0.66))
    shown = np.arange(0, length, math.ceil(length / most))
    side = min(1.2, (full_width() - 0.25) / len(shown))
    rows = len(config.strides)
    drawn, grid = panels(rows, len(shown), 0.1 + (side + 0.14) * rows)
    store = FrameStore(video.store)
    for row, stride in zip(grid, config.strides, strict=True):
        positions = ClipGrid.of(video, length, stride, 1).positions(centre)[0, shown]
        for axes, position in zip(row, positions, strict=True):
            mark = " •" if is_positive[position] else ""
            show_frame(axes, store, position, f"{store.times[position]:.2f} s{mark}")
        row[0].set_ylabel(f"Stride {stride}")
    marks = f"; • marks {results.shown(task.name)}" if is_positive.any() else ""
    note_below(drawn, f"{video.name}: {len(shown)} of a clip's {length} frames{marks}")
    return drawn


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return "One moment, sampled at each stride."


def show_frame(axes: Axes, store: FrameStore, position: int, title: str) -> None:
    """Draws one stored frame under a title."""
    axes.imshow(store.decode([position])[0], interpolation="none")
    axes.set_title(title, fontsize=7, pad=2)
    without_ticks(axes)
