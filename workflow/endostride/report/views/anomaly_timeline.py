"""Draws the anomaly scores over time, for the first yes/no task.

A clip's anomaly score is its embedding's distance from those of the negative training clips. A line
is an encoder at one stride, and `results.subjects` are the lines that the study is about. An
`Address` names a line, or one of its scores. A task's index lists its videos.
"""

import pandas as pd
from matplotlib.figure import Figure

from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.metrics.alarms import runs
from endostride.report.captions import first_seed
from endostride.report.catalogue import DISTANCES
from endostride.report.naming import short_name, why_undefined
from endostride.report.results import Results
from endostride.report.style import abreast, empty_figure, legend_below, line_style, panels, wrapped
from endostride.study.address import Address, column
from endostride.tasks.samples import frame_labels

_MOST_VIDEOS = 3


def figure(results: Results) -> Figure:
    """Draws a row of panels for each line, and a column for each of the first test videos.

    Videos that have both classes come first. The scores play no part in that choice.
    """
    if not results.study.alarm_tasks:
        return empty_figure("This needs a yes/no label on clips or frames.")
    task = results.study.alarm_tasks[0]
    index = results.indices[task.name]
    distances = [name for name in DISTANCES if name in results.study.probes] or DISTANCES
    scored: dict[Address, dict[str, pd.DataFrame]] = {}
    for line in results.subjects:
        for distance in distances:
            address = results.address(line, column(task.name, distance, "auroc"))
            if seeds := results.predictions(address):
                scored.setdefault(line, {})[distance] = seeds[0]
    videos = sorted(index.tested(), key=_lacks_a_class)[: abreast(_MOST_VIDEOS, 1.15, 0.6)]
    if not scored or not videos:
        return empty_figure(why_undefined(results, address))

    height = 0.5 + 1.05 * len(scored)
    drawn, grid = panels(len(scored), len(videos), height, sharex="col", sharey="row")
    for of_video, video in zip(grid.T, videos, strict=True):
        times = FrameStore(video.store).times
        is_positive = frame_labels(task, index, video)[:, 0] == 1
        spans = [(times[run.start], len(run) / video.fps) for run in runs(is_positive)]
        for axes, by_distance in zip(of_video, scored.values(), strict=True):
            whole_height = axes.get_xaxis_transform()
            axes.broken_barh(spans, (0, 1), transform=whole_height, color="0.85", lw=0)
            for place, (distance, clips) in enumerate(by_distance.items()):
                own = clips[clips["video"] == video.name]
                usual = clips.loc[clips["fold"] == video.fold, "score"].median()
                style = line_style(place) | {"lw": 0.9, "label": distance.title()}
                axes.plot(times[own["centre"]], own["score"] / usual, **style)
            axes.set_xlim(0, max(times[-1], 1e-3))
        of_video[0].set_title(wrapped(results.video_name(video.name), 1.05, 2))
    for axes, line in zip(grid[:, 0], scored, strict=True):
        axes.set_ylabel(wrapped(short_name(results, line), 1))
    note = f"Distance ÷ its median, by time in seconds. Grey: {results.shown(task.name)}."
    legend_below(drawn, {curve.get_label(): curve for curve in grid[0, 0].lines}, note)
    return drawn


def _lacks_a_class(video: IndexedVideo) -> bool:
    return not 0 < video.positive_frames < video.frames


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return "The anomaly score over time in the first test videos" + first_seed(results)
