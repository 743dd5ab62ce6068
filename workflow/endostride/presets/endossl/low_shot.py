"""Tests the paper's claim that MSN with half of the labels does as well as supervision with all.

A row is one encoder of Table 1, and an `Address` names one of its scores. The address's `protocol`
is the probe, and its `fraction` the share of the training videos whose labels the probe had. A draw
is one random choice of those videos. F-F1 is the macro F1 over all frames. The margin is the
difference that is too small to matter.
"""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.metrics.intervals import Interval
from endostride.presets.endossl.comparisons import HALF, protocol_on_boxes
from endostride.presets.endossl.rows import about_folds, rows_of, score_of
from endostride.report.catalogue import has_low_shot
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.style import MARKERS, flowing, legend_below, line_style, say_why_empty
from endostride.report.table import Table, number
from endostride.report.verdicts import how_to_settle, stated, verdict
from endostride.report.views import low_shot as of_shared_draws
from endostride.study.address import Address, Comparison, column

_PANELS = {
    "Phases, frame by frame": column("phases", ""),
    "Phases, MS-TCN": column("phases", "temporal"),
    "Polyp type": column("polyps", ""),
}
"""The task and the probe of each panel of the figure, by its title. Where no probe is named, a
supervised row is fine-tuned and any other has a linear probe."""


def _pairs(results: Results) -> list[Comparison]:
    """Returns each share of MSN against the supervised row with all labels."""
    compared = results.study.comparisons
    pairs = [pair for pair in compared if pair.first.fraction != pair.second.fraction]
    pairs.sort(key=lambda pair: (pair.first.task, pair.first.protocol, pair.first.fraction))
    return [pair.with_both(metric="f_f1") for pair in pairs]


def _side(results: Results, address: Address) -> str:
    """Returns the name of one side of a comparison: its encoder, and its probe in brackets."""
    return f"{results.name(address.row)} ({results.study.probes[address.protocol]})"


def _labelled_videos(results: Results, address: Address) -> str:
    """Returns how many videos a fit had labels of, as the mean over draws and folds."""
    val = sum(video.split == "val" for video in results.indices[address.task].videos)
    folds = results.study.folds or [""]
    counts = (address._replace(metric="training_videos", fold=fold) for fold in folds)
    return number(val + fmean(map(results.mean, counts)), 0)


def table(results: Results) -> Table:
    """Returns a row for each share, and a group of rows for each task and probe."""
    found = Table(
        "fewer_labels",
        "MSN with a share of the training videos, against the supervised baseline with all of them "
        f"(F-F1, %) on {results.data_name()}{about_folds(results)}.",
        ["Share", "Labelled videos,\nwith val", "F-F1", "Δ", "95% interval of Δ"],
    )
    numbers = Numbers(results, found, per_cent=True)
    sections: dict[str, list[list[str]]] = {}
    for ours, theirs in _pairs(results):
        title = f"{results.shown(ours.task)}: {_side(results, ours)} − {_side(results, theirs)}"
        videos = f"{_labelled_videos(results, ours)} of {_labelled_videos(results, theirs)}"
        cells = [numbers.score(ours), *numbers.difference(ours, theirs)]
        sections.setdefault(title, [[title]]).append([f"{100 * ours.fraction:g}%", videos, *cells])
    found.sections = list(sections.values())
    if not sections:
        found.note("Not run: it needs msn.low_shot, an MSN row and a supervised one.")
        return found
    found.note("The shares use the first seed's encoder.")
    if results.config.msn.low_shot.draws > 1:
        found.note("± is the SD over draws of the videos.")
    if results.study.folds:
        found.note("The numbers of videos differ a little from fold to fold.")
    return found


def half_the_labels(results: Results) -> Iterator[str]:
    """Yields the answer to the paper's claim, for each task and probe."""
    for ours, theirs in _pairs(results):
        if ours.fraction != HALF:
            continue
        gap = results.difference(ours, theirs)
        enough = "Half of the labels are enough here"
        meaning = {
            "better": f"{enough}.",
            "equivalent": f"{enough}: the two are equivalent, at a margin of {gap.margin:g}.",
            "not worse": f"{enough}: a loss as large as the margin of {gap.margin:g} is ruled out.",
            "worse": "Half of the labels do worse here.",
            "inconclusive": _inconclusive(results, gap),
            "": f"It cannot be tested: {gap.note}.",
        }[verdict(results, ours, theirs)]
        yield (
            f"{results.shown(ours.task)}: the F-F1 of {_side(results, ours)} with half of the "
            f"training videos, minus that of {_side(results, theirs)} with all, is {stated(gap)}. "
            f"{meaning}"
        )


def _inconclusive(results: Results, gap: Interval) -> str:
    """Says that the claim stays open, and what would settle it."""
    sentences = ["This is inconclusive, which does not show that the two are equal."]
    if math.isnan(gap.margin):
        sentences.append("To test whether half do as well, set statistics.margin.")
    sentences.append(how_to_settle(results, gap))
    if math.isfinite(gap.seeds_needed):
        sentences.append("The half then needs as many draws, in msn.low_shot.draws.")
    return " ".join(filter(None, sentences))


def figure(results: Results) -> Figure:
    """Draws the paper's curves; or with `evaluate.low_shot`, those of every row and probe."""
    if has_low_shot(results.study):
        return of_shared_draws.figure(results)
    shown = {title: panel for title, panel in _PANELS.items() if panel.task in results.indices}
    drawn, grid = flowing(len(shown), 1.3, 1.6, sharey=True)
    legend: dict[str, Any] = {}
    for axes, (title, panel) in zip(grid, shown.items(), strict=True):
        axes.set_title(title)
        legend |= _draw_panel(axes, results, panel)
    grid[0].set_ylabel("F-F1 (%)")
    note = "Bars: SD over draws of the videos; at 100%, over seeds, if there are several."
    legend_below(drawn, legend, note)
    return drawn


def _draw_panel(axes: Axes, results: Results, panel: Address) -> dict[str, Any]:
    """Draws a curve for each row that has one. Returns the entries of the legend."""
    shares = [*sorted(results.config.msn.low_shot.shares), 1]
    legend: dict[str, Any] = {}
    for row in rows_of(results):
        score = score_of(row, panel.task, panel.protocol or protocol_on_boxes(row))
        runs = pd.concat(results.runs(score._replace(fraction=share)) for share in shares)
        if runs["fraction"].nunique() < 2:
            continue
        points = (100 * runs["value"]).groupby(100 * runs["fraction"]).agg(["mean", "std"])
        is_supervised = row.family == "supervised"
        name = results.shown(row.encoder)
        style = line_style(int(is_supervised))
        style |= {"marker": MARKERS[is_supervised], "ms": 3, "elinewidth": 0.7}
        curve = axes.errorbar(points.index, points["mean"], points["std"], **style)
        legend[f"Supervised ({name})" if is_supervised else name] = curve
        trivial = 100 * results.trivial(score)
    if not legend:
        say_why_empty(axes, "Not run (msn.low_shot)")
        return {}
    legend["Commonest class"] = axes.axhline(trivial, color="0.45", ls=":", lw=0.9)
    axes.set(xticks=[0, 50, 100], xlim=(0, 105), ylim=(0, 102), xlabel="Training videos (%)")
    return legend


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    if has_low_shot(results.study):
        return of_shared_draws.caption(results)
    return "The score with a share of the training videos. The validation videos stay whole."
