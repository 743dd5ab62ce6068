"""Writes metrics.csv, intervals.csv, differences.csv and trials.csv from a study's scores.

An `Address` names one number, and its `cell` is that encoder on that task by that `protocol` (a
probe). A run is the number under one seed and one draw of the training labels. Its `replicates` are
its values with each patient left out in turn, and its sample here is all its runs. A trial is one
setting that a probe tried on val.

The matrix scores every encoder at every stride, and an address may combine two of its columns, as
MEAN does. `study.family` are the secondary comparisons, whose p-values Holm's method corrects.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from endostride.formats.results import write_results
from endostride.metrics import Metric, metric_named
from endostride.metrics.clinical import Share
from endostride.metrics.intervals import (
    Interval,
    SeedScores,
    by_seed,
    difference_interval,
    score_interval,
)
from endostride.metrics.verdicts import Question, judged, verdict_of
from endostride.report.checkpoints import with_checkpoints
from endostride.report.presentation import Presentation
from endostride.report.scoring import Number, score_study
from endostride.study.address import MEAN, Address, Comparison, terms
from endostride.study.primary import margin_for
from endostride.study.record import StudyRecord

ADDRESS_COLUMNS = list(Address._fields)
AGAINST_COLUMNS = {
    "against": "encoder",
    "against_stride": "stride",
    "against_arm": "arm",
    "against_family": "family",
    "against_protocol": "protocol",
}
"""The columns that name the second side of a difference, each with its field of an address."""
UNLIKE = "the two sides were not scored on the same clips and labels"


def against_columns(second: Address) -> dict[str, str]:
    """Returns the cells of differences.csv that name the second side of a difference."""
    return {name: getattr(second, field) for name, field in AGAINST_COLUMNS.items()}


def write_summaries(study: StudyRecord, presentation: Presentation) -> pd.DataFrame:
    """Scores the stored predictions, writes the four files, and returns `score_study`'s rows."""
    scores = score_study(study)
    scores = scores[scores["protocol"] != ""]  # A row that is not run at all has no protocol.
    is_trial = scores["trial"] != ""
    samples = SeedSamples(study, scores[~is_trial])
    tables = {
        "metrics": with_checkpoints(study, scores[~is_trial]),
        "intervals": pd.DataFrame(samples.intervals()),
        "differences": pd.DataFrame(samples.differences()),
        "trials": scores[is_trial & ~scores["diagnostic"]],
    }
    for name, table in tables.items():
        if presentation.blanks_whole_fraction and len(table):
            is_share = table["fraction"] < 1
            table = table.assign(
                fraction=table["fraction"].where(is_share),
                draw=table["draw"].astype("Int64").where(is_share),
            )
        columns = {}
        for column in presentation.columns[name].split():
            new, _, old = column.partition("=")
            columns[new] = table[old or new] if len(table) else []
        write_results(presentation.folder / f"{name}.csv", pd.DataFrame(columns))
    return scores


def _metric_of(run: Number) -> Metric:
    """Returns a number's metric. That of one label among several is named by its `formula`."""
    metric = metric_named(run["formula"] or run["metric"], run["kind"])
    assert metric
    return metric


def _sample_of(address: Address, runs: list[Number]) -> SeedScores:
    """Returns one number over its runs. Each seed's draws of the labels follow one another."""
    first = runs[0]
    metric = _metric_of(first)
    draws = 1
    seeded = first["seeded"]
    if first["is_shared_draw"]:
        seeds = list(dict.fromkeys(run["seed"] for run in runs))
        runs = sorted(runs, key=lambda run: (seeds.index(run["seed"]), run["draw"]))
        draws = len(runs) // len(seeds)
    elif address.fraction < 1:
        seeded = True  # Such draws are all of one seed, and vary as seeds do.
    return SeedScores(
        values=np.array([run["value"] for run in runs]),
        replicates=by_seed([run["replicates"] for run in runs]),
        patients=min(run["patients"] for run in runs),
        informative=min(run["informative"] for run in runs),
        seeded=seeded,
        limits=metric.limits,
        folds=first["folds"],
        one_encoder=first["one_encoder"],
        skewed=metric.skewed,
        draws=draws,
        is_share=isinstance(metric, Share),
    )


class SeedSamples:
    """The numbers that have jackknife replicates, and the intervals that follow from them."""

    def __init__(self, study: StudyRecord, scores: pd.DataFrame) -> None:
        self._study = study
        self._min_patients = study.config.statistics.min_patients
        by_address: dict[Address, list[Number]] = {}
        for run in scores.to_dict("records"):
            address = Address(*(run[name] for name in ADDRESS_COLUMNS))
            by_address.setdefault(address, []).append(run)

        self._samples: dict[Address, SeedScores] = {}
        self._described: dict[Address, Number] = {}
        """The first run of each number that gets an interval."""
        self._by_cell: dict[Address, list[Address]] = {}
        for address, runs in by_address.items():
            if not any(len(run["replicates"]) for run in runs):
                continue
            sample = _sample_of(address, runs)
            self._samples[address] = sample
            if not _metric_of(runs[0]).has_interval:
                continue
            self._described[address] = runs[0] | {"seeds": len(runs) // sample.draws}
            if not (address.layer or runs[0]["formula"]):
                self._by_cell.setdefault(address.cell, []).append(address)

    def intervals(self) -> Iterator[Number]:
        """Yields each score's interval, and that of its mean over the matrix's two columns."""
        for address, described in self._described.items():
            if address.fraction == 1 or described["is_shared_draw"]:
                yield self._interval(address, described)
        sides = (cell for pair in self._study.comparisons for cell in pair)
        for cell in dict.fromkeys(cell for cell in sides if cell.eval_stride == MEAN):
            for measured in self._measured_in(cell):
                address = measured.in_cell(cell)
                if self._sample(address):
                    yield self._interval(address, self._described[measured]) | {"eval_stride": MEAN}

    def _interval(self, address: Address, described: Number) -> Number:
        """Returns a score's row of intervals.csv. `described` is its first run."""
        sample = self._sample(address)
        assert sample
        interval = score_interval(sample, self._min_patients, described["noun"])
        lead = self._lead(address, sample, described)
        return described | interval._asdict() | {"lead_low": lead.low}

    def _lead(self, address: Address, sample: SeedScores, described: Number) -> Interval:
        """Returns by how much the score is better than a constant answer's."""
        metric = _metric_of(described)
        of_label = address.metric.removeprefix(described["formula"] or address.metric)
        trivial = self._sample(address.by(f"{metric.reference}{of_label}"))
        if isinstance(metric.reference, float | int):
            value = np.full((1, sample.replicates.shape[1]), metric.reference)
            trivial = replace(sample, values=value[:, 0], replicates=value)
        if not trivial:
            return Interval(math.nan, math.nan)
        lead = sample.plus(trivial, -1, 1 if metric.higher_is_better else -1)
        unbounded = replace(lead, limits=(-math.inf, math.inf), is_share=False)
        return score_interval(unbounded, self._min_patients)

    def _terms(self, address: Address) -> dict[Address, float]:
        """Returns the measured scores that add up to `address`, each with its weight."""
        return terms(address, self._study.config.compared_strides)

    def _measured_in(self, cell: Address) -> list[Address]:
        """Returns the numbers of a cell; or if it combines several, those of the first."""
        return self._by_cell.get(next(iter(self._terms(cell))), [])

    def _sample(self, address: Address) -> SeedScores | None:
        """Returns a number's sample, which for a combination of two cells is their weighted sum."""
        weights = self._terms(address)
        if not weights.keys() <= self._samples.keys():
            return None
        (first, scale), *others = weights.items()
        total = self._samples[first]
        for term, weight in others:
            reach = abs(scale) + abs(weight)
            least, most = total.limits
            total = total.plus(self._samples[term], weight / scale, scale)
            total = replace(total, limits=(reach * least, reach * most))
        return total

    def _saw_the_same(self, pair: Comparison) -> bool:
        """Tells whether both sides were scored on the same samples and labels, at one stride."""
        for own, theirs in zip(self._terms(pair.first), self._terms(pair.second), strict=True):
            first = self._described[own]
            second = self._described[theirs]
            # An encoder of single images has no stride, and suits any.
            strides = {first["input_stride"], second["input_stride"]} - {""}
            if first["samples_digest"] != second["samples_digest"] or len(strides) > 1:
                return False
        return True

    def differences(self) -> list[Number]:
        """Returns each paired difference, with a verdict for the primary and the secondary ones."""
        study = self._study
        declared = {study.primary, *study.family}
        rows: dict[Comparison, Number] = {}
        questions: dict[Comparison, Question] = {}
        for pair, described, first, second in self._pairs():
            gap = difference_interval(first, second, self._min_patients, described["noun"])
            if not (math.isnan(gap.low) or self._saw_the_same(pair)):
                gap = Interval(gap.mean, gap.sd, gap.low, gap.high, UNLIKE)
            rows[pair] = {
                **described,
                "eval_stride": pair.first.eval_stride,
                **against_columns(pair.second),
                "primary": pair == study.primary,
                "verdict": "",
                **gap._asdict(),
            }
            if pair in declared and not math.isnan(gap.p):
                margin = margin_for(study, pair.first)
                higher_is_better = _metric_of(described).higher_is_better
                questions[pair] = Question(gap, first.plus(second, -1), margin, higher_is_better)

        for family in ([study.primary], study.family):
            tested = [pair for pair in family if pair and pair in questions]
            gaps = judged([questions[pair] for pair in tested])
            for pair, gap in zip(tested, gaps, strict=True):
                verdict = verdict_of(gap, gap.p_holm, questions[pair].higher_is_better)
                rows[pair] |= gap._asdict() | {"verdict": verdict}
                if pair == study.primary:
                    rows[pair]["p_holm"] = math.nan
        return list(rows.values())

    def _pairs(self) -> Iterator[tuple[Comparison, Number, SeedScores, SeedScores]]:
        """Yields each compared pair of scores, its first side's first run, and both samples."""
        for cells in self._study.comparisons:
            for measured in self._measured_in(cells.first):
                pair = Comparison(measured.in_cell(cells.first), measured.in_cell(cells.second))
                first = self._sample(pair.first)
                second = self._sample(pair.second)
                if first and second:
                    yield pair, self._described[measured], first, second
