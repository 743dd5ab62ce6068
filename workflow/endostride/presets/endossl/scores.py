"""Makes EndoSSL's tables of further scores: those of single frames, and of the phases' runs.

A row is one encoder of Table 1, and an `Address` names one of its scores; `by` changes the metric.
F-F1 is the macro F1 over all frames, and V-F1 the mean of each video's. A run is an unbroken
stretch of one phase.
"""

from endostride.metrics.segments import SEGMENT_SCORES
from endostride.presets.endossl.rows import about_folds, rows_of, score_of
from endostride.report.numbers import Numbers
from endostride.report.over_time import ABOUT_SEGMENTS, lines_over_time
from endostride.report.results import Results
from endostride.report.table import Table, number
from endostride.report.wording import capital
from endostride.study.address import Address

_HEADINGS = {
    "f_f1": "F-F1",
    "v_f1": "V-F1",
    "v_f1_present": "V-F1, true\nclasses only",
    "accuracy": "Accuracy",
    "jaccard": "Jaccard",
}


def _fitted(results: Results, task: str) -> dict[str, Address]:
    """Returns the address of each F-F1 that was run, by the name of its row and probe."""
    return {
        f"{results.name(row)}, {title}": score_of(row, task, probe)
        for row in rows_of(results)
        for probe, title in results.study.probes.items()
        if results.is_run(score_of(row, task, probe))
    }


def table(results: Results) -> Table:
    """Returns every row by every probe, with five scores and their intervals."""
    caption = f"Test scores (%) on {results.data_name()}{about_folds(results)}, with 95% intervals."
    found = Table("scores", caption, ["Method", *_HEADINGS.values()])
    numbers = Numbers(results, found, per_cent=True)
    for task in results.indices:
        fitted = _fitted(results, task)
        if not fitted:
            continue
        first = next(iter(fitted.values()))
        share = number(100 * results.mean(first.by("accuracy_majority")), 1)
        rows = [[f"{results.shown(task)}: the commonest class holds {share}% of the frames"]]
        for name, score in fitted.items():
            cells = [numbers.with_interval(score.by(metric), 0) for metric in _HEADINGS]
            rows.append([name, *cells])
        found.sections.append(rows)
    return found


def segments_table(results: Results) -> Table:
    """Returns how well each row follows the order and the length of the phases."""
    caption = f"The phases' runs (%) on {results.data_name()}{about_folds(results)}."
    found = Table("segments", caption, ["Method", *map(capital, SEGMENT_SCORES)])
    fitted = _fitted(results, "phases")
    if not fitted:
        found.note("Not run: it needs msn.phases.")
        return found
    numbers = Numbers(results, found, per_cent=True)
    found.sections.append(lines_over_time(numbers, fitted, SEGMENT_SCORES))
    found.note(f"{ABOUT_SEGMENTS}, here {results.study.tasks['phases'].every}.")
    return found
