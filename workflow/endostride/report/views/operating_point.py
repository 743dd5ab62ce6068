"""Makes the table of what each yes/no probe gets right and wrong at its threshold.

A finding is one yes/no question by one probe: a yes/no task, or one label of a multilabel task. A
line is an encoder at one stride, and `results.subjects` are the lines that the study is about.
`results.elsewhere` holds the results at each other hospital.
"""

import math

from endostride.metrics.clinical import CONFUSION, SHARES
from endostride.metrics.thresholds import aim_of
from endostride.report.fits import PROBABILITY_THRESHOLD
from endostride.report.naming import place_of
from endostride.report.numbers import Numbers
from endostride.report.operating_point import (
    NOTABLE_FALL,
    PROMISED,
    Finding,
    broken_promise,
    findings_of,
    mean_on_val,
    on_val,
)
from endostride.report.results import Results
from endostride.report.score_rows import shown_differences
from endostride.report.table import UNDEFINED, Table, number
from endostride.report.wording import capital
from endostride.study.address import Address

_HEADER = ["Encoder", "Sensitivity", "Specificity", "PPV", "NPV", "Brier"]
_CELLS = ("TP", "FN", "FP", "TN")
_SCORES = (*SHARES, "brier")
_FALLS_SHORT = "‡"


def table(results: Results) -> Table:
    """Returns the clinical scores of the encoders that the main table compares."""
    found = Table("operating_point", "Answers at the operating point.", list(_HEADER))
    findings = list(findings_of(results))
    if not findings:
        found.note("Not run: it needs a yes/no or multilabel task, and a probe that answers it.")
        return found

    internal = Numbers(results, found)
    elsewhere = [Numbers(scoped, found) for scoped in results.elsewhere]
    for finding in findings:
        for numbers in (internal, *elsewhere):
            found.sections += _sections(numbers, finding, names_place=bool(elsewhere))
    internal.finish("Answers at the operating point", ", with 95% intervals")
    found.note(
        "PPV and NPV are the positive and negative predictive values, which hold only at this "
        "prevalence. TP, FN, FP and TN count the true positive, false negative, false positive and "
        "true negative samples."
    )
    found.note(
        "Brier is the mean squared error of the probabilities, which were calibrated on the "
        f"validation {results.noun}s; lower is better. The threshold is such a probability, given "
        "as a range if seeds or folds differ. Counts are means where there are several models."
    )
    for caveat in results.caveats:
        found.note(caveat)
    return found


def _sections(numbers: Numbers, finding: Finding, names_place: bool) -> list[list[list[str]]]:
    """Returns a group of rows for each encoder that was scored on one finding at one place."""
    results = numbers.results
    shown = list(results.subjects)
    if not (finding.label or results.fold):
        shown += [pair.second for pair in shown_differences(results)]
    lines = [
        line
        for line in dict.fromkeys(shown)
        if results.has(finding.score(results, line, "sensitivity"))
    ]
    if not lines:
        return []
    title = f"{capital(finding.title(results))}, {results.study.probes[finding.protocol]} probe"
    sections = [_rows_of_a_line(numbers, finding, line) for line in lines]
    sections[0].insert(0, [f"{title}. {place_of(results)}" if names_place else title])

    by_stride = {
        line.eval_stride: results.mean(finding.score(results, line, "brier_prevalence"))
        for line in lines
    }
    differs = len(set(map(number, by_stride.values()))) > 1
    references = {}
    for stride, brier in by_stride.items():
        label = f"Prevalence alone, at stride {stride}" if differs else "Prevalence alone"
        references[label] = [label, *[""] * len(SHARES), number(brier)]
    return [*sections, list(references.values())]


def _rows_of_a_line(numbers: Numbers, finding: Finding, line: Address) -> list[list[str]]:
    """Returns an encoder's scores, their intervals, those on val, and its confusion matrix."""
    results = numbers.results
    scores = []
    intervals = []
    for metric in _SCORES:
        address = finding.score(results, line, metric)
        text = numbers.fixed(address)
        if metric in PROMISED and broken_promise(results, finding, line, metric) is not None:
            numbers.table.note(_about_falling_short(results))
            text += _FALLS_SHORT
        scores.append(text)
        intervals.append(numbers.interval(address))
    rows = [[results.name(line), *scores]]
    if any(intervals):
        rows.append(["95% interval", *intervals])

    counts = (_count(results.mean(finding.score(results, line, name))) for name in CONFUSION)
    matrix = ", ".join(f"{cell} {count}" for cell, count in zip(_CELLS, counts, strict=True))
    thresholds = on_val(results, finding.score(results, line, PROBABILITY_THRESHOLD))
    # External data are scored by the same fits as the internal test, whose rows tell of them.
    if len(thresholds) and not results.external:
        reached = [number(mean_on_val(results, finding, line, metric)) for metric in PROMISED]
        rows.append(["… in validation", *reached, *[""] * (len(_SCORES) - len(reached))])
        ends = dict.fromkeys(number(end) for end in (thresholds.min(), thresholds.max()))
        matrix += f"; threshold {' to '.join(ends)}"
    return [*rows, ["… counts", matrix]]


def _count(mean: float) -> str:
    if math.isnan(mean):
        return UNDEFINED
    return number(mean, 0 if mean.is_integer() else 1)


def _about_falling_short(results: Results) -> str:
    """Returns the note that explains the mark."""
    clearly = f"more than {NOTABLE_FALL:g} lower than in validation, and no interval reaches that"
    if aim := aim_of(results.config.evaluate.operating_point):
        return f"{_FALLS_SHORT} Falls short: under the {aim[0]} aimed at, or else {clearly}."
    return f"{_FALLS_SHORT} Falls short: {clearly}."
