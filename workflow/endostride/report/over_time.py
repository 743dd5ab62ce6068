"""Lines of a table of scores over time, with those of the clock alone."""

import math
from collections.abc import Mapping, Sequence

from endostride.metrics.clock import CLOCKS
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.summary import Key

ABOUT_SEGMENTS = (
    "The edit score compares the order of the labels' runs, and F1@k counts runs that overlap a "
    "true one by k%. Every flicker is a run, so both favour steady answers such as the clock's, "
    "and depend on the spacing of the samples"
)


def lines_over_time(
    numbers: Numbers, keys: Mapping[str, Key], metrics: Sequence[str]
) -> list[list[str]]:
    """`keys` are of one task and one kind of sample, by the name of their line."""
    lines = []
    for name, key in keys.items():
        own = [key._replace(metric=metric) for metric in metrics]
        lines.append(
            [name, *(numbers.fixed(k) if numbers.results.has(k) else NOT_RUN for k in own)]
        )
    for suffix, name in CLOCKS.items():
        cells = []
        for metric in metrics:
            clocks = (key._replace(metric=metric + suffix) for key in keys.values())
            known = (key for key in clocks if not math.isnan(numbers.results.mean(key)))
            cells.append(next(map(numbers.fixed, known), NOT_RUN))
        lines.append([name, *cells])
    return lines
