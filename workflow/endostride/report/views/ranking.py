"""Shows the encoders' mean ranks over all tasks: as a table with their scores, and as a figure.

An `Address` names a row (an encoder), a column (a task with a probe and a metric), or the score
where they meet. A `Place` is one encoder's row of ranking.csv.
"""

import math
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from endostride.datasets.fingerprints import sampled_part
from endostride.formats.encoder import read_card
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.results import Results
from endostride.report.score_rows import seeing_stills_repeated
from endostride.report.standings import (
    Place,
    about_clips,
    counted_columns,
    places,
    ranked_places,
    scope,
    share,
    with_interval,
)
from endostride.report.style import (
    COLOURS,
    MARKERS,
    empty_figure,
    full_width,
    height_of,
    legend_below,
    panels,
    wrapped,
)
from endostride.report.table import Table
from endostride.report.wording import counted, joined
from endostride.study.address import Address
from endostride.study.ranking import has_ranking, ranked_tasks

_ONE_TASK = "There is no ranking: it needs several tasks with labels."
_SEEN = "(seen)"
_TEXT_HEIGHT = 0.5
"""What the ticks and the label of an axis take, in inches."""


def table(results: Results) -> Table:
    """Returns a row for each encoder, with its mean rank and the scores behind that."""
    if not has_ranking(results.study):
        return Table("ranking", "The encoders' ranks.", ["Encoder"], notes=[_ONE_TASK])
    everyone = places(results)
    columns = counted_columns(results)
    has_intervals = not math.isnan(everyone[0].first)
    header = ["Encoder", "Mean rank"]
    if has_intervals:
        header = ["Encoder", "Mean rank\n[95% interval]", "First"]
    found = Table("ranking", "", header + [_heading(results, column) for column in columns])
    _explain_ranks(results, found, everyone)

    numbers = Numbers(results, found)
    seen = _seen_tasks(results)
    ranked: list[list[str]] = []
    unranked: list[list[str]] = []
    for place in everyone:
        cells = [results.name(place.row), with_interval(place) if place.is_ranked else "unranked"]
        if has_intervals:
            cells.append(share(place.first))
        for column in columns:
            has_seen = column.task in seen.get(place.row, ())
            cells.append(_score(numbers, column.in_row(place.row), has_seen))
        (ranked if place.is_ranked else unranked).append(cells)
    found.sections = [section for section in (ranked, unranked) if section]

    found.note(about_clips(results))
    for column in columns:
        metric = results.metric(column)
        if metric and not metric.higher_is_better:
            found.note(f"In {metric.title}, lower is better.")
    if repeated := seeing_stills_repeated(results):
        found.note(f"A video encoder sees each still image repeated: {joined(repeated)}.")
    for caveat in results.caveats:
        found.note(caveat)
    numbers.finish(f"Mean ranks over {counted(len(columns), 'task')}, and the scores")
    return found


def _heading(results: Results, column: Address) -> str:
    """Returns a column's task, probe and metric, under its data set if there are several."""
    lines = [
        results.shown(column.task),
        results.probe_title(column.protocol),
        f"({results.metric_title(column)})",
    ]
    if len({index.name for index in results.indices.values()}) > 1:
        lines.insert(0, results.shown(results.indices[column.task].name))
    return "\n".join(lines)


def _explain_ranks(results: Results, found: Table, everyone: Sequence[Place]) -> None:
    """Notes what the ranks mean, and why any rank, interval or task is missing."""
    best = everyone[0]
    if best.is_ranked:
        within = " Ranks are averaged within a data set first." if len(best.by_dataset) > 1 else ""
        found.note(f"Rank 1 is the best.{within}")
    if not math.isnan(best.first):
        found.note("First is the share of the resamples in which it has the best mean rank.")
    if best.is_ranked and best.rank.note:
        lacking = "No interval" if math.isnan(best.first) else "No leader can be named"
        found.note(f"{lacking}: {best.rank.note}.")

    names_by_reason: dict[str, list[str]] = {}
    for place in everyone:
        if not place.is_ranked:
            names_by_reason.setdefault(place.rank.note, []).append(results.name(place.row))
    for reason, names in names_by_reason.items():
        found.note(f"Unranked, {joined(names)}: {reason}.")
    scored = {column.task for column in counted_columns(results)}
    for task in ranked_tasks(results.study):
        if task.name not in scored:
            found.note(f"{results.shown(task.name)} is left out: no encoder has a score on it.")


def _score(numbers: Numbers, address: Address, has_seen: bool) -> str:
    """Returns one cell, with its mark if the encoder was pre-trained on the task's data set."""
    results = numbers.results
    if not all(map(results.is_run, results.terms(address))):
        return NOT_RUN
    if not has_seen:
        return numbers.score(address)
    numbers.table.note(
        f"{_SEEN} It was pre-trained on this data set, though not on the test {results.noun}s. "
        "Encoders from other sources do not record what they saw, and get no mark."
    )
    return f"{numbers.score(address)} {_SEEN}"


def _seen_tasks(results: Results) -> dict[Address, set[str]]:
    """Returns for each encoder the tasks on whose data set it was pre-trained.

    It goes by the videos' content, since two studies may give one name to different data.
    """
    of_task = {
        name: {sampled_part(video.fingerprint) for video in index.videos}
        for name, index in results.indices.items()
    }
    tasks = {}
    for row, folders in results.study.encoders().items():
        card = read_card(next(iter(folders)))
        seen = {sampled_part(video.fingerprint) for video in card.seen}
        tasks[row] = {name for name, videos in of_task.items() if not seen.isdisjoint(videos)}
    return tasks


def figure(results: Results) -> Figure:
    """Draws each mean rank with its interval, and beside it how often the encoder is first."""
    if not has_ranking(results.study):
        return empty_figure(_ONE_TASK)
    ranked = ranked_places(results)
    if not ranked:
        return empty_figure("Fewer than two encoders have a score on every task.")
    names = [wrapped(results.name(place.row), 0.35 * full_width()) for place in ranked]
    widths = [1] if math.isnan(ranked[0].first) else [2, 1]
    height = len(names) * (height_of(names) + 0.14) + _TEXT_HEIGHT
    drawn, grid = panels(1, len(widths), height, width_ratios=widths, sharey=True)

    of_ranks = grid[0, 0]
    of_ranks.set_yticks(range(len(names)), names)
    of_ranks.set_ylim(len(names) - 0.4, -0.5)
    _draw_mean_ranks(of_ranks, ranked)
    if len(ranked[0].by_dataset) > 1:
        marks = _draw_datasets(of_ranks, ranked)
        legend_below(drawn, {results.shown(name): mark for name, mark in marks.items()})
    if len(widths) > 1:
        _draw_first(grid[0, 1], ranked)
    return drawn


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    ranked = ranked_places(results)
    if not ranked:
        return "No encoder is ranked."
    text = f"Each encoder's mean rank over {scope(results)}."
    if len(ranked[0].by_dataset) > 1:
        text += " Open marks show its rank on each data set."
    if math.isnan(ranked[0].first):
        return f"{text} There are no intervals: {ranked[0].rank.note}."
    return (
        f"{text} Lines are 95% intervals. On the right is the share of the resamples in which it "
        "has the best mean rank."
    )


def _draw_mean_ranks(axes: Axes, ranked: Sequence[Place]) -> None:
    for line, place in enumerate(ranked):
        axes.plot([place.rank.low, place.rank.high], [line, line], color="black", lw=1)
        axes.plot(place.rank.mean, line, color="black", marker="o", ms=4)
    axes.set_xlim(0.8, len(ranked) + 0.2)
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True))
    axes.set_xlabel("Mean rank (1 is the best)")


def _draw_datasets(axes: Axes, ranked: Sequence[Place]) -> dict[str, Artist]:
    """Draws each data set's rank just under the mean rank. Returns each one's mark, by its name."""
    datasets = list(ranked[0].by_dataset)
    marks: dict[str, Artist] = {}
    for number, dataset in enumerate(datasets):
        # Equal ranks would hide one another.
        offset = 0.2 + 0.25 * number / len(datasets)
        (marks[dataset],) = axes.plot(
            [place.by_dataset[dataset] for place in ranked],
            [line + offset for line in range(len(ranked))],
            linestyle="none",
            marker=MARKERS[(number + 1) % len(MARKERS)],
            color=COLOURS[number % len(COLOURS)],
            markerfacecolor="none",
            markeredgewidth=0.7,
            ms=3.5,
        )
    return marks


def _draw_first(axes: Axes, ranked: Sequence[Place]) -> None:
    shares = [place.first for place in ranked]
    bars = axes.barh(range(len(ranked)), shares, height=0.5, color="0.6")
    axes.bar_label(bars, list(map(share, shares)), padding=2)
    axes.set_xlim(0, 1)
    axes.set_xticks([0, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0)
    axes.set_xlabel("First")
