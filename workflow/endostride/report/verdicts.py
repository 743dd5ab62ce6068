"""Says what a paired difference allows one to conclude: its verdict.

Only the primary comparison and the secondary ones that the study declared get a verdict. All other
differences are only described. An `Address` names the score on either side.
"""

import math
from typing import Literal

from endostride.metrics.intervals import Interval
from endostride.report.results import Results
from endostride.report.table import bounds, number
from endostride.study.address import Address

LEVEL = 0.05
NOTHING_DETECTABLE = "no difference could be found"
Verdict = Literal["better", "worse", "inconclusive", ""]


def stated(interval: Interval) -> str:
    """Returns a difference with its sign, and with its interval if it has one."""
    mean = number(interval.mean, signed=True)
    return mean if math.isnan(interval.low) else f"{mean} {bounds(interval, signed=True)}"


def p_value(results: Results, first: Address, second: Address | None) -> float:
    """Returns the primary comparison's p, or a secondary one's by Holm's method. Else it is NaN."""
    gap = results.difference(first, second)
    return gap.p if (first, second) == results.primary else gap.p_holm


def verdict(results: Results, first: Address, second: Address | None) -> Verdict:
    """Returns how `first` compares with `second`, or "" if this comparison gets no verdict."""
    p = p_value(results, first, second)
    if math.isnan(p):
        return ""
    if p >= LEVEL:
        return "inconclusive"
    metric = results.metric(first)
    is_higher = results.difference(first, second).mean > 0
    return "better" if is_higher == (not metric or metric.higher_is_better) else "worse"


def can_detect(results: Results, address: Address, gap: Interval) -> bool:
    """Tells whether the detectable difference is one that the metric can have at all.

    `gap.detectable` is the true difference that a study like this finds four times in five.
    """
    metric = results.metric(address)
    assert metric
    least, most = metric.limits
    return gap.detectable <= most - least
