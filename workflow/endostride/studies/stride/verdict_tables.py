"""The declared comparisons, and the scores at other hospitals."""

from functools import partial

from endostride.report import verdicts
from endostride.report.general_table import difference_name, fill, heading
from endostride.report.numbers import counted
from endostride.report.results import Results, View
from endostride.report.summary import Key
from endostride.report.table import Table
from endostride.studies.stride.focus import first_column

OWN_CLIPS = ", own clips"
ON_OWN_CLIPS = "On their own clips, two strides also differ in their labels and their prevalence."


def place_of(results: Results) -> str:
    where = f"Site {results.fold}, left out" if results.fold else "Internal test"
    where = f"External data, {results.shown(results.on)}" if results.on else where
    return f"{where} ({counted(results.test_patients, 'patient')})"


def external_table(results: Results) -> Table:
    columns = results.columns and list(dict.fromkeys([first_column(results), *results.columns]))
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
        fill(scoped, table, columns)
    if results.study.folds and elsewhere[-1].on:
        table.note("Every fold's model scores the external data, and the scores are averaged.")
    return table


def compared_in(results: Results, key: Key, other: Key) -> list[str]:
    """Who is compared, and by what score."""
    shown = key.at in results.strides and not key.row.own_stride
    views = (View(each.row, each.at if shown else "") for each in (key, other))
    probe = results.study.probes.get(key.protocol, "matrix")
    clips = OWN_CLIPS if key.at != other.at else ""
    score = f"{results.shown(key.task)} {probe} {results.title(key.task, key.metric)}{clips}"
    return [difference_name(results, *views), score]


def verdicts_table(results: Results) -> Table:
    table = verdicts.verdicts_table(results, "verdicts", partial(compared_in, results))
    if any(cell.at != other.at for (cell, other), _ in results.study.family):
        table.note(ON_OWN_CLIPS)
    return table
