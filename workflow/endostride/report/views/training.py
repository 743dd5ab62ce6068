"""Shows what pre-training cost, and what it gave: its speed, and the score along its steps.

A run's card is the description that is stored beside its weights. A checkpoint is the encoder as it
was at a share of the steps. A line is an encoder with the stride of its scored clips, and a
`CurvePoint` is one fit of a probe along a run.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from endostride.formats.encoder import read_card
from endostride.report.checkpoints import val_scores
from endostride.report.naming import short_name
from endostride.report.results import Results
from endostride.report.style import (
    MARKERS,
    empty_figure,
    flowing,
    legend_below,
    line_style,
    say_why_empty,
    wrapped,
)
from endostride.report.table import Table, number
from endostride.study.address import Address
from endostride.study.record import CurvePoint

_SLACK = 0.005
"""How far an axis may pass the limits of its metric, so that a marker there stays whole."""


def page(results: Results) -> list[Table]:
    """Returns a table with a row for each run, or nothing if no run was measured."""
    rows = []
    for row, folders in results.study.own_encoders().items():
        for folder, entry in folders.items():
            measured = read_card(folder).performance
            if not measured:
                continue
            run = f"{results.name(row)}, seed {entry.seed}"
            if entry.fold:
                run += f", fold {entry.fold}"
            precision = "bf16" if measured["bf16"] else measured.get("precision", "float32")
            rows.append(
                [
                    run,
                    f"{measured['processes']} × {measured['device']}, {precision}",
                    number(measured["clips_per_second"], 1),
                    f"{measured['data_wait_share']:.0%}",
                    number(measured["peak_host_mb"], 0),
                    number(measured["peak_gpu_mb"], 0),
                ]
            )
    if not rows:
        return []
    header = ["Run", "Device", "Samples/s", "Waiting\nfor data", "Peak host\nMB", "Peak GPU\nMB"]
    caption = "Pre-training, as measured in each run's last attempt."
    return [Table("training", caption, header, [rows])]


def curves(results: Results, task: str) -> dict[Address, pd.DataFrame]:
    """Returns each line's scores on val for one task, with a row for each step done.

    There is a column for each seed. A start that no seed changes is the same in all of them.
    """
    by_line: dict[Address, list[CurvePoint]] = {}
    for point in results.study.curves:
        if point.entry.cell.task == task:
            by_line.setdefault(point.entry.cell.line, []).append(point)
    return {line: _curve(results, points) for line, points in by_line.items()}


def _shown_score(points: Sequence[CurvePoint]) -> Address:
    """Returns the cell of these points, with the metric that their task's probe is tuned by."""
    entry = points[0].entry
    task = entry.task
    return entry.cell.by(task.merit if entry.decides else task.ranking_metric)


def _curve(results: Results, points: Sequence[CurvePoint]) -> pd.DataFrame:
    """Returns the scores of one line on one task, by step and by seed."""
    cards = {
        point.share: read_card(point.entry.encoder)
        for point in points
        if 0 < point.share < 1 and point.entry.encoder
    }
    step_at = {share: card.step for share, card in cards.items()}
    step_at |= {0: 0, 1: next(iter(cards.values())).steps}
    metric = _shown_score(points).metric
    seeds = {point.entry.seed for point in points if point.share}
    by_seed: dict[int | None, dict[int | None, float]] = {seed: {} for seed in seeds}
    for point in points:
        entry = point.entry
        operating_point = results.config.evaluate.operating_point
        scores, _ = val_scores(entry, results.index_of(entry.task), operating_point)
        for seed in seeds if entry.seed is None else [entry.seed]:
            by_seed[seed][step_at[point.share]] = scores[metric].value
    return pd.DataFrame(by_seed).sort_index()


def figure(results: Results) -> Figure:
    """Draws a panel for each task, and in it each encoder's score on val against its steps."""
    by_task: dict[str, list[CurvePoint]] = {}
    for point in results.study.curves:
        by_task.setdefault(point.entry.cell.task, []).append(point)
    if not by_task:
        return empty_figure("Not run: it needs pre-training, and evaluate.checkpoints.")
    drawn, grid = flowing(len(by_task), 1.5, 1.8)
    legend: dict[str, Any] = {}
    for axes, (task, points) in zip(grid, by_task.items(), strict=True):
        score = _shown_score(points)
        axes.set_title(
            wrapped(f"{results.shown(task)}, {results.probe_title(score.protocol)}", 1.4)
        )
        by_line = curves(results, task)
        if all(scores.isna().all(axis=None) for scores in by_line.values()):
            say_why_empty(axes, "undefined on val")
            continue
        for line, scores in by_line.items():
            name = short_name(results, line.at(line.eval_stride or line.own_stride))
            place = list(legend).index(name) if name in legend else len(legend)
            legend[name] = _draw_curve(axes, scores, place)
        axes.set(xlabel="Steps of pre-training", ylabel=f"{results.metric_title(score)} on val")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if metric := results.metric(score):
            # A flat curve at a perfect score would else get ticks that no score can reach.
            least, most = metric.limits
            axes.set_ylim(*np.clip(axes.get_ylim(), least - _SLACK, most + _SLACK))
    legend_below(drawn, legend)
    return drawn


def _draw_curve(axes: Axes, scores: pd.DataFrame, place: int) -> Any:
    """Draws the mean over the seeds, with their range as a band. Returns the curve."""
    style = line_style(place)
    low = scores.min(axis=1)
    high = scores.max(axis=1)
    axes.fill_between(scores.index, low, high, color=style["color"], alpha=0.18, lw=0)
    marker = MARKERS[place % len(MARKERS)]
    (curve,) = axes.plot(scores.mean(axis=1, skipna=False), marker=marker, ms=3, **style)
    return curve


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    study = results.study
    fold = f" of fold {study.folds[0]}" if study.folds else ""
    text = f"The score on the validation {results.noun}s{fold}, against the steps of pre-training."
    if any(point.share == 0 for point in study.curves):
        text += " Step 0 is the network that pre-training began from."
    if len(study.seeds) > 1:
        text += " Lines are the mean over the seeds, and bands show their range."
    return (
        f"{text} The same {results.noun}s choose each probe's settings, so these scores are a "
        "little optimistic. An earlier point is no shorter run: its learning rate had not decayed."
    )
