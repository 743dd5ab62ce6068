"""Says in plain sentences what the numbers allow one to conclude. The report opens with these.

The primary comparison is the one difference that the study sets out to test, and `study.family` are
the secondary ones. Only these get a verdict, such as "better". A `gap` is a paired difference with
its interval, and the margin is the difference that is too small to matter.

The matrix scores every encoder on the clips of every stride, and has a column for each. MEAN,
INTERACTION and DIAGONAL combine two columns: their mean, their difference, and each encoder's own.
A line is an encoder at one stride, and `results.subjects` are the lines that the study is about.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from endostride.metrics.intervals import Interval
from endostride.probes.gaussian import INFLATION
from endostride.report.naming import compared_in, place_of, primary_described
from endostride.report.results import Results
from endostride.report.table import number
from endostride.report.verdicts import (
    NOTHING_DETECTABLE,
    can_detect,
    how_to_settle,
    stated,
    verdict,
)
from endostride.study.address import DIAGONAL, INTERACTION, MEAN, column

SYNTHETIC = "These data are synthetic. Nothing here is a finding about patients."


def answer(results: Results, overall: Sequence[str] = ()) -> list[str]:
    """Returns the primary finding: in plain words, then in numbers, then what its metric means.

    The sentences of `overall`, on who leads over all tasks, follow it.
    """
    if results.primary:
        metric = results.metric(results.primary.first)
        sentences = [*_primary(results), metric.explanation if metric else ""]
    elif results.study.comparisons:
        sentences = [
            "There is no primary comparison: the first probe does not suit the first task."
        ]
    else:
        sentences = ["There is nothing to compare: the study has one encoder that is run, or none."]
    sentences += overall
    if results.synthetic:
        sentences.append(SYNTHETIC)
    return list(filter(None, sentences))


def details(results: Results) -> list[str]:
    """Returns the further findings that any study may have."""
    return [*_by_column(results), *_elsewhere(results), *_secondary(results), *_in_sample(results)]


def _primary(results: Results) -> list[str]:
    """Returns the primary comparison's conclusion in words, and then its numbers."""
    assert results.primary
    first, second = results.primary
    what, (ours, theirs) = primary_described(results)
    task = results.shown(first.task)
    gap = results.difference(first, second)
    opening = f"Primary comparison: {what}, is"
    open_question = (
        f"This study cannot tell whether {ours} or {theirs} is better at the task “{task}”."
    )
    if math.isnan(gap.mean):
        reasons = results.notes(first) or results.notes(second) or [gap.note]
        return [open_question, f"{opening} undefined: {'; '.join(reasons)}."]

    opening += f" {stated(gap)}."
    found = verdict(results, first, second)
    if not found:
        return [open_question, f"{opening} It cannot be tested: {gap.note}."]
    if found == "inconclusive":
        return [open_question, f"{opening} {_inconclusive(results, gap)}"]
    at_the_task = f"At the task “{task}”,"
    margin = f"the margin of {gap.margin:g}"
    if found == "equivalent":
        reason = f"The 95% interval lies within {margin} on both sides."
        if gap.low > 0 or gap.high < 0:
            reason += " The difference is not zero, but too small to matter."
        return [f"{at_the_task} {ours} and {theirs} are equivalent.", f"{opening} {reason}"]
    if found == "not worse":
        return [
            f"{at_the_task} {ours} is not worse than {theirs}, and may or may not be better.",
            f"{opening} The 95% interval rules out a loss as large as {margin}.",
        ]
    winner = ours if found == "better" else theirs
    loser = theirs if found == "better" else ours
    return [
        f"{at_the_task} {winner} is better than {loser}.",
        f"{opening} The 95% interval excludes zero, in favour of {winner}.",
    ]


def _inconclusive(results: Results, gap: Interval) -> str:
    """Says what an inconclusive primary comparison could have found, and what would help."""
    assert results.primary
    low = number(gap.low, signed=True)
    high = number(gap.high, signed=True)
    if can_detect(results, results.primary.first, gap):
        power = (
            f"A study like this finds a true difference of {number(gap.detectable)} four times in "
            "five, and may well miss a smaller one."
        )
    else:
        power = f"In a study like this, {NOTHING_DETECTABLE}, however large."
    sentences = [
        f"This is inconclusive: the data fit any difference from {low} to {high}.",
        power,
        f"Of the uncertainty, {gap.from_patients:.0%} comes from the {results.noun}s.",
        how_to_settle(results, gap),
    ]
    return " ".join(filter(None, sentences))


def _by_column(results: Results) -> Iterator[str]:
    """Yields the primary difference at each of the two strides, if it is their mean."""
    primary = results.primary
    if not primary or primary.first.eval_stride != MEAN:
        return

    def gap_at(eval_stride: str) -> Interval:
        return results.difference(*primary.with_both(eval_stride=eval_stride))

    dense, sparse = map(str, results.config.compared_strides)
    first = gap_at(dense)
    second = gap_at(sparse)
    if math.isnan(first.mean + second.mean):
        return
    text = (
        f"On the clips of stride {dense} the difference is {stated(first)}, and on those of "
        f"stride {sparse} it is {stated(second)}."
    )
    if first.mean * second.mean < 0:
        text += " The two disagree in sign."
    if not math.isnan(gap_at(INTERACTION).mean):
        text += (
            f" The second minus the first, their interaction, is {stated(gap_at(INTERACTION))}; "
            "above zero, each encoder suits its own stride. With each at its own stride, on shared "
            f"labels, the difference is {stated(gap_at(DIAGONAL))}."
        )
    yield f"{text} These get no verdict."


def _elsewhere(results: Results) -> Iterator[str]:
    """Yields the primary difference at each other hospital."""
    if not results.primary:
        return
    told = []
    for scoped in results.elsewhere:
        pair = results.primary.with_both(external=scoped.external, fold=scoped.fold)
        if all(map(results.is_run, results.terms(pair.first))):
            told.append(f"{place_of(scoped)}: {stated(results.difference(*pair))}")
    if told:
        yield f"The primary difference elsewhere, which gets no verdict. {'. '.join(told)}."


def _secondary(results: Results) -> Iterator[str]:
    """Yields how many secondary comparisons are conclusive, and a sentence for each that is."""
    verdicts = {pair: verdict(results, *pair) for pair in results.study.family}
    counts = Counter(found for found in verdicts.values() if found)
    tested = counts.total()
    unclear = counts["inconclusive"]
    if not tested:
        return
    if tested == 1:
        text = f"The one secondary comparison is {'inconclusive' if unclear else 'conclusive'}."
    else:
        text = f"Of {tested} secondary comparisons, corrected for their number, {unclear} "
        text += "is inconclusive." if unclear == 1 else "are inconclusive."
    yield f"{text} No other difference in this report gets a verdict."
    for pair, found in verdicts.items():
        if found in ("", "inconclusive"):
            continue
        who, score = compared_in(results, pair)
        gap = results.difference(*pair)
        by_margin = "" if found in ("better", "worse") else f", at a margin of {gap.margin:g}"
        yield f"{found.capitalize()}{by_margin}: {who}, in {score}: {stated(gap)}."


def _in_sample(results: Results) -> Iterator[str]:
    """Yields by how much a Gaussian that is fitted on the test clips would flatter the encoders."""
    in_sample = column(results.study.first_task.name, "mahalanobis_in_sample", "auroc")
    rises = []
    for line in results.subjects:
        inflated = results.address(line, in_sample)
        held_out = inflated._replace(protocol="mahalanobis")
        if (results.values(inflated) - results.values(held_out) > INFLATION).any():
            before = number(results.mean(held_out))
            after = number(results.mean(inflated))
            rises.append(f"from {before} to {after} for {results.name(line)}")
    if rises:
        yield (
            "Learning what is normal from the test clips themselves would inflate the Mahalanobis "
            f"AUROC {'; and '.join(rises)}. The tables of results do not do that."
        )
