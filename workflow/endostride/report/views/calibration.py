"""Draws how often an answer is right against the probability that it was given.

A line is an encoder at one stride, and an `Address` names one of its scores. `results.elsewhere`
holds the results at each other hospital.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve

from endostride.report.captions import first_seed
from endostride.report.fits import PROBABILITY
from endostride.report.operating_point import classifying_probes, labelled_first
from endostride.report.results import Results
from endostride.report.style import (
    MARKERS,
    abreast,
    empty_figure,
    flowing,
    full_width,
    grow,
    legend_under,
    line_style,
    say_why_empty,
    wrapped,
)
from endostride.report.table import number
from endostride.report.views.curves import on_own_clips
from endostride.study.address import Address
from endostride.tasks.predictions import from_table
from endostride.tasks.task import Task

_BINS = 10
_LEAST_WIDTH = 1.4
_HEIGHT = 1.8
_MOST_PANELS = 6
"""More would not fit on a page."""


def _panels(results: Results) -> Iterator[tuple[Results, Task, str]]:
    """Yields each task with classes and its first probe, on the test and on each external set."""
    tasks = [task for task in results.study.tasks.values() if task.target_kind.has_classes]
    for task in labelled_first(tasks):
        externals = {cell.external for cell in results.entries if cell.task == task.name}
        for external in sorted(externals):
            for protocol in classifying_probes(results, task)[:1]:
                yield results.within(external=external), task, protocol


def figure(results: Results) -> Figure:
    """Draws a panel for each task and place, with a curve for each encoder that is compared."""
    shown = list(_panels(results))[:_MOST_PANELS]
    if not shown:
        return empty_figure("Calibration needs a task with classes, and a probe that answers it.")
    drawn, grid = flowing(len(shown), _LEAST_WIDTH, _HEIGHT)
    columns = abreast(len(shown), _LEAST_WIDTH)
    width = full_width() / columns - 0.3
    heights = [0.0]
    for axes, (scoped, task, protocol) in zip(grid, shown, strict=True):
        title = f"{results.shown(task.name)}, {results.study.probes[protocol]} probe"
        if scoped.external:
            title += f", external {results.shown(scoped.external)}"
        axes.set_title(wrapped(title, width))
        if legend := _draw_panel(axes, scoped, task, protocol):
            heights.append(legend_under(axes, legend, width, 0.33))
        else:
            say_why_empty(axes, "Undefined: no probe could be fitted and calibrated.")
    grow(drawn, max(heights) * math.ceil(len(shown) / columns))
    return drawn


def _draw_panel(axes: Axes, results: Results, task: Task, protocol: str) -> dict[str, Any]:
    """Draws the first seed's curve of each encoder. Returns the entries of the legend."""
    legend = {}
    for place, (name, address) in enumerate(on_own_clips(results, task, protocol).items()):
        happened, probability = outcomes(task, _tested(results, address))
        if not len(happened):
            continue
        observed, predicted = calibration_curve(
            happened, probability, n_bins=_BINS, strategy="quantile", pos_label=1
        )
        style = line_style(place)
        style.update(marker=MARKERS[place % len(MARKERS)], ms=3)
        if task.target_kind.is_yes_or_no:
            brier = address.by("brier")
            name += f": {number(results.mean(brier))} ({number(results.trivial(brier))})"
        (legend[name],) = axes.plot(predicted, observed, clip_on=False, **style)
    if legend:
        axes.plot([0, 1], [0, 1], color="0.45", ls=":", lw=0.7)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], box_aspect=1)
        if task.target_kind.has_thresholds:
            axes.set(xlabel="Probability of yes", ylabel="Share that is positive")
        else:
            axes.set(xlabel="Probability of the answer", ylabel="Share that is right")
    return legend


def _tested(results: Results, address: Address) -> pd.DataFrame:
    """Returns the first seed's predictions at the place that `address` is of."""
    table = next(iter(results.predictions(address)), pd.DataFrame())
    if address.external and len(table):
        videos = results.indices[address.task].tested(address.external)
        table = table[table["video"].isin([video.name for video in videos])]
    return table


def outcomes(task: Task, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Returns whether each predicted event happened [M], as 1 or 0, and its probability [M].

    The event is yes, for every label of every sample; or else that the answered class is right.
    """
    if not len(table):
        return np.empty(0), np.empty(0)
    kind = task.target_kind
    predictions = from_table(table, task.kind)
    names = [f"{PROBABILITY}_{name}" for name in predictions.classes]
    probability = table.reindex(columns=[PROBABILITY] if kind.is_yes_or_no else names).to_numpy(
        float
    )
    if kind.has_thresholds:
        happened = predictions.target.astype(float).ravel()
        probability = probability.ravel()
    else:
        happened = (predictions.target == predictions.predicted).astype(float)
        probability = probability.max(axis=1)
    known = ~np.isnan(happened + probability)
    return happened[known].astype(int), probability[known]


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    kinds = [task.target_kind for _, task, _ in _panels(results)]
    text = (
        f"Calibration on the test {results.noun}s, in up to {_BINS} groups of samples by quantile "
        f"of the probability{first_seed(results)} The probabilities were calibrated on the "
        f"validation {results.noun}s, and true ones lie on the dotted line."
    )
    if any(kind.is_yes_or_no for kind in kinds):
        text += " Legends give the mean Brier score, and in brackets that of the prevalence alone."
    if any(kind.has_several_labels for kind in kinds):
        text += " The labels of a multilabel task are pooled."
    if len(kinds) > _MOST_PANELS:
        text += f" Only the first {_MOST_PANELS} of {len(kinds)} panels are drawn."
    return text
