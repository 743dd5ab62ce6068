"""Looks up the rows of EndoSSL's tables, and writes their scores.

A row is one encoder. Its panel is the ablation that it belongs to, and is empty in Table 1. An
`Address` names a row, or one of its scores. An entry is one planned fit of a probe, and its `cell`
is the address of the row, the task and the `protocol` (the probe).
"""

from pathlib import Path

import pandas as pd

from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.results import Results
from endostride.study.address import Address

_SEEDLESS = "A score without ± is of a linear probe on an encoder that the seeds do not change."


def rows_of(results: Results, panel: str = "") -> list[Address]:
    """Returns the rows of one panel of ablations; or without a `panel`, those of Table 1."""
    return [row for row in results.rows if row.panel == panel]


def score_of(row: Address, task: str, protocol: str, metric: str = "f_f1") -> Address:
    """Returns the address of a row's score. F-F1 is the macro F1 over all frames."""
    return row._replace(task=task, protocol=protocol, metric=metric)


def folders_of(results: Results, row: Address) -> dict[str, Path]:
    """Returns the folder of a row's first encoder for each task."""
    folders: dict[str, Path] = {}
    for entry in results.study.entries:
        if entry.encoder and entry.cell.row == row:
            folders.setdefault(entry.cell.task, entry.encoder)
    return folders


def reasons_not_run(results: Results, row: Address) -> dict[str, str]:
    """Returns why a row is not run, for each task that it has no score for."""
    run = folders_of(results, row)
    reasons = {}
    for entry in results.study.entries:
        cell = entry.cell
        if entry.note and cell.row == row and cell.task not in run:
            reasons[cell.task] = f"not run: {entry.note}" if cell.protocol else entry.note
    return reasons


def written_score(numbers: Numbers, address: Address) -> str:
    """Returns a score as a table shows it, with a note if it has fewer seeds than the others."""
    results = numbers.results
    if not results.is_run(address):
        return NOT_RUN
    if len(results.values(address)) < _seed_count(results, of_ablations=bool(address.panel)):
        numbers.table.note(_SEEDLESS)
    return numbers.score(address)


def about_seeds(results: Results, of_ablations: bool = False) -> str:
    """Returns the end of a caption, such as "one seed"."""
    count = _seed_count(results, of_ablations)
    return f"mean ± SD over {count} seeds" if count > 1 else "one seed"


def about_folds(results: Results) -> str:
    """Returns a phrase for a caption, such as " in 5 folds"; or "" for a fixed split."""
    folds = results.study.folds
    return f" in {len(folds)} folds" if folds else ""


def _seed_count(results: Results, of_ablations: bool) -> int:
    """Returns how many seeds the ablations have, or else the rows of Table 1."""
    entries = results.study.entries
    return len({entry.seed for entry in entries if bool(entry.cell.panel) == of_ablations})


def shown_predictions(
    results: Results, task: str
) -> tuple[Address, dict[str, pd.DataFrame]] | None:
    """Returns the row that figures show, and its first seed's predictions by each probe.

    That is the first MSN row that has predictions for `task`, or else any. It is None if none has.
    """
    for row in sorted(rows_of(results), key=lambda row: row.family != "msn"):
        found = {}
        for probe in results.study.probes:
            if seeds := results.predictions(score_of(row, task, probe)):
                found[probe] = seeds[0]
        if found:
            return row, found
    return None
