"""Writes the methods' paragraph on seeds, intervals and tests.

An entry is one planned fit of a probe; one with a `panel` belongs to an ablation. `study.family`
are the secondary comparisons. Like the primary one, they get a verdict, such as "better", if they
can be tested.
"""

import math
from collections.abc import Iterator
from importlib.metadata import version

from endostride.report.methods.sentences import cite, sentence
from endostride.report.methods.subgroups import about_subgroups
from endostride.report.naming import primary_described
from endostride.report.operating_point import findings_of
from endostride.report.results import Results
from endostride.report.verdicts import how_to_settle, verdict
from endostride.report.wording import counted, joined


def paragraph(results: Results) -> Iterator[str]:
    """Yields the sentences on the intervals, and then those on the comparisons."""
    study = results.study
    noun = results.noun
    main = (entry for entry in study.entries if entry.seeded and not entry.cell.panel)
    seeds = len({entry.seed for entry in main} - {None})
    if seeds > 1:
        yield f"For the main results, whatever depends on a seed was run with {seeds} seeds."
    elif seeds:
        yield "Results that depend on a random seed come from a single one."
    if study.folds:
        yield "Each test score was computed on the predictions of all folds together."
        yield from _about_ranks(results)
        if any(entry.cell.external for entry in study.entries):
            yield "External data were scored by each fold's probe, and those scores were averaged."
    over_seeds = " and the variance between seeds" if seeds > 1 else ""
    yield (
        f"The 95% intervals use Student's t with a jackknife over test {noun}s{over_seeds}, and "
        f"differences are paired by {noun}. None is given for fewer than "
        f"{results.config.statistics.min_patients} {noun}s."
    )
    if any(findings_of(results)):
        yield (
            "A sensitivity, specificity or predictive value of 0 or 1 got Clopper and Pearson's "
            f"exact interval, with each {noun} as one trial, and no other value's interval was "
            "allowed a higher lower end than that of 1, or a lower upper end than that of 0."
        )
    if any(entry.subset.is_shared and entry.subset.draw for entry in study.entries):
        yield "With a share of the labels, they also hold the variance between the draws."
    if study.folds:
        yield sentence(
            "The variance was corrected for the overlap of the folds' training sets",
            cite("nadeau2003inference"),
            ".",
        )

    if results.primary:
        what, _ = primary_described(results)
        yield f"The primary comparison was {what}."
    if study.earlier_primaries:
        yield "It, or its margin, was changed after results of an earlier one had been computed."
    if results.primary:
        yield how_to_settle(results, results.difference(*results.primary))
    yield from _about_secondary(results)
    yield from _about_the_margin(results)
    if results.primary:
        yield "No other difference was given a verdict."
    yield from about_subgroups(results)
    software = f"All of it was run with endostride {version('endostride')}"
    yield sentence(software, cite("endostride"), ".")


def _about_the_margin(results: Results) -> Iterator[str]:
    """Yields what "equivalent" and "not worse" mean, if any comparison was tested for them."""
    declared = filter(None, (results.primary, *results.study.family))
    if all(math.isnan(results.difference(*pair).margin) for pair in declared):
        return
    yield (
        f"With a margin of {results.config.statistics.margin:g}, two scores were called equivalent "
        "if two one-sided tests at 2.5% ruled out so large a difference, and one was called not "
        "worse if one such test ruled out so large a loss."
    )
    if sum(not math.isnan(results.difference(*pair).margin) for pair in results.study.family) > 1:
        yield "Among the secondary comparisons, Holm's method corrected each of these two as well."


def _about_ranks(results: Results) -> Iterator[str]:
    """Yields how the folds' scores were put on one scale, where a metric ranks them."""
    tasks = results.study.tasks
    ranked = [name for name, task in tasks.items() if task.target_kind.has_thresholds]
    if not ranked:
        return
    yield (
        "For AUROC and average precision, each fold's scores were first replaced by ranks in which "
        "both classes weigh alike."
    )
    rows = results.metrics.query("metric == 'missing_classes' and external == '' and fold != ''")
    if folds := list(dict.fromkeys(rows.loc[rows["task"].isin(ranked), "fold"])):
        yield (
            f"Where a fold's test lacked a class ({'folds' if len(folds) > 1 else 'fold'} "
            f"{joined(folds)}), the other folds' scores of that class stood in for the ranking."
        )


def _about_secondary(results: Results) -> Iterator[str]:
    """Yields how many secondary comparisons there were, and how they were corrected."""
    family = results.study.family
    if not family:
        return
    tested = sum(bool(verdict(results, *pair)) for pair in family)
    text = f"The design fixed {counted(len(family), 'secondary comparison')}"
    if tested < len(family):
        text += f", of which {tested or 'none'} could be tested"
    yield f"{text}."
    if tested > 1:
        yield sentence(
            "Holm's method", cite("holm1979procedure"), f" corrected for these {tested}."
        )
