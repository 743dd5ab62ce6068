"""The anomaly scores as figures, for the first yes/no task."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from endostride.formats.frames import FrameStore
from endostride.metrics.alarms import runs
from endostride.report.results import Results, View
from endostride.report.style import empty_figure, line_style, panels
from endostride.report.table import mean_and_sd
from endostride.studies.stride.focus import DISTANCES, short_name, why_undefined, yes_or_no_tasks
from endostride.tasks.samples import frame_labels

_TIMELINE_VIDEOS = 3


def _distances(results: Results) -> list[str]:
    return [name for name in DISTANCES if name in results.study.probes] or list(DISTANCES)


def _mean_roc(rates: np.ndarray, predictions: pd.DataFrame) -> np.ndarray:
    """The true positive rate at each of the false positive `rates`, averaged over the folds."""
    folds = [each for _, each in predictions.groupby("fold") if each["target"].nunique() > 1]
    curves = [np.interp(rates, *roc_curve(each["target"], each["score"])[:2]) for each in folds]
    return np.mean(curves, axis=0)


def anomaly_roc(results: Results) -> Figure:
    if not (tasks := yes_or_no_tasks(results)):
        return empty_figure("Anomaly scores need a yes/no label.")
    distances, rates = _distances(results), np.linspace(0, 1, 401)
    figure, grid = panels(1, len(distances), 3.3, sharey=True)
    for axes, distance in zip(grid[0], distances, strict=True):
        for number, view in enumerate(results.subjects):
            key = results.key(view, tasks[0].name, distance, "auroc")
            if np.isnan(results.mean(key)):
                continue
            curves = np.array([_mean_roc(rates, seed) for seed in results.predictions(key)])
            style = line_style(number)
            label = f"{short_name(results, view)}: {mean_and_sd(results.values(key))}"
            axes.plot([0, *rates], [0, *curves.mean(axis=0)], label=label, **style)
            axes.fill_between(
                rates, curves.min(0), curves.max(0), color=style["color"], alpha=0.18, lw=0
            )
        if not axes.lines:
            return empty_figure(why_undefined(results, key))
        axes.plot([0, 1], [0, 1], color="0.6", lw=0.6)
        axes.set(title=f"{distance.title()} distance", xlabel="False positive rate", aspect="equal")
        title = f"{tasks[0].name} AUROC (band: range over seeds)"
        axes.legend(loc="lower right", title=title, title_fontsize=7)
    grid[0, 0].set_ylabel("True positive rate")
    return figure


def anomaly_timeline(results: Results) -> Figure:
    """The first test videos that have both classes, under the first seed, whatever the score."""
    if not (tasks := yes_or_no_tasks(results, over_time=True)):
        return empty_figure("This needs a yes/no label on clips or frames.")
    task, index, scored = tasks[0], results.indices[tasks[0].name], dict[View, dict]()
    for view, distance in product(results.subjects, _distances(results)):
        if seeds := results.predictions(key := results.key(view, task.name, distance, "auroc")):
            scored.setdefault(view, {})[distance] = seeds[0]
    videos = sorted(index.tested(), key=lambda v: not 0 < v.positive_frames < v.frames)
    videos = videos[:_TIMELINE_VIDEOS]
    if not scored or not videos:
        return empty_figure(why_undefined(results, key))
    figure, grid = panels(
        len(scored), len(videos), 0.7 + 1.25 * len(scored), sharex="col", sharey="row"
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
        column[0].set_title(video.name)
    for axes, view in zip(grid[:, 0], scored, strict=True):
        axes.set_ylabel(short_name(results, view).replace(", ", "\n"), fontsize=7)
    figure.legend(handles=grid[0, 0].lines, loc="outside upper center", ncols=2)
    figure.supylabel("Distance ÷ its median", fontsize=8)
    figure.supxlabel(f"Time of the clip's centre (s); grey: {task.name}", fontsize=8)
    return figure
