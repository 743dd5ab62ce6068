"""ROC and precision-recall curves: of the primary probe, and of the anomaly scores."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from endostride.metrics.folds import on_one_scale
from endostride.report.focus import (
    distances_of,
    first_task,
    short_name,
    why_undefined,
    yes_or_no_tasks,
)
from endostride.report.results import Results, View
from endostride.report.style import (
    empty_figure,
    full_width,
    grow,
    legend_under,
    line_style,
    panels,
)
from endostride.report.summary import Key
from endostride.report.table import number
from endostride.report.views.scores import shown_differences
from endostride.study.record import combined
from endostride.tasks.predictions import from_table
from endostride.tasks.task import Task

_STEPS = np.linspace(0, 1, 401)


class _Panel(NamedTuple):
    title: str
    keys: dict[str, Key]
    """The results to draw, by their names in the legend."""
    is_roc: bool = True


def _rankings(task: Task, table: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields labels and scores [N] of each class against the rest, over all folds together."""
    if table.empty:
        return
    folds = [from_table(fold, task.kind, ()) for _, fold in table.groupby("fold", sort=False)]
    p = on_one_scale(folds)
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


def _tables(results: Results, key: Key) -> list[list[pd.DataFrame]]:
    """Returns the predictions behind a number: for each column that it averages, each seed's."""
    cells = combined(key.cell, results.config.compared_strides)
    return [results.predictions(key.in_cell(cell)) for cell in cells]


def _draw(results: Results, task: Task, shown: Sequence[_Panel]) -> Figure:
    side = min(2.4, full_width() / max(2, len(shown)))
    figure, grid = panels(1, len(shown), side + 0.15)
    for axes, (title, keys, is_roc) in zip(grid[0], shown, strict=True):
        legend = {}
        for place, (name, key) in enumerate(keys.items()):
            if math.isnan(results.mean(key)):
                continue
            columns = _tables(results, key)
            by_column = [[mean_curve(task, seed, is_roc) for seed in seeds] for seeds in columns]
            lines = np.mean(by_column, axis=0)
            if np.isnan(lines).all():
                continue
            style = line_style(place)
            if task.kind == "binary":
                area = key._replace(metric="auroc" if is_roc else "average_precision")
                name += f": {number(results.mean(area))}"
            start = [0] if is_roc else []
            (legend[name],) = axes.plot([*start, *_STEPS], [*start, *lines.mean(axis=0)], **style)
            axes.fill_between(
                _STEPS, lines.min(0), lines.max(0), color=style["color"], alpha=0.18, lw=0
            )
            if not is_roc:
                share = np.mean([target.mean() for target, _ in _rankings(task, columns[0][0])])
                axes.axhline(share, color=style["color"], ls=":", lw=0.7)
        if not legend:
            return empty_figure(why_undefined(results, next(iter(keys.values()))))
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
    return figure


def _on_own_clips(results: Results, task: Task, protocol: str) -> dict[str, Key]:
    """Returns the results of the lines that Table 1 compares, by name."""
    views = dict.fromkeys([*results.subjects, *(other for _, other in shown_differences(results))])
    name_of = short_name if len(views) == len(results.subjects) else Results.name
    metric = "auroc" if task.kind == "binary" else task.metric
    return {name_of(results, v): results.key(v, task.name, protocol, metric) for v in views}


def curves(results: Results) -> Figure:
    """Draws the primary probe's curves, on the clips of the primary comparison."""
    task = first_task(results)
    headline = results.headline
    if headline.protocol in results.study.probes:
        keys = _on_own_clips(results, task, headline.protocol)
    else:
        metric = "auroc" if task.kind == "binary" else task.metric
        rows = [view.row for view in results.subjects]
        rows += [side.row for side in results.primary or ()]
        keys = {results.name(View(row)): headline._replace(row=row, metric=metric) for row in rows}
    return _draw(results, task, [_Panel("ROC", keys), _Panel("Precision and recall", keys, False)])


def anomaly_roc(results: Results) -> Figure:
    """Draws the ROC curve of each distance, as the stride paper does: each on its own clips."""
    if not (tasks := yes_or_no_tasks(results)):
        return empty_figure("Anomaly scores need a yes/no label.")
    shown = [
        _Panel(f"{name.title()} distance", _on_own_clips(results, tasks[0], name))
        for name in distances_of(results)
    ]
    return _draw(results, tasks[0], shown)
