"""Reads subgroups.csv into the rows that its table and its forest plot show.

A place is the study's own test, or one external data set. The sides are the two scores behind the
primary difference, or without one, the study's first score. An `Address` names a score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from endostride.formats.results import read_results
from endostride.metrics.intervals import Interval
from endostride.report.naming import line_of, primary_described
from endostride.report.results import Results
from endostride.report.subgroup_scores import PRIMARY_DIFFERENCE, SUBGROUPS
from endostride.report.summary import ADDRESS_COLUMNS
from endostride.study.address import Address

NOT_ASKED = "Not run: evaluate.subgroups names no column of these data."
AT_THE_THRESHOLD = ("sensitivity", "specificity")


class GroupRow(NamedTuple):
    """One group's numbers, or those of all patients."""

    name: str
    patients: int
    scores: dict[Address, Interval]
    """The primary difference has the address of its first side, with a metric of its own."""


def group_name(results: Results, column: str, group: str) -> str:
    """Returns what a report may call a group."""
    grouping = next(found for found in results.study.subgroups if found.column == column)
    return grouping.shown(group, may_identify=results.config.report.pixels)


def note_on_hidden_names(results: Results, rows: pd.DataFrame) -> str:
    """Says why groups have numbers, if any of these `rows` of a CSV file is of such a group."""
    groups = set(rows[["column", "group"]].itertuples(index=False, name=None))
    if all(group_name(results, column, group) == group for column, group in groups):
        return ""
    return "A numbered group has a value that might identify a patient, so that is not shown."


def read_subgroups(results: Results) -> pd.DataFrame:
    """Returns subgroups.csv, with each row's `address`."""
    found = read_results(results.folder / SUBGROUPS)
    found["external"] = found["dataset"].where(found["split"] == "external", "")
    absent = {name: empty for name, empty in Address()._asdict().items() if name not in found}
    found = found.assign(**absent).fillna({"fraction": 1})
    addresses = [Address(*fields) for fields in found[ADDRESS_COLUMNS].to_numpy()]
    return found.assign(address=pd.Series(addresses, found.index, dtype=object))


def places(results: Results) -> list[Results]:
    """Returns the results in the study's own test, and then on each external data set."""
    return [results, *(scoped for scoped in results.elsewhere if scoped.external)]


def sides_of(results: Results, task: str) -> list[Address]:
    """Returns the scores of the primary comparison's encoders on one task, at one place."""
    sides = [side._replace(external=results.external) for side in results.primary or ()]
    sides = sides or [results.headline]
    if task == sides[0].task:
        return sides
    column = next((column for column in results.columns if column.task == task), None)
    if not column:
        return []
    stride = next(iter(results.strides), "")
    if sides[0].eval_stride in results.strides:
        stride = sides[0].eval_stride
    return [results.address(side.row.at(side.own_stride or stride), column) for side in sides]


def group_rows(results: Results, scores: pd.DataFrame, sides: Sequence[Address]) -> list[GroupRow]:
    """Returns the row of all patients, and then each group's. It is empty if no group is scored."""
    first = sides[0]
    wanted = [*sides, *map(first.by, AT_THE_THRESHOLD)]
    overall = {
        address: results.interval(address)._replace(mean=results.mean(address))
        for address in wanted
        if all(map(results.has, results.terms(address)))
    }
    if results.primary and first.task == results.primary.first.task:
        overall[first.by(PRIMARY_DIFFERENCE)] = results.difference(*sides)
    rows = []
    own = scores[scores["address"].map(overall.__contains__).astype(bool)]
    for (column, group), numbers in own.groupby(["column", "group"], sort=False):
        intervals = {
            found.address: Interval(found.mean, found.sd, found.low, found.high, found.note)
            for found in numbers.itertuples()
        }
        name = f"{column}: {group_name(results, column, group)}"
        rows.append(GroupRow(name, int(numbers["patients"].min()), intervals))
    if not rows:
        return []
    return [GroupRow("All", min(results.counts(sides), default=0), overall), *rows]


def is_too_small(results: Results, row: GroupRow) -> bool:
    """Tells whether the group has too few patients for any interval."""
    return row.patients < results.config.statistics.min_patients


def side_names(results: Results, sides: Sequence[Address]) -> list[str]:
    """Returns the name of each side: its encoder's, with its probe if those differ."""
    names = [results.name(line_of(results, side)) for side in sides]
    if len({side.protocol for side in sides}) == 1:
        return names
    probes = (results.probe_title(side.protocol) for side in sides)
    return [f"{name} ({probe})" for name, probe in zip(names, probes, strict=True)]


def about_the_difference(results: Results) -> str:
    """Returns the sentence that a caption adds on what Δ is, with a space before it."""
    if not results.primary:
        return ""
    return f" Δ is the primary difference: {primary_described(results)[0]}."


def place_name(results: Results) -> str:
    """Returns what to call the place that `results` are of."""
    if results.external:
        return f"External data, {results.shown(results.external)}"
    return "Internal test"
