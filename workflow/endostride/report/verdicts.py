"""What a paired difference allows one to say.

Only the primary comparison and the study's declared family earn a verdict. All else is described.
"""

import math
from collections.abc import Callable

from endostride.metrics.intervals import Interval
from endostride.report.results import Results
from endostride.report.summary import Key, keys_of
from endostride.report.table import Table, bounds, number

LEVEL = 0.05
NOTHING_DETECTABLE = "no difference could be found"
_MOSTLY = 0.7
"""The share of the variance from which on one source is named alone."""


def stated(interval: Interval) -> str:
    mean = number(interval.mean, signed=True)
    return mean if math.isnan(interval.low) else f"{mean} {bounds(interval, signed=True)}"


def verdict(results: Results, key: Key, other: Key | None) -> str:
    """better, worse or inconclusive; or empty, if this comparison cannot have a verdict."""
    gap, metric = results.difference(key, other), results.metric(key.task, key.metric)
    if math.isnan(p := gap.p if (key, other) == results.primary else gap.p_holm):
        return ""
    if p >= LEVEL:
        return "inconclusive"
    return "better" if (gap.mean > 0) == (not metric or metric.higher_is_better) else "worse"


def primary_answer(results: Results, task: str, what: str, names: tuple[str, str]) -> list[str]:
    """In plain words, then in numbers. `what` describes the difference, and `names` its sides."""
    assert results.primary
    key, other = results.primary
    gap, opening = results.difference(key, other), f"Primary comparison: {what} is"
    open_question = (
        f"This study cannot tell whether {' or '.join(names)} is better at the task “{task}”."
    )
    if math.isnan(gap.mean):
        reasons = results.notes(key) or results.notes(other) or [gap.note]
        return [open_question, f"{opening} undefined: {'; '.join(reasons)}."]
    opening += f" {stated(gap)}."
    if not (found := verdict(results, key, other)):
        return [open_question, f"{opening} It cannot be tested: {gap.note}."]
    if found != "inconclusive":
        winner, loser = names[::-1] if found == "worse" else names
        return [
            f"For {task}, {winner} is better than {loser}.",
            f"{opening} The 95% interval excludes zero, in favour of {winner}.",
        ]
    low, high = (number(end, signed=True) for end in (gap.low, gap.high))
    units = f"{results.noun}s"
    remedy = f"More {units} and more seeds would both help"
    if gap.from_patients > _MOSTLY:
        remedy = f"More test {units} would help most"
    elif gap.from_patients < 1 - _MOSTLY:
        remedy = "More seeds would help most"
    power = f"In a study like this, {NOTHING_DETECTABLE}, however large."
    if can_detect(results, key, gap):
        power = (
            f"A study like this finds a true difference of {number(gap.detectable)} four times in "
            "five, and may well miss a smaller one."
        )
    return [
        open_question,
        f"{opening} This is inconclusive: the data fit any difference from {low} to {high}. "
        f"{power} {remedy}: {gap.from_patients:.0%} of the uncertainty comes from the {units}.",
    ]


def can_detect(results: Results, key: Key, gap: Interval) -> bool:
    """Tells whether the detectable difference is one that the metric can have at all."""
    metric = results.metric(key.task, key.metric)
    assert metric
    least, most = metric.limits
    return gap.detectable <= most - least


def verdicts_table(results: Results, name: str, label: Callable[[Key, Key], list[str]]) -> Table:
    """Lists the declared comparisons. `label` says who is compared, and by what score."""
    # With p beside the verdict, the table fits a column of a paper in one piece.
    header = ["Comparison and score", "Δ [95% interval]", "Detectable\nΔ", "Verdict"]
    table = Table(name, f"The comparisons that were declared for {results.data_name()}.", header)
    groups = {
        "Primary": [results.primary] if results.primary else [],
        "Secondary, p by Holm's method": [keys_of(*each) for each in results.study.family],
    }
    for title, pairs in groups.items():
        lines = [
            [": ".join(label(key, other)), *_tested(results, table, key, other)]
            for key, other in pairs
        ]
        if lines:
            table.sections.append([[title], *lines])
    if not table.sections:
        table.note("Nothing is compared.")
        return table
    table.note("A study like this finds the detectable difference four times in five.")
    if results.study.family:
        table.note(
            "Holm's method corrects p for the number of secondary comparisons that have one. The "
            "intervals and the detectable differences are not corrected."
        )
    table.note("No other difference gets a verdict.")
    return table


def _tested(results: Results, table: Table, key: Key, other: Key) -> list[str]:
    """Returns the difference, the detectable difference, and the verdict with its p."""
    gap = results.difference(key, other)
    if not (found := verdict(results, key, other)):
        table.note(f"No verdict is given here: {gap.note}.")
        return [stated(gap), "–", "none"]
    p = gap.p if (key, other) == results.primary else gap.p_holm
    detectable = number(gap.detectable) if can_detect(results, key, gap) else NOTHING_DETECTABLE
    shown_p = "p < 0.001" if p < 0.001 else f"p = {number(p)}"
    return [stated(gap), detectable, f"{found} ({shown_p})"]
