"""What the numbers allow one to say, in plain sentences."""

import math
from collections.abc import Iterator

import pandas as pd

from endostride.metrics.clock import CLOCKS
from endostride.plan.study import DIAGONAL, INTERACTION, MEAN, combined
from endostride.probes.gaussian import INFLATION
from endostride.report import doubts
from endostride.report.page import SYNTHETIC, Opening
from endostride.report.results import Results, View
from endostride.report.summary import keys_of
from endostride.report.table import number
from endostride.report.verdicts import LEVEL, primary_answer, stated, verdict
from endostride.studies.stride.alarm_tables import endless_alarms
from endostride.studies.stride.comparisons import start_of
from endostride.studies.stride.control_tables import too_short
from endostride.studies.stride.focus import first_column, first_task, is_the_papers
from endostride.studies.stride.tables import F1
from endostride.studies.stride.verdict_tables import ON_OWN_CLIPS, OWN_CLIPS, compared_in, place_of

_TELLING_AUROC = 0.1
"""From this far from chance on, the site alone is worth a warning."""
_ABOUT_AUROC = (
    "AUROC is the chance that a clip with the label scores higher than one without: 0.5 is "
    "guessing, and 1 is perfect."
)


def findings(results: Results, breakdown: pd.DataFrame) -> Opening:
    answer = _primary(results)
    if results.primary and results.primary[0].metric == "auroc":
        answer.append(_ABOUT_AUROC)
    warnings = [*doubts.collapses(results), *_against_the_start(results), *_sites(results)]
    warnings += [*endless_alarms(results, breakdown), *doubts.missing_classes(results)]
    warnings += [*doubts.grid_ends(results), *doubts.changed_primary(results), *_trivial(results)]
    warnings += [*_prevalence(results), *results.warnings, *too_short(results)]
    details = [*_columns(results), *_elsewhere(results), *_family(results), *_in_sample(results)]
    if is_the_papers(results) and not results.strides[1:]:
        details.insert(0, "There is one stride, so no strides are compared.")
    return Opening(
        [*answer, *[SYNTHETIC] * results.synthetic], list(dict.fromkeys(warnings)), details
    )


def _against_the_start(results: Results) -> Iterator[str]:
    column, told = first_column(results), dict[str, list[str]]()
    for view in (view for view in results.subjects if view.row.stride):
        if not (start := start_of(results.config, view.row)):
            yield (
                "Nothing here shows that pre-training helps, since the network that it starts from "
                "is not scored. Add it to baselines."
            )
            return
        key = results.key(view, *column)
        gap = results.difference(key, other := results.against(key, start))
        if (found := verdict(results, key, other)) != "better" and not math.isnan(gap.mean):
            words = "makes the encoder worse" if found == "worse" else "is not shown to help"
            if found == "inconclusive" and gap.p < LEVEL:
                words += " once the number of comparisons is allowed for"
            told.setdefault(words, []).append(f"{stated(gap)} for {results.name(view)}")
    score = f"{results.shown(column.task)} {results.title(column.task, column.metric)}"
    for words, cases in told.items():
        yield (
            f"Pre-training {words}: against the network that it starts from, it changes the "
            f"{score} by {'; and by '.join(cases)}. Train for more steps or on more videos before "
            "you compare ways of pre-training."
        )


def _sites(results: Results) -> Iterator[str]:
    task, telling, view = first_task(results), [], results.subjects[0]
    for each in results.subjects:
        key = results.key(each, "site", "identity", "balanced_accuracy")
        score, chance = results.mean(key), results.mean(key._replace(metric="chance"))
        if score > (1 + chance) / 2:
            telling.append(
                f"{number(score, 2)} for {results.name(each)} (chance: {number(chance, 2)})"
            )
    if telling:
        yield (
            "The features give away the site, so a score may rest on where a video was made. A "
            f"probe names it with a balanced accuracy of {'; and '.join(telling)}. To test on "
            "sites that were never seen, set split.folds: site."
        )
    key = results.key(view, *first_column(results)[:2], "auroc_site_only")
    if abs(results.mean(key) - 0.5) >= _TELLING_AUROC:
        yield (
            f"Knowing only the site gives a {results.shown(task.name)} AUROC of "
            f"{number(results.mean(key))}, where chance is 0.5. Also report the AUROC within "
            "patients, which is free of this."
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
    clips = f", on the same clips at stride {key.at}" if key.at and results.strides[1:] else ""
    if key.at == MEAN:
        clips = ", averaged over the clips of strides {} and {}".format(
            *results.config.compared_strides
        )
    if key.at != other.at:
        clips = ", each at its own stride, so on different clips and labels"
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
    yield f"{text} These were not tested."


def _elsewhere(results: Results) -> Iterator[str]:
    told = []
    for scoped in results.elsewhere if results.primary else ():
        assert results.primary
        pair = (each._replace(on=scoped.on, fold=scoped.fold) for each in results.primary)
        told.append(f"{place_of(scoped)}: {stated(results.difference(*pair))}")
    if told:
        yield f"The primary difference elsewhere, which was not tested. {'. '.join(told)}."


def _family(results: Results) -> Iterator[str]:
    found: dict[str, list[str]] = {}
    for key, other in (keys_of(*each) for each in results.study.family):
        gap, (who, score) = results.difference(key, other), compared_in(results, key, other)
        found.setdefault(verdict(results, key, other), []).append(
            f"{who}, in {score}: {stated(gap)}"
        )
    found.pop("", None)
    if tested := sum(map(len, found.values())):
        unclear = len(found.pop("inconclusive", ()))
        told = "".join(f" {word.capitalize()}: {'; '.join(each)}." for word, each in found.items())
        if OWN_CLIPS in told:
            told += f" {ON_OWN_CLIPS}"
        yield (
            f"Of the {tested} secondary comparisons, corrected for their number, {unclear} are "
            f"inconclusive.{told} No other difference in this report was tested."
        )


def _prevalence(results: Results) -> Iterator[str]:
    if not is_the_papers(results):
        return
    views = {view.at: view for view in results.subjects}
    reference, other = (views[str(stride)] for stride in results.config.compared_strides)
    after, before = (results.key(view, *F1) for view in (other, reference))
    if abs(trivial := results.trivial(after) - results.trivial(before)) >= 0.005:
        yield (
            f"From stride {reference.at} to {other.at}, Table 1's F1 changes by "
            f"{number(results.mean(after) - results.mean(before), signed=True)}. Prevalence alone "
            f"moves the F1 of always answering “polyp” by {number(trivial, signed=True)}. So "
            "compare the strides by the stride matrix, where both have the same labels."
        )


def _trivial(results: Results) -> list[str]:
    sentences = []
    for column in results.columns:
        keys = {results.name(view): results.key(view, *column) for view in results.subjects}
        score = (
            f"{results.study.probes[column.protocol]} {results.title(column.task, column.metric)}"
        )
        for what, weak in {
            "not clearly better than always giving the same answer": [
                name for name, key in keys.items() if not results.beats_constant(key)
            ],
            "no better than the time in the video alone": [
                name
                for name, key in keys.items()
                if any(
                    results.is_no_better(key, results.mean(key._replace(metric=key.metric + clock)))
                    for clock in CLOCKS
                )
            ],
        }.items():
            if weak:
                sentences.append(
                    f"On {results.shown(column.task)}, the {score} is {what}: {'; '.join(weak)}. "
                    "Do not report this score without that reference beside it."
                )
    return sentences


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
