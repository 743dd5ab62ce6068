"""The report's warnings. Every figure that one quotes stands in a table of the same page."""

import math
from collections.abc import Iterator

import pandas as pd

from endostride.metrics.clock import CLOCKS
from endostride.presets.stride.tables import F1
from endostride.report import doubts
from endostride.report.focus import first_task
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results, View
from endostride.report.table import number
from endostride.report.verdicts import LEVEL, stated, verdict
from endostride.report.views.clinical import endless_alarms
from endostride.report.views.controls import too_short
from endostride.study.comparisons import start_of

_TELLING_AUROC = 0.1
"""From this far from chance on, the site alone is worth a warning."""


def warnings_of(results: Results, breakdown: pd.DataFrame) -> list[str]:
    """Returns what a reviewer would hold against the study, the gravest first."""
    warnings = [
        *doubts.collapses(results),
        *_against_the_start(results),
        *_against_baselines(results),
        *_sites(results),
        *endless_alarms(results, breakdown),
        *doubts.missing_classes(results),
        *doubts.grid_ends(results),
        *doubts.changed_primary(results),
        *_trivial(results),
        *_prevalence(results),
        *results.warnings,
        *too_short(results),
    ]
    return list(dict.fromkeys(warnings))


def _against_the_start(results: Results) -> Iterator[str]:
    column, told = results.first_column, dict[str, list[str]]()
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


def _against_baselines(results: Results) -> Iterator[str]:
    """Warns of each baseline that does as well as pre-training. The start has its own warning."""
    column = results.first_column
    metric = results.metric(column.task, column.metric)
    sign = -1 if metric and not metric.higher_is_better else 1
    cases: dict[str, list[str]] = {}
    for view in (view for view in results.subjects if view.row.stride):
        key = results.key(view, *column)
        start = start_of(results.config, view.row)
        for row in results.study.rows:
            other = results.against(key, row)
            if row.stride or row == start or not other:
                continue
            gap = results.difference(key, other)
            lead = sign * (results.mean(key) - results.mean(other))
            if lead <= 0 or gap.low <= 0 <= gap.high:
                cases.setdefault(results.name(View(row)), []).append(
                    f"{number(results.mean(other))} against {number(results.mean(key))} for "
                    f"{results.name(view)}"
                )
    score = f"{results.shown(column.task)} {results.title(column.task, column.metric)}"
    for baseline, told in cases.items():
        yield (
            f"Pre-training is not shown to beat the baseline {baseline}, whose {score} is "
            f"{'; and '.join(told)}. Report that baseline beside the pre-trained encoders."
        )


def _sites(results: Results) -> Iterator[str]:
    telling = []
    for view in results.subjects:
        key = results.key(view, "site", "identity", "balanced_accuracy")
        score = results.mean(key)
        chance = results.mean(key._replace(metric="chance"))
        if score > (1 + chance) / 2:
            telling.append(f"{number(score)} for {results.name(view)} (chance: {number(chance)})")
    if telling:
        yield (
            "The features give away the site, so a score may rest on where a video was made. A "
            f"probe names it with a balanced accuracy of {'; and '.join(telling)}. To test on "
            "sites that were never seen, set split.folds: site."
        )
    alone = results.mean(results.headline._replace(metric="auroc" + SITE_ONLY))
    if abs(alone - 0.5) >= _TELLING_AUROC:
        yield (
            f"Knowing only the site gives a {results.shown(first_task(results).name)} AUROC of "
            f"{number(alone)}, where chance is 0.5. Also report the AUROC within patients, which "
            "is free of this. Both are in Table 2."
        )


def _prevalence(results: Results) -> Iterator[str]:
    if not results.study.follows_the_paper:
        return
    views = {view.at: view for view in results.subjects}
    reference, other = (views[str(stride)] for stride in results.config.compared_strides)
    after, before = (results.key(view, *F1) for view in (other, reference))
    if abs(trivial := results.trivial(after) - results.trivial(before)) >= 0.005:
        yield (
            f"From stride {reference.at} to {other.at}, Table 1's F1 changes by "
            f"{number(results.mean(after) - results.mean(before), signed=True)}. Prevalence alone "
            f"moves the F1 of always answering “polyp” by {number(trivial, signed=True)}. So "
            "compare the strides only on shared clips, where both have the same labels."
        )


def _trivial(results: Results) -> list[str]:
    sentences = []
    for column in results.shown_columns:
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
