"""What a paired difference allows one to say."""

import math

from endostride.metrics.intervals import Interval
from endostride.report.results import Results
from endostride.report.summary import Key
from endostride.report.table import bounds, number


def excludes_zero(interval: Interval) -> bool:
    return interval.low > 0 or interval.high < 0


def stated(interval: Interval) -> str:
    mean = number(interval.mean, signed=True)
    return mean if math.isnan(interval.low) else f"{mean} {bounds(interval, signed=True)}"


def is_better(results: Results, key: Key, gap: Interval) -> bool:
    metric = results.metric(key.task, key.metric)
    return (gap.mean > 0) == (not metric or metric.higher_is_better)


def primary_finding(results: Results, what: str, names: tuple[str, str], effect: str) -> str:
    """`what` describes the difference, `names` its two sides, and `effect` what it would show."""
    assert results.primary
    key, other = results.primary
    gap, opening = results.difference(key, other), f"Primary comparison: {what} is"
    if math.isnan(gap.mean):
        reasons = results.notes(key) or results.notes(other) or [gap.note]
        return f"{opening} undefined: {'; '.join(reasons)}."
    if math.isnan(gap.low):
        return f"{opening} {stated(gap)}. No claim is made: {gap.note}."
    verdict = f"includes zero, so these data show no {effect}, nor that there is none"
    if excludes_zero(gap):
        verdict = f"excludes zero, in favour of {names[not is_better(results, key, gap)]}"
    return f"{opening} {stated(gap)}. The 95% interval {verdict}."
