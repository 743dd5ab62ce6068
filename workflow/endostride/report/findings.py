"""What the numbers allow one to say, in plain sentences."""

import math
from collections.abc import Iterator

import pandas as pd

from endostride.probes.gaussian import INFLATION
from endostride.report.captions import shared_clips
from endostride.report.focus import first_task
from endostride.report.page import SYNTHETIC, Opening
from endostride.report.results import Results, View
from endostride.report.shortcomings import warnings_of
from endostride.report.summary import keys_of
from endostride.report.table import number
from endostride.report.verdicts import primary_answer, stated, verdict
from endostride.report.views.primary import compared_in, place_of
from endostride.study.record import DIAGONAL, INTERACTION, MEAN, combined

_ABOUT_AUROC = (
    "AUROC is the chance that a sample with the label scores higher than one without: 0.5 is "
    "guessing, and 1 is perfect."
)


def findings(results: Results, breakdown: pd.DataFrame) -> Opening:
    answer = _primary(results)
    if results.primary and results.primary[0].metric == "auroc":
        answer.append(_ABOUT_AUROC)
    details = [*_columns(results), *_elsewhere(results), *_family(results), *_in_sample(results)]
    if results.study.follows_the_paper and not results.strides[1:]:
        details.insert(0, "There is one stride, so no strides are compared.")
    return Opening(
        [*answer, *[SYNTHETIC] * results.synthetic], warnings_of(results, breakdown), details
    )


def _primary(results: Results) -> list[str]:
    if not results.primary:
        if results.study.comparisons:
            return ["There is no primary comparison: the first probe does not suit the first task."]
        return ["There is nothing to compare: the study has one encoder."]
    task = results.shown(results.primary[0].task)
    return primary_answer(results, task, *primary_described(results))


def primary_described(results: Results) -> tuple[str, tuple[str, str]]:
    """The difference in words, and the names of its two sides."""
    assert results.primary
    key, other = results.primary
    score = f"the {results.shown(key.task)} {results.title(key.task, key.metric)}"
    clips = ""
    if key.at and len(results.strides) > 1:
        clips = f", {shared_clips(results, key.at)}"
    if key.at != other.at:
        clips = ", each at its own stride, and so on different clips"
    if key.row.stride and other.row.stride not in ("", key.row.stride):
        names = f"stride {key.row.stride}", f"stride {other.row.stride}"
        arm = f" with {key.row.arm}" if key.row.arm else ""
        what = f"{score} after pre-training at {names[0]}{arm}, minus that at {names[1]}{clips},"
        return what, names
    names = results.name(View(key.row)), results.name(View(other.row))
    what = f"{score} of {names[0]}, minus that of {names[1]}{clips},"
    return what, names


def _columns(results: Results) -> Iterator[str]:
    """What the mean over the matrix's two columns hides."""
    if not results.primary or results.primary[0].at != MEAN:
        return
    key, other = results.primary
    strides = [cell.at for cell in combined(key.cell, results.config.compared_strides)]
    first, second, interaction, diagonal = (
        results.difference(key._replace(at=at), other._replace(at=at))
        for at in (*strides, INTERACTION, DIAGONAL)
    )
    if math.isnan(first.mean + second.mean):
        return
    text = (
        f"On the clips of stride {strides[0]} the difference is {stated(first)}, and on those of "
        f"stride {strides[1]} it is {stated(second)}."
    )
    if first.mean * second.mean < 0:
        text += " The two disagree in sign."
    if not math.isnan(interaction.mean):
        text += (
            f" The second minus the first, their interaction, is {stated(interaction)}; above "
            "zero, each encoder suits its own stride. With each at its own stride, on shared "
            f"labels, the difference is {stated(diagonal)}."
        )
    yield f"{text} These get no verdict."


def _elsewhere(results: Results) -> Iterator[str]:
    told = []
    for scoped in results.elsewhere if results.primary else ():
        assert results.primary
        pair = (each._replace(on=scoped.on, fold=scoped.fold) for each in results.primary)
        told.append(f"{place_of(scoped)}: {stated(results.difference(*pair))}")
    if told:
        yield f"The primary difference elsewhere, which gets no verdict. {'. '.join(told)}."


def _family(results: Results) -> Iterator[str]:
    found: dict[str, list[str]] = {}
    for key, other in (keys_of(*each) for each in results.study.family):
        if word := verdict(results, key, other):
            who, score = compared_in(results, key, other)
            gap = results.difference(key, other)
            found.setdefault(word, []).append(f"{who}, in {score}: {stated(gap)}")
    if not found:
        return
    tested = sum(map(len, found.values()))
    unclear = len(found.pop("inconclusive", ()))
    text = f"Of {tested} secondary comparisons, corrected for their number, {unclear} "
    text += "is inconclusive." if unclear == 1 else "are inconclusive."
    if tested == 1:
        text = f"The one secondary comparison is {'inconclusive' if unclear else 'conclusive'}."
    for word, cases in found.items():
        text += f" {word.capitalize()}: {'; '.join(cases)}."
    yield f"{text} No other difference in this report gets a verdict."


def _in_sample(results: Results) -> list[str]:
    rises = []
    for view in results.subjects:
        key = results.key(view, first_task(results).name, "mahalanobis_in_sample", "auroc")
        held_out = key._replace(protocol="mahalanobis")
        if (results.values(key) - results.values(held_out) > INFLATION).any():
            before, after = (number(results.mean(each)) for each in (held_out, key))
            rises.append(f"from {before} to {after} for {results.name(view)}")
    if not rises:
        return []
    return [
        "Learning what is normal from the test clips themselves would inflate the Mahalanobis "
        f"AUROC {'; and '.join(rises)}. The tables of results do not do that."
    ]
