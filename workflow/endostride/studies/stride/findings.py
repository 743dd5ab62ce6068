"""What the numbers allow one to say, in plain sentences."""

import math

from endostride.probes.gaussian import INFLATION
from endostride.report.general_table import shown_differences
from endostride.report.page import SYNTHETIC
from endostride.report.results import Results, View
from endostride.report.table import number
from endostride.report.verdicts import excludes_zero, is_better, primary_finding, stated
from endostride.studies.stride.focus import first_column, first_task, is_the_papers
from endostride.studies.stride.tables import F1, PAPER_SCORES

_EXPLORATORY = "exploratory, and not corrected for their number."


def findings(results: Results) -> list[str]:
    sentences = [SYNTHETIC] if results.synthetic else []
    if is_the_papers(results) and not results.strides[1:]:
        sentences.append("There is one stride, so no strides are compared.")
    sentences.append(_primary(results))
    sentences += _between_strides(results) if is_the_papers(results) else _differences(results)
    return sentences + _baselines(results) + _trivial(results) + _in_sample(results)


def _primary(results: Results) -> str:
    if not results.primary:
        if results.study.comparisons:
            return "There is no primary comparison: the first probe does not suit the first task."
        return "There is nothing to compare: the study has one encoder."
    key, other = results.primary
    score = f"the {key.task} {results.title(key.task, key.metric)}"
    clips = f", on the same clips at stride {key.at}" if key.at and results.strides[1:] else ""
    if key.at != other.at:
        clips = ", each at its own stride, so on different clips and labels"
    if key.row.stride and other.row.stride not in ("", key.row.stride):
        names = f"stride {key.row.stride}", f"stride {other.row.stride}"
        arm = f" with {key.row.arm}" if key.row.arm else ""
        what = f"{score} after pre-training at {names[0]}{arm}, minus that at {names[1]}{clips},"
        return primary_finding(results, what, names, "effect of stride")
    names = results.name(View(key.row)), results.name(View(other.row))
    what = f"{score} of {names[0]}, minus that of {names[1]}{clips},"
    return primary_finding(results, what, names, "difference")


def _between_strides(results: Results) -> list[str]:
    views = {view.at: view for view in results.subjects}
    reference, other = (views[str(stride)] for stride in results.config.compared_strides)
    keys = {name: results.key(other, *column) for name, column in PAPER_SCORES.items()}
    gaps = {
        n: results.difference(key, results.against(key, reference.row)) for n, key in keys.items()
    }
    sentences = []
    if given := {name: gap for name, gap in gaps.items() if not math.isnan(gap.low)}:
        clear = [f"{name} ({stated(gap)})" for name, gap in given.items() if excludes_zero(gap)]
        sentences.append(
            f"Under the paper's protocol, of {len(given)} differences between strides {other.at} "
            f"and {reference.at}, the interval excludes zero for {', '.join(clear) or 'none'}. "
            f"These and the comparisons below are {_EXPLORATORY}"
        )
    after, before = (results.key(view, *F1) for view in (other, reference))
    if abs(trivial := results.trivial(after) - results.trivial(before)) >= 0.005:
        sentences.append(
            f"From stride {reference.at} to {other.at}, Table 1's F1 changes by "
            f"{number(results.mean(after) - results.mean(before), signed=True)}. Prevalence alone "
            f"moves the F1 of always answering “polyp” by {number(trivial, signed=True)}."
        )
    return sentences


def _differences(results: Results) -> list[str]:
    sentences = []
    for view, other in shown_differences(results):
        told = []
        for column in results.columns:
            key = results.key(view, *column)
            gap = results.difference(key, results.against(key, other.row))
            if not math.isnan(gap.mean):
                what = f"{results.study.probes[key.protocol]} {results.title(key.task, key.metric)}"
                claim = ", with no interval" if math.isnan(gap.low) else ""
                told.append(f"{key.task}, {what} {stated(gap)}{claim}")
        if told:
            sentences.append(
                f"{results.name(view)} minus {results.name(other)}: {'; '.join(told)}."
            )
    return [*sentences, f"All but the primary comparison are {_EXPLORATORY}"] if sentences else []


def _baselines(results: Results) -> list[str]:
    column, sentences = first_column(results), []
    baselines = [row for row in results.study.rows if not row.stride]
    for view in (view for view in results.subjects if view.row.stride):
        key, verdicts = results.key(view, *column), dict[str, list[str]]()
        for row in baselines:
            if math.isnan((gap := results.difference(key, results.against(key, row))).mean):
                continue
            verdict = "cannot be told from"
            if math.isnan(gap.low):
                verdict = "has no interval, and so no claim, against"
            elif excludes_zero(gap):
                verdict = "beats" if is_better(results, key, gap) else "is worse than"
            verdicts.setdefault(verdict, []).append(f"{row.encoder} ({stated(gap)})")
        if verdicts:
            told = "; it ".join(f"{word} {', '.join(names)}" for word, names in verdicts.items())
            score = f"{column.task} {results.title(column.task, column.metric)}"
            sentences.append(f"In {score}, {results.name(view)}, {told}.")
    return sentences


def _trivial(results: Results) -> list[str]:
    sentences = []
    for column in results.columns:
        keys = {results.name(view): results.key(view, *column) for view in results.subjects}
        score = (
            f"{results.study.probes[column.protocol]} {results.title(column.task, column.metric)}"
        )
        clock = {
            n: results.mean(k._replace(metric=f"{k.metric}_time_only")) for n, k in keys.items()
        }
        constant = {name: results.trivial(key) for name, key in keys.items()}
        for what, values in (
            ("always giving the same answer", constant),
            ("elapsed time alone", clock),
        ):
            if weak := [n for n, key in keys.items() if results.is_no_better(key, values[n])]:
                sentences.append(
                    f"On {column.task}, the {score} is no better than {what}: {'; '.join(weak)}."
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
        "Fitting the healthy Gaussian on the clips that it scores would inflate the Mahalanobis "
        f"AUROC {'; and '.join(rises)}. Only the held-out values are results."
    ]
