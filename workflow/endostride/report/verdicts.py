"""Says what a paired difference allows one to conclude: its verdict.

Only the primary comparison and the secondary ones that the study declared get a verdict. All other
differences are only described. An `Address` names the score on either side. The margin is the
difference that is too small to matter.
"""

import math

from endostride.metrics.intervals import Interval
from endostride.metrics.verdicts import MOST_PATIENTS, MOST_SEEDS, Verdict, verdict_of
from endostride.report.results import Results
from endostride.report.table import bounds, number
from endostride.report.wording import counted, joined
from endostride.study.address import Address

NOTHING_DETECTABLE = "no difference could be found"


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
    metric = results.metric(first)
    gap = results.difference(first, second)
    return verdict_of(gap, p_value(results, first, second), not metric or metric.higher_is_better)


def enough_to_settle(results: Results, gap: Interval) -> str:
    """Returns the size of study that an inconclusive difference needs, such as "240 test patients".

    It names only what has to grow, and is empty if that is not known.
    """
    needs = {f"test {results.noun}": gap.patients_needed, "seed": gap.seeds_needed}
    if math.isinf(gap.patients_needed) or math.isinf(gap.seeds_needed):
        most = counted(MOST_PATIENTS, f"test {results.noun}")
        return f"more than {most} or {counted(MOST_SEEDS, 'seed')}"
    growing = [counted(count, noun) for noun, count in needs.items() if not math.isnan(count)]
    return f"about {joined(growing)}" if growing else ""


def how_to_settle(results: Results, gap: Interval) -> str:
    """Returns the sentence on how large a study would settle an inconclusive difference, or ""."""
    size = enough_to_settle(results, gap)
    if not size:
        return ""
    which = "the margin" if gap.sought == gap.margin else "the one seen here"
    return (
        f"To find a true difference as large as {which}, {number(gap.sought)}, four times in five "
        f"would take {size}."
    )


def can_detect(results: Results, address: Address, gap: Interval) -> bool:
    """Tells whether the detectable difference is one that the metric can have at all.

    `gap.detectable` is the true difference that a study like this finds four times in five.
    """
    metric = results.metric(address)
    assert metric
    least, most = metric.limits
    return gap.detectable <= most - least
