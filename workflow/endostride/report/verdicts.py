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
    open_question = f"This study cannot tell whether {' or '.join(names)} is better for {task}."
    if math.isnan(gap.mean):
        reasons = results.notes(key) or results.notes(other) or [gap.note]
        return [open_question, f"{opening} undefined: {'; '.join(reasons)}."]
    opening += f" {stated(gap)}."
    if not (found := verdict(results, key, other)):
        return [open_question, f"{opening} That could be chance, and cannot be tested: {gap.note}."]
    if found != "inconclusive":
        winner, loser = names[::-1] if found == "worse" else names
        return [
            f"For {task}, {winner} is better than {loser}.",
            f"{opening} The 95% interval excludes zero, in favour of {winner}.",
        ]
    low, high = (number(end, signed=True) for end in (gap.low, gap.high))
    remedy = "More patients and more seeds would both help"
    if gap.from_patients > _MOSTLY:
        remedy = "More test patients would help, and more seeds would not"
    elif gap.from_patients < 1 - _MOSTLY:
        remedy = "More seeds would help, and more test patients would not"
    return [
        open_question,
        f"{opening} This is inconclusive: the data fit any difference from {low} to {high}. A "
        f"study like this finds a true difference of {number(gap.detectable)} four times in five, "
        f"and may well miss a smaller one. {remedy}: {gap.from_patients:.0%} of the uncertainty "
        "comes from the patients.",
    ]


def verdicts_table(results: Results, name: str, label: Callable[[Key, Key], list[str]]) -> Table:
    """`label` says who is compared, and by what score."""
    # Both stand in the first column, which each part of a split table repeats.
    header = ["Comparison and score", "Δ [95% interval]", "p", "Detectable\nΔ", "Verdict"]
    table = Table(name, f"The comparisons that were declared for {results.data_name()}.", header)
    family = [keys_of(*each) for each in results.study.family]
    for title, pairs in (("Primary", [results.primary]), ("Secondary, p by Holm's method", family)):
        lines = [[title]]
        for key, other in filter(None, pairs):
            gap = results.difference(key, other)
            p = gap.p if (key, other) == results.primary else gap.p_holm
            tested = ["–", "–", "none"]
            if found := verdict(results, key, other):
                tested = ["< 0.001" if p < 0.001 else number(p), number(gap.detectable), found]
            table.note("" if found else f"No verdict where {gap.note}.")
            lines.append([": ".join(label(key, other)), stated(gap), *tested])
        table.sections.append(lines if lines[1:] else [])
    table.note(
        "A study like this finds the detectable difference four times in five, before any "
        "correction. Holm's method corrects p for the number of secondary comparisons; the "
        "intervals are not corrected. No other difference is tested."
        if any(table.sections)
        else "Nothing is compared."
    )
    return table
