"""Writes the lines of a table of scores over time, with those of the time alone.

A cell is one encoder on one task by one probe, and `cell.by(metric)` names one of its scores. A
clock sees no picture: it answers with the class that was usual in training at that moment of a
video. Its metrics end in a key of CLOCKS.
"""

import math
from collections.abc import Mapping, Sequence

from endostride.metrics.clock import CLOCKS
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.study.address import Address

ABOUT_SEGMENTS = (
    "The edit score compares the order of the labels' runs, and F1@k counts runs that overlap a "
    "true one by k%. Every flicker is a run, so both favour steady answers such as the clock's, "
    "and depend on the spacing of the samples"
)


def lines_over_time(
    numbers: Numbers, cells: Mapping[str, Address], metrics: Sequence[str]
) -> list[list[str]]:
    """Returns a line for each of `cells`, by its name, and one for each clock.

    The cells must be of one task and one kind of sample, so that the clocks are the same for all.
    """
    results = numbers.results
    lines = []
    for name, cell in cells.items():
        scores = [cell.by(metric) for metric in metrics]
        texts = [numbers.fixed(score) if results.has(score) else NOT_RUN for score in scores]
        lines.append([name, *texts])
    for suffix, name in CLOCKS.items():
        texts = []
        for metric in metrics:
            clocks = (cell.by(metric + suffix) for cell in cells.values())
            known = (clock for clock in clocks if not math.isnan(results.mean(clock)))
            texts.append(next(map(numbers.fixed, known), NOT_RUN))
        lines.append([name, *texts])
    return lines
