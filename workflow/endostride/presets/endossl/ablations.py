"""Makes EndoSSL's Table 2: how each setting of MSN changes a linear probe's score on val.

A panel is one ablation, such as that of the mask ratio, and has a row for each variant that it
tries. An `Address` names such a row, or one of its scores. F-F1 is the macro F1 over all frames, in
per cent.
"""

import math
from string import ascii_lowercase

from endostride.objectives.msn.collapse import final_use, final_warning
from endostride.presets.endossl.rows import (
    about_seeds,
    folders_of,
    reasons_not_run,
    rows_of,
    score_of,
    written_score,
)
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.results import Results
from endostride.report.table import Table, number
from endostride.study.address import Address


def table(results: Results) -> Table:
    """Returns a group of rows for each panel that `msn.ablations` names."""
    task = results.study.first_task.name
    msn = results.config.msn
    of_fold = f", in fold {results.study.folds[0]}" if results.study.folds else ""
    found = Table(
        "table2",
        f"Ablations: {results.shown(task).lower()} by linear probe (F-F1, %) on the validation "
        f"videos of {results.data_name(task)}{of_fold}; {about_seeds(results, of_ablations=True)}.",
        ["Setting", "F-F1", "95% interval", "Δ", "Prototypes used"],
    )
    if not msn.panels:
        found.note("No ablation was asked for (msn.ablations).")
        return found
    numbers = Numbers(results, found, per_cent=True)
    references = {pair.first.row: pair.second for pair in results.study.comparisons}
    for letter, (panel, variants) in zip(ascii_lowercase * 2, msn.panels.items(), strict=False):
        rows = [[f"{letter}) {panel.replace('_', ' ').capitalize()}"]]
        for variant, row in zip(variants, rows_of(results, panel), strict=True):
            name = f"{variant.name} (default)" if msn.is_default(variant) else variant.name
            rows.append([name, *_cells(numbers, row, task, references.get(row))])
        found.sections.append(rows)

    majority = results.metrics.query("split == 'val' and metric == 'f_f1_majority'")["value"].max()
    found.note(f"Always answering the commonest class scores {number(100 * majority, 1)}.")
    found.note("Δ is the paired difference from the panel's default, or else from its first line.")
    found.note(
        "The same videos choose each probe's strength, so these scores are a little optimistic."
    )
    found.note(
        "Prototypes used: how many are nearest to the images of a batch (of "
        f"{msn.pretrain.batch_size} by default), at the end of training."
    )
    return found


def _cells(numbers: Numbers, row: Address, task: str, reference: Address | None) -> list[str]:
    """Returns the texts after a row's name; or if it is not run, one text that says why.

    They are its score, the score's interval, its difference from `reference`, and the number of
    prototypes that it used.
    """
    results = numbers.results
    if reasons := reasons_not_run(results, row):
        return [reasons[task]]
    score = score_of(row, task, "linear")
    change = ""
    if reference:
        change = " ".join(numbers.difference(score, score.in_cell(reference))).strip()
    prototypes = NOT_RUN
    folder = folders_of(results, row)[task]
    used = final_use(folder) if row.family == "msn" else math.nan
    if not math.isnan(used):
        prototypes = number(used, 1) + (" (collapse)" if final_warning(folder) else "")
    return [
        written_score(numbers, score),
        numbers.interval(score, 0) or NOT_RUN,
        change,
        prototypes,
    ]
