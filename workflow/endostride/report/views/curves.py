"""Draws the primary probe's ROC and precision-recall curves.

An `Address` names a score, a line (an encoder at one stride) or a row (the encoder alone).
`results.subjects` are the lines that the study is about, and `results.headline` is the first side
of the primary comparison. That may be in the matrix, where every encoder is scored on the same
clips of every stride. Else each encoder is scored on its own clips: those of its line's stride.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.metrics.folds import on_one_scale
from endostride.report.captions import bands, own_clips
from endostride.report.naming import is_in_matrix, shared_clips, short_name, why_undefined
from endostride.report.results import Results
from endostride.report.score_rows import shown_differences
from endostride.report.style import empty_figure, full_width, grow, legend_under, line_style, panels
from endostride.report.table import number
from endostride.study.address import Address, column
from endostride.tasks.predictions import from_table
from endostride.tasks.task import Task

_STEPS = np.linspace(0, 1, 401)
"""The false positive rates, or the recalls, at which every curve is drawn."""


class CurvePanel(NamedTuple):
    """One panel of curves."""

    title: str
    scores: dict[str, Address]
    """The results to draw, by their names in the legend."""
    is_roc: bool = True


def figure(results: Results) -> Figure:
    """Draws both kinds of curve, on the clips of the primary comparison."""
    task = results.study.first_task
    if not task.target_kind.has_classes:
        return empty_figure("These curves need a task with classes.")
    headline = results.headline
    if is_in_matrix(results, headline):
        rows = [line.row for line in (*results.subjects, *(results.primary or ()))]
        scores = {results.name(row): headline.in_row(row).by(task.ranking_metric) for row in rows}
    else:
        scores = on_own_clips(results, task, headline.protocol)
    shown = [CurvePanel("ROC", scores), CurvePanel("Precision and recall", scores, is_roc=False)]
    return draw(results, task, shown)


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    task = results.study.first_task
    headline = results.headline
    text = (
        f"ROC and precision–recall curves of the {results.probe_title(headline.protocol)} probe "
        f"for {results.shown(task.name)}"
    )
    caveat = own_clips(results)
    if is_in_matrix(results, headline):
        text += f", {shared_clips(results, headline.eval_stride)}"
        caveat = ""
    if task.target_kind.is_yes_or_no:
        text += ". The legends give AUROC and average precision."
    else:
        text += ", as the mean over classes."
    return f"{text} Dotted lines are chance.{bands(results)}{caveat}"


def on_own_clips(results: Results, task: Task, protocol: str) -> dict[str, Address]:
    """Returns the results of the lines that the main table compares, by name."""
    compared = (pair.second for pair in shown_differences(results))
    lines = dict.fromkeys([*results.subjects, *compared])
    name_of = short_name if len(lines) == len(results.subjects) else Results.name
    shown = column(task.name, protocol, task.ranking_metric)
    return {name_of(results, line): results.address(line, shown) for line in lines}


def _rankings(task: Task, table: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields labels and scores [N] of each class against the rest, over all folds together."""
    if table.empty:
        return
    folds = [from_table(fold, task.kind) for _, fold in table.groupby("fold", sort=False)]
    predictions = on_one_scale(folds)
    kind = task.target_kind
    numbers = [1] if kind.is_yes_or_no else range(len(predictions.classes))
    for which in numbers:
        if kind.has_several_labels:
            target = predictions.target[:, which]
        else:
            target = (predictions.target == which).astype(float)
        known = ~np.isnan(target)
        if len(set(target[known])) > 1:
            yield target[known], predictions.scores[known, which]


def mean_curve(task: Task, table: pd.DataFrame, is_roc: bool) -> np.ndarray:
    """Returns the mean over classes of the curve at `_STEPS`. NaN if no class has both sides."""
    # Here, since the jobs that only want this figure's caption would wait a second for it.
    from sklearn.metrics import precision_recall_curve, roc_curve

    found = []
    for target, score in _rankings(task, table):
        if is_roc:
            false_positives, true_positives, _ = roc_curve(target, score)
            found.append(np.interp(_STEPS, false_positives, true_positives))
        else:
            precision, recall, _ = precision_recall_curve(target, score)
            # By rising recall, without the point at zero; and in steps, as average precision is.
            found.append(precision[-2::-1][np.searchsorted(recall[-2::-1], _STEPS)])
    return np.mean(found, axis=0) if found else np.full(len(_STEPS), np.nan)


def draw(results: Results, task: Task, shown: Sequence[CurvePanel]) -> Figure:
    """Draws these panels side by side."""
    side = min(2.4, full_width() / max(2, len(shown)))
    drawn, grid = panels(1, len(shown), side + 0.15)
    heights = []
    for axes, panel in zip(grid[0], shown, strict=True):
        legend: dict[str, Any] = {}
        for place, (name, address) in enumerate(panel.scores.items()):
            if not math.isnan(results.mean(address)):
                legend |= _draw_curve(axes, results, address, panel.is_roc, name, line_style(place))
        if not legend:
            return empty_figure(why_undefined(results, next(iter(panel.scores.values()))))
        if panel.is_roc:
            axes.plot([0, 1], [0, 1], color="0.45", ls=":", lw=0.7)
            axes.set(xlabel="False positive rate", ylabel="True positive rate")
        else:
            axes.set(xlabel="Recall", ylabel="Precision")
        axes.set(title=panel.title, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], ylim=(-0.03, 1.03))
        heights.append(legend_under(axes, legend, side - 0.25, 0.33))
    grow(drawn, max(heights))
    return drawn


def _draw_curve(
    axes: Axes, results: Results, address: Address, is_roc: bool, name: str, style: dict[str, Any]
) -> dict[str, Any]:
    """Draws one result's mean over its seeds, and their range. Returns its entry of the legend."""
    task = results.study.tasks[address.task]
    # A result may be the mean of two columns of the matrix.
    by_term = [results.predictions(term) for term in results.terms(address)]
    curves = [[mean_curve(task, seed, is_roc) for seed in seeds] for seeds in by_term]
    by_seed = np.mean(curves, axis=0)
    if np.isnan(by_seed).all():
        return {}
    if task.target_kind.is_yes_or_no:
        area = address.by("auroc" if is_roc else "average_precision")
        name += f": {number(results.mean(area))}"
    origin = [0] if is_roc else []
    (line,) = axes.plot([*origin, *_STEPS], [*origin, *by_seed.mean(axis=0)], **style)
    colour = style["color"]
    axes.fill_between(_STEPS, by_seed.min(0), by_seed.max(0), color=colour, alpha=0.18, lw=0)
    if not is_roc:
        prevalence = np.mean([target.mean() for target, _ in _rankings(task, by_term[0][0])])
        axes.axhline(prevalence, color=colour, ls=":", lw=0.7)
    return {name: line}
