"""From every entry's scores to metrics.csv, intervals.csv, differences.csv and trials.csv."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from endostride.formats.results import write_results
from endostride.metrics.intervals import (
    Interval,
    Sample,
    by_seed,
    difference_interval,
    score_interval,
)
from endostride.plan.study import Cell, Row, Study
from endostride.report.scoring import score_study

KEY_COLUMNS = [*Row._fields, "eval_stride", "task", "protocol", "metric"]
AGAINST_COLUMNS = ["against", "against_stride", "against_arm", "against_family", "against_protocol"]


class Key(NamedTuple):
    """One number, over its seeds."""

    row: Row
    at: str
    task: str
    protocol: str
    metric: str

    @property
    def cell(self) -> Cell:
        return Cell(*self[:-1])

    @property
    def flat(self) -> tuple[str, ...]:
        """In the order of KEY_COLUMNS."""
        return (*self.row, *self[1:])

    @classmethod
    def of(cls, flat: Sequence[str]) -> Self:
        return cls(Row(*flat[: len(Row._fields)]), *flat[len(Row._fields) :])


def against_parts(cell: Cell) -> tuple[str, ...]:
    """In the order of AGAINST_COLUMNS."""
    return (*cell.row[:4], cell.protocol)


def write_summaries(study: Study, folder: Path, columns: Mapping[str, Sequence[str]]) -> None:
    """`columns` are those of each file. "new=old" gives a column another name."""
    scores, least = score_study(study), study.config.statistics.min_patients
    scores = scores[scores["protocol"] != ""]  # A row that is not run at all.
    samples, about = _samples(scores)
    intervals = [
        (*key.flat, *about[key], len(sample.values), *score_interval(sample, least))
        for key, sample in samples.items()
    ]
    against: dict[Cell, list[Cell]] = {}
    for cell, other in study.comparisons:
        against.setdefault(cell, []).append(other)
    differences = [
        (
            *key.flat,
            *about[key],
            *against_parts(other),
            study.primary == ((key.cell, other), key.metric),
            *difference_interval(sample, samples[Key(*other, key.metric)], least),
        )
        for key, sample in samples.items()
        for other in against.get(key.cell, ())
        if Key(*other, key.metric) in samples
    ]
    named = [*KEY_COLUMNS, "split", "synthetic"]
    tables = {
        "metrics": scores[scores["trial"] == ""],
        "intervals": pd.DataFrame(intervals, columns=[*named, "seeds", *Interval._fields]),
        "differences": pd.DataFrame(
            differences, columns=[*named, *AGAINST_COLUMNS, "primary", *Interval._fields]
        ),
        "trials": scores[(scores["trial"] != "") & ~scores["diagnostic"]],
    }
    for name, table in tables.items():
        chosen = {each.partition("=")[0]: table[each.rpartition("=")[2]] for each in columns[name]}
        write_results(folder / f"{name}.csv", pd.DataFrame(chosen))


def _samples(scores: pd.DataFrame) -> tuple[dict[Key, Sample], dict[Key, tuple[str, bool]]]:
    """The numbers that have replicates, with their seeds in the study's order; and each one's split
    and whether its data are synthetic."""
    seeds: dict[Key, list[dict]] = {}
    for row in scores[scores["fraction"] == 1].to_dict("records"):
        seeds.setdefault(Key.of([row[name] for name in KEY_COLUMNS]), []).append(row)
    samples, about = {}, {}
    for key, rows in seeds.items():
        if defined := [row for row in rows if len(row["replicates"])]:
            about[key] = rows[0]["split"], rows[0]["synthetic"]
            samples[key] = Sample(
                np.array([row["value"] for row in rows]),
                by_seed([row["replicates"] for row in rows]),
                min(row["patients"] for row in rows),
                min(row["informative"] for row in rows),
                rows[0]["seeded"],
                defined[0]["limits"],
            )
    return samples, about
