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
from endostride.report.scoring import Number, score_study
from endostride.study.record import MEAN, Cell, Comparison, Row, StudyRecord, combined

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
UNLIKE = "the two sides were not scored on the same clips and labels"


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


def write_summaries(study: StudyRecord, folder: Path, columns: Mapping[str, Sequence[str]]) -> None:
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

    def __init__(self, study: StudyRecord, scores: pd.DataFrame) -> None:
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
                    values=np.array([row["value"] for row in rows]),
                    replicates=by_seed([row["replicates"] for row in rows]),
                    patients=min(row["patients"] for row in rows),
                    informative=min(row["informative"] for row in rows),
                    seeded=rows[0]["seeded"] or key.fraction < 1,
                    limits=metric.limits,
                    folds=rows[0]["folds"],
                    one_encoder=rows[0]["one_encoder"],
                    skewed=metric.skewed,
                )
                if metric.has_interval:
                    self._about[key] = rows[0] | {"seeds": len(rows)}
        self._by_cell: dict[Cell, list[Key]] = {}
        for key in self._about:
            if not key.layer:
                self._by_cell.setdefault(key.cell, []).append(key)

    def intervals(self) -> Iterator[Number]:
        """Yields each score's interval, and that of its mean over the matrix's two columns."""
        for key, about in self._about.items():
            if key.fraction == 1:
                yield self._interval(key, about)
        sides = (cell for pair in self._study.comparisons for cell in pair if cell.at == MEAN)
        for cell in dict.fromkeys(sides):
            for measured in self._measured_in(cell):
                if self._sample(key := measured.in_cell(cell)):
                    yield self._interval(key, self._about[measured]) | {"eval_stride": MEAN}

    def _interval(self, key: Key, about: Number) -> Number:
        sample = self._sample(key)
        assert sample
        interval = score_interval(sample, self._least, about["noun"])
        return about | interval._asdict() | {"lead_low": self._lead(key, sample, about).low}

    def _lead(self, key: Key, sample: Sample, about: Number) -> Interval:
        """Returns by how much the score is better than a constant answer's."""
        metric = metric_named(key.metric, about["kind"])
        assert metric
        trivial = self._sample(key._replace(metric=str(metric.reference)))
        if isinstance(metric.reference, float | int):
            value = np.full((1, sample.replicates.shape[1]), metric.reference)
            trivial = replace(sample, values=value[:, 0], replicates=value)
        if not trivial:
            return Interval(math.nan, math.nan)
        lead = sample.plus(trivial, -1, 1 if metric.higher_is_better else -1)
        return score_interval(replace(lead, limits=(-math.inf, math.inf)), self._least)

    def _measured_in(self, cell: Cell) -> list[Key]:
        """Returns the numbers of a cell; or if it combines several, those of the first."""
        first = next(iter(combined(cell, self._study.config.compared_strides)))
        return self._by_cell.get(first, [])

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

    def _saw_the_same(self, key: Key, other: Key) -> bool:
        """Tells whether two results differ in nothing but the encoder and its probe."""
        for own, theirs in zip(self._parts(key), self._parts(other), strict=True):
            first = self._about[own]
            second = self._about[theirs]
            # An encoder of single images has no stride, and suits any.
            strides = {first["input_stride"], second["input_stride"]} - {""}
            if first["samples_digest"] != second["samples_digest"] or len(strides) > 1:
                return False
        return True

    def differences(self) -> Iterator[Number]:
        """Yields each paired difference. Only sides that saw the same samples get a p-value."""
        study = self._study
        family = set(study.family)
        for pair in study.comparisons:
            for measured in self._measured_in(pair.cell):
                key, other = map(measured.in_cell, pair)
                sample = self._sample(key)
                reference = self._sample(other)
                if not (sample and reference):
                    continue
                about = self._about[measured]
                gap = difference_interval(sample, reference, self._least, about["noun"])
                if not (math.isnan(gap.low) or self._saw_the_same(key, other)):
                    gap = Interval(gap.mean, gap.sd, gap.low, gap.high, UNLIKE)
                yield {
                    **about,
                    "eval_stride": key.at,
                    **dict(zip(AGAINST_COLUMNS, against_parts(other.cell), strict=True)),
                    "primary": not key.fold and study.primary == (pair, key.metric),
                    "in_family": not key.fold and (pair, key.metric) in family,
                    **gap._asdict(),
                }
