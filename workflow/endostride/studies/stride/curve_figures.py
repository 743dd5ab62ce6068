"""ROC and precision-recall curves: of the primary probe, and of the anomaly scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from endostride.report.general_table import shown_differences
from endostride.report.numbers import capital
from endostride.report.results import Results
from endostride.report.style import (
    empty_figure,
    full_width,
    grow,
    legend_under,
    line_style,
    note_below,
    panels,
)
from endostride.report.table import number
from endostride.studies.stride.focus import (
    distances_of,
    first_column,
    first_task,
    short_name,
    why_undefined,
    yes_or_no_tasks,
)
from endostride.tasks.predictions import from_table
from endostride.tasks.task import Task

_STEPS = np.linspace(0, 1, 401)


class _Panel(NamedTuple):
    title: str
    protocol: str
    is_roc: bool = True


def _rankings(task: Task, table: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Labels and scores: for each fold, and for each class against the rest."""
    for _, fold in table.groupby("fold"):
        p = from_table(fold, task.kind, ())
        for n in [1] if task.kind == "binary" else range(len(p.classes)):
            target = p.target[:, n] if task.kind == "multilabel" else 1.0 * (p.target == n)
            if len(set(target[known := ~np.isnan(target)])) > 1:
                yield target[known], p.scores[known, n]


def mean_curve(task: Task, table: pd.DataFrame, is_roc: bool) -> np.ndarray:
    """At each of evenly spaced false positive rates, or recalls. NaN if no class has both sides."""
    found = []
    for target, score in _rankings(task, table):
        if is_roc:
            found.append(np.interp(_STEPS, *roc_curve(target, score)[:2]))
        else:  # In steps, as the average precision is.
            precision, recall = (each[-2::-1] for each in precision_recall_curve(target, score)[:2])
            found.append(precision[np.searchsorted(recall, _STEPS)])
    return np.mean(found, axis=0) if found else np.full(len(_STEPS), np.nan)


def _draw(results: Results, task: Task, shown: Sequence[_Panel], note: str) -> Figure:
    side = min(2.4, full_width() / max(2, len(shown)))
    figure, grid = panels(1, len(shown), side + 0.15)
    views = dict.fromkeys([*results.subjects, *(other for _, other in shown_differences(results))])
    name_of = short_name if len(views) == len(results.subjects) else Results.name
    for axes, (title, protocol, is_roc) in zip(grid[0], shown, strict=True):
        legend = {}
        for place, view in enumerate(views):
            key = results.key(
                view, task.name, protocol, "auroc" if task.kind == "binary" else task.metric
            )
            seeds = results.predictions(key)
            lines = np.array([mean_curve(task, each, is_roc) for each in seeds])
            if np.isnan(lines).all():
                continue
            style, name = line_style(place), name_of(results, view)
            area = key._replace(metric="auroc" if is_roc else "average_precision")
            name += f": {number(results.mean(area))}" if task.kind == "binary" else ""
            start = [0] if is_roc else []
            (legend[name],) = axes.plot([*start, *_STEPS], [*start, *lines.mean(axis=0)], **style)
            axes.fill_between(
                _STEPS, lines.min(0), lines.max(0), color=style["color"], alpha=0.18, lw=0
            )
            if not is_roc:
                share = np.mean([target.mean() for target, _ in _rankings(task, seeds[0])])
                axes.axhline(share, color=style["color"], ls=":", lw=0.7)
        if not legend:
            return empty_figure(why_undefined(results, key))
        if is_roc:
            axes.plot([0, 1], [0, 1], color="0.45", ls=":", lw=0.7)
        x, y = ("False positive rate", "True positive rate") if is_roc else ("Recall", "Precision")
        axes.set(
            title=title,
            xlabel=x,
            ylabel=y,
            xticks=[0, 0.5, 1],
            yticks=[0, 0.5, 1],
            ylim=(-0.03, 1.03),
        )
        needed = legend_under(axes, legend, side - 0.25, 0.33)
    grow(figure, needed)
    note_below(figure, f"{note} Bands: range over seeds. Dotted: chance.")
    return figure


def curves(results: Results) -> Figure:
    task, protocol = first_task(results), first_column(results).protocol
    shown = [_Panel("ROC", protocol), _Panel("Precision and recall", protocol, False)]
    about = f"{results.shown(task.name)}, by the {results.study.probes[protocol]} probe"
    more = "with AUROC and average precision" if task.kind == "binary" else "mean over classes"
    return _draw(results, task, shown, f"{capital(about)}; {more}.")


def anomaly_roc(results: Results) -> Figure:
    if not (tasks := yes_or_no_tasks(results)):
        return empty_figure("Anomaly scores need a yes/no label.")
    shown = [_Panel(f"{name.title()} distance", name) for name in distances_of(results)]
    return _draw(results, tasks[0], shown, f"{capital(results.shown(tasks[0].name))}; with AUROC.")
