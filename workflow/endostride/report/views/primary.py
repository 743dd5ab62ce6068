"""Makes the table of the two scores behind the primary difference, or else of the first score.

The primary difference is the one that the study sets out to test. Each of its sides is an
`Address`, which names a score; `by` gives the same under another metric. In the matrix, all
encoders are scored on the same clips of every stride.
"""

import math
from collections.abc import Sequence

from endostride.report.naming import difference_name, is_in_matrix, line_of, shared_clips
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.score_rows import BLIND_ROWS
from endostride.report.table import Table, number
from endostride.report.wording import capital, counted_range
from endostride.study.address import Address


def table(results: Results) -> Table:
    """Returns each side's score with its interval, the trivial answers, and the difference."""
    task = results.study.first_task
    sides: Sequence[Address] = results.primary or [results.headline]
    first = sides[0]
    metrics = [first.metric]
    if task.target_kind.is_yes_or_no:
        metrics = list(dict.fromkeys([*metrics, "auroc", "within_patient_auroc"]))
    scores = [first.by(metric) for metric in metrics]
    headings = [capital(results.metric_title(score)) for score in scores]
    found = Table("primary", "", ["Encoder", *headings])
    numbers = Numbers(results, found)

    rows = []
    for side in sides:
        cells = [numbers.with_interval(side.by(metric)) for metric in metrics]
        rows.append([results.name(line_of(results, side)), *cells])
    constant = _reference_rows("Constant answer", [results.trivial(score) for score in scores])
    by_site = [results.mean(score.by(score.metric + SITE_ONLY)) for score in scores]
    site_alone = _reference_rows("Site alone", by_site)
    found.sections += [rows, constant + site_alone]
    if site_alone:
        found.note(BLIND_ROWS)
    if results.primary:
        second = results.primary.second
        label = difference_name(results, line_of(results, first), line_of(results, second))
        found.sections.append(numbers.difference_rows([f"Δ ({label})"], scores, second))

    subject = "The scores of the primary comparison" if results.primary else "The first score"
    probe = f"{results.shown(task.name)} by the {results.probe_title(first.protocol)} probe"
    numbers.finish(f"{subject}: {probe}{_clips_of(results, sides)},", ", with 95% intervals")
    if task.target_kind.is_yes_or_no:
        found.note(_about_within_patients(results, first))
    return found


def _reference_rows(label: str, values: Sequence[float]) -> list[list[str]]:
    """Returns one row, or none if no value is known."""
    if all(map(math.isnan, values)):
        return []
    return [[label, *(NOT_RUN if math.isnan(value) else number(value) for value in values)]]


def _about_within_patients(results: Results, address: Address) -> str:
    """Says how many patients the AUROC within patients rests on."""
    counts = []
    for term in results.terms(address):
        if runs := results.predictions(term):
            classes = runs[0].groupby("patient")["target"].nunique()
            counts.append(int((classes > 1).sum()))
    return (
        "The AUROC within patients is the mean over those who have both classes: "
        f"{counted_range(counts, results.noun)}."
    )


def _clips_of(results: Results, sides: Sequence[Address]) -> str:
    """Says on which clips a comparison is made, unless its sides' names tell."""
    if is_in_matrix(results, sides[0]):
        return f", {shared_clips(results, sides[0].eval_stride)}"
    if len({side.eval_stride for side in sides}) > 1:
        return ", each on clips of its own stride"
    return ""
