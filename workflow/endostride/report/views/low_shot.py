"""Makes the table and the figure of each score against the share of labelled patients.

A draw is one random choice of the training patients for a share, and all encoders get the same
draws. An entry is one planned fit of a probe, and its `subset` holds its share and draw. An
`Address` names a line (an encoder at one stride), a column (a task with a probe and a metric), or
the score where they meet.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.report.captions import has_seeds, own_clips
from endostride.report.naming import difference_name
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.score_rows import shown_differences
from endostride.report.style import (
    MARKERS,
    empty_figure,
    flowing,
    legend_below,
    line_style,
    say_why_empty,
    wrapped,
)
from endostride.report.table import Table
from endostride.report.wording import capital, counted, counted_range
from endostride.study.address import Address

_NOT_RUN = "Not run: it needs evaluate.low_shot."


def _fractions(results: Results) -> list[float]:
    """Returns the shares that were drawn, from the smallest; and then 1, if there are any."""
    drawn = {entry.subset.fraction for entry in results.study.entries if entry.subset.is_shared}
    return [*sorted(drawn), 1] if drawn else []


def _curves(results: Results, column: Address) -> dict[Address, list[Address]]:
    """Returns the score of each line at each share. Lines that are not run are left out."""
    curves = {}
    for line in results.lines:
        whole = results.address(line, column)
        if results.is_run(whole):
            curves[line] = [whole._replace(fraction=share) for share in _fractions(results)]
    return curves


def _title(results: Results, column: Address) -> str:
    """Returns a column's task and probe in words."""
    return f"{results.shown(column.task)}, {results.study.probes[column.protocol]}"


def _about_runs(results: Results) -> str:
    """Returns what each mean is over, such as "3 draws of the patients and the seeds"."""
    draws = len({entry.subset.draw for entry in results.study.entries if entry.subset.is_shared})
    seeds = " and the seeds" if has_seeds(results) else ""
    return f"{counted(draws, 'draw')} of the {results.noun}s{seeds}"


def _about_sizes(results: Results, task: str) -> str:
    """Says how many patients each share is, since a small share is rounded far."""
    counts = results.metrics.query("metric == 'training_patients'")
    counts = counts[counts["task"] == task]
    sizes = [
        f"{100 * share:g}% is {counted_range(rows['value'].astype(int), results.noun)}"
        for share, rows in counts.groupby("fraction")
    ]
    return f"For {results.shown(task)}, {'; '.join(sizes)}." if sizes else ""


def table(results: Results) -> Table:
    """Returns a column for each share, and a group of rows for each task and probe."""
    fractions = _fractions(results)
    subject = f"Test scores with a share of the labelled training {results.noun}s"
    headings = [f"{100 * fraction:g}%" for fraction in fractions]
    found = Table("low_shot", f"{subject}.", ["Encoder", *headings])
    if not fractions:
        found.note(_NOT_RUN)
        return found
    numbers = Numbers(results, found)
    for column in results.shown_columns:
        curves = _curves(results, column)
        rows = [[capital(f"{_title(results, column)} ({results.metric_title(column)})")]]
        for line, scores in curves.items():
            rows.append([results.name(line), *map(numbers.fixed, scores)])
            intervals = [numbers.interval(score) for score in scores]
            if any(intervals):
                rows.append(["95% interval", *intervals])
        for line, other in shown_differences(results):
            if line in curves:
                label = f"Δ ({difference_name(results, line, other)})"
                rows += numbers.difference_rows([label], curves[line], other)
        found.sections.append(rows)
    numbers.finish(f"{subject},")
    found.note(
        f"A share's score is the mean over {_about_runs(results)}. All encoders get the same "
        f"draws. The validation {results.noun}s keep their labels. No difference at a share gets "
        "a verdict."
    )
    if results.study.own_rows:
        found.note("Pre-training is the same at every share.")
    for task in results.study.tasks:
        found.note(_about_sizes(results, task))
    return found


def figure(results: Results) -> Figure:
    """Draws a panel for each task and probe, and in it a curve for each encoder."""
    fractions = _fractions(results)
    columns = results.shown_columns
    if not (fractions and columns):
        return empty_figure(_NOT_RUN)
    drawn, grid = flowing(len(columns), 1.5, 1.8)
    legend: dict[str, Any] = {}
    for axes, column in zip(grid, columns, strict=True):
        axes.set_title(wrapped(_title(results, column), 1.4))
        curves = _curves(results, column)
        if all(np.isnan(results.mean(score)) for scores in curves.values() for score in scores):
            say_why_empty(axes, "undefined")
            continue
        for line, scores in curves.items():
            legend[results.name(line)] = _draw_curve(axes, results, line, scores)
            trivial = results.trivial(scores[-1])
            legend["constant answer"] = axes.axhline(trivial, color="0.45", ls=":", lw=0.9)
        axes.set(xlim=(0, 106), xticks=[0, 25, 50, 75, 100], ylabel=results.metric_title(column))
        axes.set_xlabel(f"Labelled {results.noun}s (%)")
    if legend:
        legend["constant answer"] = legend.pop("constant answer")  # It goes last.
    legend_below(drawn, legend)
    return drawn


def _draw_curve(axes: Axes, results: Results, line: Address, scores: list[Address]) -> Any:
    """Draws one encoder's means, each with its interval as a bar. Returns the curve."""
    place = results.lines.index(line)
    style = line_style(place)
    # Each curve is moved a little, so that the bars do not hide one another.
    shift = min(1.5, 6 / len(results.lines)) * (place - (len(results.lines) - 1) / 2)
    shares = [100 * score.fraction + shift for score in scores]
    intervals = [results.interval(score) for score in scores]
    low = [interval.low for interval in intervals]
    high = [interval.high for interval in intervals]
    axes.vlines(shares, low, high, color=style["color"], lw=0.6)
    means = [results.mean(score) for score in scores]
    (curve,) = axes.plot(shares, means, marker=MARKERS[place % len(MARKERS)], ms=3, **style)
    return curve


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return (
        f"Each score against the share of the labelled training {results.noun}s, as the mean over "
        f"{_about_runs(results)}. Bars are 95% intervals, where there are any. The curves are "
        f"moved sideways a little, to keep the bars apart.{own_clips(results)}"
    )
