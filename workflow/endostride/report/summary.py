"""From every entry's scores to metrics.csv, intervals.csv, differences.csv and trials.csv."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from endostride.formats.results import write_results
from endostride.metrics import metric_named
from endostride.metrics.intervals import (
    Interval,
    Sample,
    by_seed,
    difference_interval,
    holm,
    score_interval,
)
from endostride.plan.study import Cell, Comparison, Row, Study, combined
from endostride.report.scoring import Number, score_study

KEY_COLUMNS = [
    *Row._fields,
    "eval_stride",
    "task",
    "protocol",
    "metric",
    "on",
    "fraction",
    "fold",
    "layer",
]
AGAINST_COLUMNS = ["against", "against_stride", "against_arm", "against_family", "against_protocol"]


class Key(NamedTuple):
    """One number, over its seeds. Its parts are those of a `Cell`."""

    row: Row
    at: str
    task: str
    protocol: str
    metric: str
    on: str = ""
    fraction: float = 1
    fold: str = ""
    """Empty for the result over all folds."""
    layer: str = ""
    """Empty for the usual embedding, the last block's."""

    @property
    def cell(self) -> Cell:
        return Cell(self.row, self.at, self.task, self.protocol, self.on, self.fraction)

    def in_cell(self, cell: Cell) -> Self:
        return self._replace(**cell._asdict())

    @property
    def flat(self) -> tuple[Any, ...]:
        """In the order of KEY_COLUMNS."""
        return (*self.row, *self[1:])

    @classmethod
    def of(cls, flat: Sequence[Any]) -> Self:
        return cls(Row(*flat[: len(Row._fields)]), *flat[len(Row._fields) :])


def keys_of(comparison: Comparison, metric: str) -> tuple[Key, Key]:
    first, second = (Key(metric=metric, **cell._asdict()) for cell in comparison)
    return first, second


def against_parts(cell: Cell) -> tuple[str, ...]:
    """In the order of AGAINST_COLUMNS."""
    return (*cell.row[:4], cell.protocol)


def write_summaries(study: Study, folder: Path, columns: Mapping[str, Sequence[str]]) -> None:
    """`columns` are those of each file. "new=old" gives a column another name."""
    scores = score_study(study)
    scores = scores[scores["protocol"] != ""]  # A row that is not run at all.
    samples = _Samples(study, scores)
    differences = pd.DataFrame(samples.differences())
    if len(differences):
        differences["p_holm"] = holm(differences["p"].where(differences["in_family"]).to_numpy())
    tables = {
        "metrics": scores[scores["trial"] == ""],
        "intervals": pd.DataFrame(samples.intervals()),
        "differences": differences,
        "trials": scores[(scores["trial"] != "") & ~scores["diagnostic"]],
    }
    for name, table in tables.items():
        source = {each.partition("=")[0]: each.rpartition("=")[2] for each in columns[name]}
        chosen = {new: table[old] if len(table) else list[str]() for new, old in source.items()}
        write_results(folder / f"{name}.csv", pd.DataFrame(chosen))


class _Samples:
    """The numbers that have replicates, each with its seeds in the study's order."""

    def __init__(self, study: Study, scores: pd.DataFrame) -> None:
        self._study, self._least = study, study.config.statistics.min_patients
        seeds: dict[Key, list[Number]] = {}
        for row in scores[scores["trial"] == ""].to_dict("records"):
            seeds.setdefault(Key.of([row[name] for name in KEY_COLUMNS]), []).append(row)
        self._samples: dict[Key, Sample] = {}
        self._about: dict[Key, Number] = {}
        for key, rows in seeds.items():
            if any(len(row["replicates"]) for row in rows):
                metric = metric_named(key.metric, rows[0]["kind"])
                assert metric
                self._samples[key] = Sample(
                    np.array([row["value"] for row in rows]),
                    by_seed([row["replicates"] for row in rows]),
                    min(row["patients"] for row in rows),
                    min(row["informative"] for row in rows),
                    rows[0]["seeded"] or key.fraction < 1,
                    metric.limits,
                    rows[0]["folds"],
                )
                if metric.has_interval:
                    self._about[key] = rows[0] | {"seeds": len(rows)}

    def intervals(self) -> Iterator[Number]:
        for key, about in self._about.items():
            if key.fraction == 1:
                interval = score_interval(self._samples[key], self._least)._asdict()
                yield about | interval | {"lead_low": self._lead(key, about["kind"]).low}

    def _lead(self, key: Key, kind: str) -> Interval:
        """By how much the score is better than a constant answer's."""
        sample, metric = self._samples[key], metric_named(key.metric, kind)
        assert metric
        trivial = self._samples.get(key._replace(metric=str(metric.reference)))
        if isinstance(metric.reference, float | int):
            value = np.full((1, sample.replicates.shape[1]), metric.reference)
            trivial = replace(sample, values=value[:, 0], replicates=value)
        if not trivial:
            return Interval(math.nan, math.nan)
        lead = sample.plus(trivial, -1, 1 if metric.higher_is_better else -1)
        return score_interval(replace(lead, limits=(-math.inf, math.inf)), self._least)

    def _parts(self, key: Key) -> dict[Key, float]:
        cells = combined(key.cell, self._study.config.compared_strides)
        return {key.in_cell(cell): weight for cell, weight in cells.items()}

    def _sample(self, key: Key) -> Sample | None:
        if not (parts := self._parts(key)).keys() <= self._samples.keys():
            return None
        (first, scale), *others = ((self._samples[part], w) for part, w in parts.items())
        for second, weight in others:
            reach = abs(scale) + abs(weight)
            limits = reach * first.limits[0], reach * first.limits[1]
            first = replace(first.plus(second, weight / scale, scale), limits=limits)
        return first

    def differences(self) -> Iterator[Number]:
        study, by_cell, family = self._study, dict[Cell, list[Key]](), set(self._study.family)
        for key in (key for key in self._about if not key.layer):
            by_cell.setdefault(key.cell, []).append(key)
        for pair in study.comparisons:
            for measured in by_cell.get(next(iter(self._parts(keys_of(pair, "")[0]))).cell, ()):
                key, other = map(measured.in_cell, pair)
                if (sample := self._sample(key)) and (reference := self._sample(other)):
                    yield {
                        **self._about[measured],
                        "eval_stride": key.at,
                        **dict(zip(AGAINST_COLUMNS, against_parts(other.cell), strict=True)),
                        "primary": not key.fold and study.primary == (pair, key.metric),
                        "in_family": not key.fold and (pair, key.metric) in family,
                        **difference_interval(sample, reference, self._least)._asdict(),
                    }
