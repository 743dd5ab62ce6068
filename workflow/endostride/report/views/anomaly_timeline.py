"""The anomaly scores over time, for the first yes/no task."""

from itertools import product

from matplotlib.figure import Figure

from endostride.formats.frames import FrameStore
from endostride.metrics.alarms import runs
from endostride.report.focus import distances_of, short_name, why_undefined, yes_or_no_tasks
from endostride.report.results import Results, View
from endostride.report.style import abreast, empty_figure, legend_below, line_style, panels, wrapped
from endostride.tasks.samples import frame_labels

_TIMELINE_VIDEOS = 3


def anomaly_timeline(results: Results) -> Figure:
    """The first test videos that have both classes, under the first seed, whatever the score."""
    if not (tasks := yes_or_no_tasks(results, over_time=True)):
        return empty_figure("This needs a yes/no label on clips or frames.")
    task, index, scored = tasks[0], results.indices[tasks[0].name], dict[View, dict]()
    for view, distance in product(results.subjects, distances_of(results)):
        if seeds := results.predictions(key := results.key(view, task.name, distance, "auroc")):
            scored.setdefault(view, {})[distance] = seeds[0]
    videos = sorted(index.tested(), key=lambda v: not 0 < v.positive_frames < v.frames)
    videos = videos[: abreast(_TIMELINE_VIDEOS, 1.15, 0.6)]
    if not scored or not videos:
        return empty_figure(why_undefined(results, key))
    figure, grid = panels(
        len(scored), len(videos), 0.5 + 1.05 * len(scored), sharex="col", sharey="row"
    )
    for column, video in zip(grid.T, videos, strict=True):
        times, positive = FrameStore(video.store).times, frame_labels(task, index, video)[:, 0] == 1
        spans = [(times[run.start], len(run) / video.fps) for run in runs(positive)]
        for axes, distances in zip(column, scored.values(), strict=True):
            axes.broken_barh(
                spans, (0, 1), transform=axes.get_xaxis_transform(), color="0.85", lw=0
            )
            for number, (distance, clips) in enumerate(distances.items()):
                own = clips[clips["video"] == video.name]
                usual = clips.loc[clips["fold"] == video.fold, "score"].median()
                style = line_style(number) | {"lw": 0.9, "label": distance.title()}
                axes.plot(times[own["centre"]], own["score"] / usual, **style)
            axes.set_xlim(0, max(times[-1], 1e-3))
        column[0].set_title(wrapped(results.video_name(video.name), 1.05, 2))
    for axes, view in zip(grid[:, 0], scored, strict=True):
        axes.set_ylabel(wrapped(short_name(results, view), 1))
    note = f"Distance ÷ its median, by time in seconds. Grey: {results.shown(task.name)}."
    legend_below(figure, {line.get_label(): line for line in grid[0, 0].lines}, note)
    return figure
