"""The primary comparison's scores, the declared comparisons, and the scores at other hospitals."""

import math
from functools import partial

from endostride.report import verdicts
from endostride.report.captions import shared_clips
from endostride.report.focus import first_task
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results, View
from endostride.report.summary import Key
from endostride.report.table import Table, number
from endostride.report.views.scores import BLIND_ROWS, difference_name, fill, heading
from endostride.report.wording import capital, counted, counted_range
from endostride.study.record import combined


def place_of(results: Results) -> str:
    """Returns where these results were scored, with the number of patients."""
    where = "Internal test"
    if results.on:
        where = f"External data, {results.shown(results.on)}"
    elif results.fold:
        where = f"Site {results.fold}, left out"
    return f"{where} ({counted(results.test_patients, results.noun)})"


def primary_table(results: Results) -> Table:
    """Shows the two scores behind the primary difference; or without one, the first score."""
    task = first_task(results)
    sides = results.primary or (results.headline,)
    first = sides[0]
    metrics = [first.metric]
    if task.kind == "binary":
        metrics += ["auroc", "within_patient_auroc"]
    metrics = list(dict.fromkeys(metrics))
    header = ["Encoder", *(capital(results.title(task.name, name)) for name in metrics)]
    table = Table("primary", "", header)
    numbers = Numbers(results, table)

    def across(key: Key) -> list[Key]:
        return [key._replace(metric=name) for name in metrics]

    names = [results.name(_view_of(results, side)) for side in sides]
    table.sections.append(
        [
            [name, *map(numbers.with_interval, across(side))]
            for name, side in zip(names, sides, strict=True)
        ]
    )
    references = {
        "Constant answer": [results.trivial(key) for key in across(first)],
        "Site alone": [
            results.mean(key._replace(metric=key.metric + SITE_ONLY)) for key in across(first)
        ],
    }
    table.sections.append(
        [
            [label, *(NOT_RUN if math.isnan(value) else number(value) for value in values)]
            for label, values in references.items()
            if not all(map(math.isnan, values))
        ]
    )
    if not all(map(math.isnan, references["Site alone"])):
        table.note(BLIND_ROWS)
    if results.primary:
        key, other = results.primary
        label = difference_name(results, _view_of(results, key), _view_of(results, other))
        pairs = list(zip(across(key), across(other), strict=True))
        table.sections.append(numbers.difference_rows([f"Δ ({label})"], pairs))
    subject = "The scores of the primary comparison" if results.primary else "The first score"
    probe = f"{results.shown(task.name)} by the {results.probe_title(first.protocol)} probe"
    numbers.finish(f"{subject}: {probe}{_clips_of(results, *sides)},", ", with 95% intervals")
    if task.kind == "binary":
        table.note(_about_within_patients(results, first))
    return table


def _about_within_patients(results: Results, key: Key) -> str:
    """Says how many patients the AUROC within patients rests on."""
    cells = combined(key.cell, results.config.compared_strides)
    counts = [
        int((predictions.groupby("patient")["target"].nunique() > 1).sum())
        for cell in cells
        for predictions in results.predictions(key.in_cell(cell))[:1]
    ]
    return (
        "The AUROC within patients is the mean over those who have both classes: "
        f"{counted_range(counts, results.noun)}."
    )


def _view_of(results: Results, key: Key) -> View:
    """Returns the line that a number stands for. A baseline is named with its stride."""
    is_at_a_stride = key.at in results.strides and not key.row.own_stride
    return View(key.row, key.at if is_at_a_stride else "")


def _clips_of(results: Results, key: Key, other: Key | None = None) -> str:
    """Says on which clips a comparison is made, unless its sides' names tell."""
    if key.protocol not in results.study.probes:
        return f", {shared_clips(results, key.at)}"
    return ", each on clips of its own stride" if other and key.at != other.at else ""


def external_table(results: Results) -> Table:
    """Sets the scores at each other hospital beside the internal ones."""
    columns = results.shown_columns
    table = Table(
        "external",
        f"Scores at other hospitals, after training on {results.data_name()}.",
        ["Encoder", *(heading(results, column) for column in columns)],
    )
    if not (elsewhere := results.elsewhere):
        table.note("Not run: it needs evaluate.external, external videos, or split.folds: site.")
        return table
    for scoped in (results, *elsewhere):
        table.sections.append([[place_of(scoped)]])
        numbers = Numbers(scoped, table)
        fill(numbers, columns)
        numbers.explain_choices()
    if results.study.folds and elsewhere[-1].on:
        table.note("Every fold's model scores the external data, and the scores are averaged.")
    return table


def compared_in(results: Results, key: Key, other: Key) -> list[str]:
    """Returns who is compared, and by what score."""
    who = difference_name(results, _view_of(results, key), _view_of(results, other))
    probe = results.probe_title(key.protocol)
    score = f"{results.shown(key.task)} {probe} {results.title(key.task, key.metric)}"
    if key.protocol not in results.study.probes:
        score += ", shared clips"
    elif key.at != other.at:
        score += ", own clips"
    return [who, score]


def verdicts_table(results: Results) -> Table:
    """Lists the primary and the secondary comparisons, each with its verdict."""
    study = results.study
    table = verdicts.verdicts_table(results, "verdicts", partial(compared_in, results))
    for pair, _ in filter(None, (study.primary, *study.family)):
        if pair.cell.protocol not in study.probes:
            table.note(
                "On shared clips, both sides have the same input and labels. Δ is "
                f"{shared_clips(results, pair.cell.at)}."
            )
    return table
