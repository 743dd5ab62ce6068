"""Warns of scores that show less than they seem to. Each number that it quotes is in a table.

A row is an encoder, and a line is an encoder at one stride. `results.subjects` are the lines that
the study is about, and `results.address` names a line's score in a column: a task with a probe and
a metric. A start is the network that pre-training begins from. A verdict is a word such as "better"
or "inconclusive". A clock answers from the time in the video alone.
"""

import math
from collections.abc import Iterator

from endostride.metrics.clock import CLOCKS
from endostride.metrics.verdicts import LEVEL
from endostride.report import doubts
from endostride.report.catalogue import has_alarms
from endostride.report.continuing import made_worse, ready_made_starts
from endostride.report.operating_point import shortfalls
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.table import number
from endostride.report.verdicts import stated, verdict
from endostride.report.views.clinical import endless_alarms
from endostride.report.views.data import too_short
from endostride.study.address import Address, column

_TELLING_AUROC = 0.1
"""From this far from chance on, the site alone is worth a warning."""


def warnings_of(results: Results, of_the_preset: list[str], with_alarms: bool) -> list[str]:
    """Returns what a reviewer would hold against the study, the gravest first."""
    warnings = [
        *doubts.collapses(results),
        *made_worse(results),
        *_against_the_start(results),
        *_against_baselines(results),
        *_sites(results),
        *(endless_alarms(results) if with_alarms and has_alarms(results.study) else ()),
        *shortfalls(results),
        *doubts.missing_classes(results),
        *doubts.grid_ends(results),
        *doubts.changed_primary(results),
        *_trivial(results),
        *of_the_preset,
        *results.warnings,
        *too_short(results),
    ]
    return list(dict.fromkeys(warnings))


def _own_lines(results: Results) -> list[Address]:
    """Returns the lines whose pre-training is judged against the other encoders."""
    judged = dict(results.study.starts)
    return [line for line in results.subjects if line.row in judged]


def _against_the_start(results: Results) -> Iterator[str]:
    """Warns where pre-training is not shown to improve on the network that it starts from."""
    starts = dict(results.study.starts)
    cases: dict[str, list[str]] = {}
    for line in _own_lines(results):
        start = starts[line.row]
        if not start:
            yield (
                "Nothing here shows that pre-training helps, since the network that it starts from "
                "is not scored. Add it to baselines, if it takes the study's clips."
            )
            return
        own = results.address(line, results.first_column)
        theirs = results.against(own, start)
        gap = results.difference(own, theirs)
        found = verdict(results, own, theirs)
        if found == "better" or math.isnan(gap.mean):
            continue
        if (
            line.row in ready_made_starts(results)
            and results.lead(own, results.mean(theirs or own)) < 0
        ):
            continue  # `made_worse` tells of it.
        words = "makes the encoder worse" if found == "worse" else "is not shown to help"
        if found == "equivalent":
            words = "makes no difference as large as the margin"
        elif found in ("inconclusive", "not worse") and gap.p < LEVEL:
            words += " once the number of comparisons is allowed for"
        cases.setdefault(words, []).append(f"{stated(gap)} for {results.name(line)}")
    for words, told in cases.items():
        yield (
            f"Pre-training {words}: against the network that it starts from, it changes the "
            f"{results.score_title(results.first_column)} by {'; and by '.join(told)}. Train for "
            "more steps or on more videos before you compare ways of pre-training."
        )


def _against_baselines(results: Results) -> Iterator[str]:
    """Warns of each baseline that does as well as pre-training. The start has its own warning."""
    starts = dict(results.study.starts)
    baselines = [row for row in results.rows if not results.is_own(row)]
    cases: dict[str, list[str]] = {}
    for line in _own_lines(results):
        own = results.address(line, results.first_column)
        for row in baselines:
            theirs = results.against(own, row)
            if row == starts[line.row] or not theirs:
                continue
            gap = results.difference(own, theirs)
            if results.lead(own, results.mean(theirs)) <= 0 or gap.low <= 0 <= gap.high:
                cases.setdefault(results.name(row), []).append(
                    f"{number(results.mean(theirs))} against {number(results.mean(own))} for "
                    f"{results.name(line)}"
                )
    for baseline, told in cases.items():
        yield (
            f"Pre-training is not shown to beat the baseline {baseline}, whose "
            f"{results.score_title(results.first_column)} is {'; and '.join(told)}. Report that "
            "baseline beside the pre-trained encoders."
        )


def _sites(results: Results) -> Iterator[str]:
    """Warns if the features give away the site, or if the site alone predicts the label."""
    telling = []
    for line in results.subjects:
        identity = results.address(line, column("site", "identity", "balanced_accuracy"))
        score = results.mean(identity)
        chance = results.mean(identity.by("chance"))
        if score > (1 + chance) / 2:
            telling.append(f"{number(score)} for {results.name(line)} (chance: {number(chance)})")
    if telling:
        yield (
            "The features give away the site, so a score may rest on where a video was made. A "
            f"probe names it with a balanced accuracy of {'; and '.join(telling)}. To test on "
            "sites that were never seen, set split.folds: site."
        )
    alone = results.mean(results.headline.by("auroc" + SITE_ONLY))
    if abs(alone - 0.5) >= _TELLING_AUROC:
        yield (
            f"Knowing only the site gives a {results.shown(results.study.first_task.name)} AUROC "
            f"of {number(alone)}, where chance is 0.5. Also report the AUROC within patients, "
            "which is free of this. Both are in Table 2."
        )


def _trivial(results: Results) -> Iterator[str]:
    """Warns of scores that a constant answer or the clock would reach too."""
    for shown in results.shown_columns:
        as_constant = []
        as_clock = []
        for line in results.subjects:
            address = results.address(line, shown)
            if not results.beats_constant(address):
                as_constant.append(results.name(line))
            clocks = (results.mean(address.by(address.metric + clock)) for clock in CLOCKS)
            if any(results.is_no_better(address, clock) for clock in clocks):
                as_clock.append(results.name(line))
        score = f"{results.study.probes[shown.protocol]} {results.metric_title(shown)}"
        for what, names in (
            ("not clearly better than always giving the same answer", as_constant),
            ("no better than the time in the video alone", as_clock),
        ):
            if names:
                yield (
                    f"On {results.shown(shown.task)}, the {score} is {what}: {'; '.join(names)}. "
                    "Do not report this score without that reference beside it."
                )
