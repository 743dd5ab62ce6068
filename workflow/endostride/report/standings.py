"""Reads ranking.csv, and puts it into words: for the report's opening, the methods and the macros.

An `Address` names a row (an encoder), or a column (a task with a probe and a metric). A `Place` is
one encoder's row of ranking.csv. The matrix scores every encoder at every stride, on shared clips.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from endostride.formats.results import read_results
from endostride.metrics.intervals import Interval
from endostride.metrics.ranks import LEADS_FROM, RESAMPLES
from endostride.report.methods.sentences import cite, sentence
from endostride.report.naming import shared_clips
from endostride.report.ranking import RANK_ON
from endostride.report.results import Results
from endostride.report.table import bounds, number
from endostride.report.wording import counted, joined
from endostride.study.address import MEAN, Address
from endostride.study.ranking import RANKING, has_ranking, ranked_columns

RANK_DIGITS = 2


class Place(NamedTuple):
    """Where one encoder stands."""

    row: Address
    rank: Interval
    """Its mean rank, which is NaN if it is unranked. The note says what it lacks, and why."""
    first: float
    """The share of the resamples in which it leads."""
    by_dataset: dict[str, float]
    """Its mean rank over each data set's tasks."""

    @property
    def is_ranked(self) -> bool:
        """Tells whether it has a mean rank."""
        return not math.isnan(self.rank.mean)


def places(results: Results) -> list[Place]:
    """Returns every encoder's place: the best first, and the unranked last. One task gives none."""
    if not has_ranking(results.study):
        return []
    return [
        Place(
            row=Address(cells["encoder"], cells["stride"], cells["arm"]),
            rank=Interval(cells["mean_rank"], math.nan, cells["low"], cells["high"], cells["note"]),
            first=cells["first"],
            by_dataset={
                name.removeprefix(RANK_ON): rank
                for name, rank in cells.items()
                if name.startswith(RANK_ON)
            },
        )
        for cells in read_results(results.folder / RANKING).to_dict("records")
    ]


def ranked_places(results: Results) -> list[Place]:
    """Returns the places that have a mean rank, the best first. There are none, or two or more."""
    return [place for place in places(results) if place.is_ranked]


def counted_columns(results: Results) -> list[Address]:
    """Returns the columns that the ranks rest on: those in which some encoder has a score."""
    return [
        column
        for column in ranked_columns(results.study).values()
        if any(not math.isnan(results.mean(column.in_row(row))) for row in results.rows)
    ]


def share(first: float) -> str:
    """Formats a share of the resamples. Only all of them are 100%, and only none are 0%."""
    if math.isnan(first):
        return "–"
    if 0 < first < 0.001:
        return "<0.1%"
    if 0.999 < first < 1:
        return ">99.9%"
    return f"{first:.1%}".replace(".0%", "%")


def with_interval(place: Place) -> str:
    """Returns a mean rank, followed by its interval if it has one."""
    mean = number(place.rank.mean, RANK_DIGITS)
    if math.isnan(place.rank.low):
        return mean
    return f"{mean} {bounds(place.rank, digits=RANK_DIGITS)}"


def scope(results: Results) -> str:
    """Returns what the ranks are over, such as "3 tasks on 2 data sets"."""
    columns = counted_columns(results)
    datasets = {results.config.dataset_of(column.task) for column in columns}
    tasks = counted(len(columns), "task")
    return f"{tasks} on {len(datasets)} data sets" if len(datasets) > 1 else tasks


def about_clips(results: Results) -> str:
    """Returns on which clips the encoders are compared, if there are several strides, or ""."""
    if len(results.strides) < 2:
        return ""
    tasks_by_stride: dict[str, list[str]] = {}
    for column in counted_columns(results):
        if column.eval_stride:
            tasks_by_stride.setdefault(column.eval_stride, []).append(results.shown(column.task))
    told = []
    for stride, tasks in tasks_by_stride.items():
        clips = f"on the clips of stride {stride}"
        if stride == MEAN:
            clips = shared_clips(results, stride)
        told.append(f"The scores of {joined(tasks)} are {clips}.")
    return " ".join(told)


def who_leads(results: Results) -> list[str]:
    """Returns the report's sentences on which encoder is best overall, or that this is open."""
    everyone = places(results)
    ranked = [place for place in everyone if place.is_ranked]
    if len(everyone) < 2:
        return []
    if not ranked:
        return ["The encoders cannot be ranked: fewer than two have a score on every task."]

    best = ranked[0]
    tied = [place for place in ranked if place.rank.mean == best.rank.mean]
    names = joined(results.name(place.row) for place in tied)
    over = f"Over {scope(results)}"
    among = f"the {len(ranked)} {'ranked ' if len(ranked) < len(everyone) else ''}encoders"
    if len(tied) == 1 and best.first >= LEADS_FROM and not best.rank.note:
        return [
            f"{over}, {names} leads {among}. Its mean rank is {with_interval(best)}, and it is "
            f"first in {share(best.first)} of the resamples."
        ]

    text = f"{over}, the data cannot tell which of {among} is best. The best mean rank is "
    if len(tied) > 1:
        text += f"{number(best.rank.mean, RANK_DIGITS)}, which {names} share."
    else:
        text += f"that of {names}, {with_interval(best)}."
    if best.rank.note:
        return [f"{text} It cannot be tested: {best.rank.note}."]
    if len(tied) == 1:
        text += (
            f" It is first in {share(best.first)} of the resamples, and a leader must be so in "
            f"{share(LEADS_FROM)}."
        )
    return [text]


def methods(results: Results) -> Iterator[str]:
    """Yields the sentences of methods.tex on how the encoders were ranked."""
    ranked = ranked_places(results)
    if not ranked:
        return
    scores = [
        f"{results.score_title(column)} ({results.probe_title(column.protocol)})"
        for column in counted_columns(results)
    ]
    yield f"The encoders were ranked by each of {joined(scores)}, with ties averaged."
    yield about_clips(results)
    within = ""
    if len(ranked[0].by_dataset) > 1:
        within = " within each data set, and then over the data sets"
    yield sentence(f"These ranks were averaged{within}", cite("wiesenfarth2021methods"), ".")
    if len(ranked) < len(places(results)):
        yield "An encoder that lacked a task was not ranked."
    if math.isnan(ranked[0].first):
        return

    yield sentence(
        "A mean rank's 95% interval holds the ranks that the encoder's paired differences from "
        "all others allow",
        cite("mogstad2024inference"),
        ", after Holm's correction.",
    )
    addresses = [
        column.in_row(place.row) for column in counted_columns(results) for place in ranked
    ]
    has_seeds = any(len(results.values(address)) > 1 for address in addresses)
    yield (
        f"How often an encoder leads was counted in {RESAMPLES:,} resamples of the test "
        f"{results.noun}s{' and of the seeds' if has_seeds else ''}, which were the same for all "
        "encoders and tasks. They were made from the jackknife's pseudo-values, and widened to "
        "Student's t."
    )


def macro_texts(results: Results) -> Iterator[tuple[Address, str, str]]:
    """Yields the ranking's numbers for macros.tex: the encoder, the key's ending, and the text."""
    for place in ranked_places(results):
        yield place.row, "", number(place.rank.mean, RANK_DIGITS)
        if not math.isnan(place.rank.low):
            yield place.row, "/interval", bounds(place.rank, digits=RANK_DIGITS)
            yield place.row, "/first", share(place.first)
