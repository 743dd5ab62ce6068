"""Writes subgroups.csv: each score within each subgroup, and the primary difference.

Nothing is fitted or chosen again. A group's samples keep the answers and the ranks that they have
in the whole test, and its intervals are made as those of intervals.csv are.

An entry is one planned fit of a probe, and its `cell` names the encoder, the task and the probe. A
run is a cell under one seed, with an entry for each fold. A score's `replicates` are its values
with each block of patients left out in turn.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from endostride.formats.results import write_results
from endostride.metrics import Metric, metric_named
from endostride.metrics.folds import Estimate, estimate, joined, on_one_scale
from endostride.metrics.intervals import MAX_BLOCKS, UNDEFINED
from endostride.report.presentation import Presentation
from endostride.report.scoring import Number
from endostride.report.summary import ADDRESS_COLUMNS, UNLIKE, SeedSamples
from endostride.report.tested_folds import FoldReader, TestedFold
from endostride.study.address import Address, Comparison, terms
from endostride.study.groups import Grouping
from endostride.study.record import Entry, StudyRecord

SUBGROUPS = "subgroups.csv"
PRIMARY_DIFFERENCE = "primary_difference"
"""The `metric` of the rows that hold the primary difference. They name its first side."""

RunKey = tuple[Address, str, int]
"""A cell, a seed as metrics.csv has it, and a draw of the training labels."""


def write_subgroups(study: StudyRecord, presentation: Presentation, scores: pd.DataFrame) -> None:
    """Writes the file. `scores` are those of the whole test, as `score_study` gives them."""
    rows = []
    for (column, group), numbers in _numbers_by_group(study, scores).items():
        rows += [row | {"column": column, "group": group} for row in _intervals(study, numbers)]
    columns = ["column", "group", "patients", *presentation.columns["intervals"].split()]
    table = pd.DataFrame(rows).reindex(columns=columns)
    if presentation.blanks_whole_fraction:
        table["fraction"] = table["fraction"].where(table["fraction"] < 1)
    write_results(presentation.folder / SUBGROUPS, table)


def _primary_cells(study: StudyRecord) -> list[Comparison]:
    """Returns the two cells of the primary comparison, in the test and on each external set."""
    if not study.primary:
        return []
    places = dict.fromkeys(entry.cell.external for entry in study.entries)
    return [study.primary.with_both(metric="", external=place) for place in places]


def _runs(study: StudyRecord) -> dict[RunKey, list[Entry]]:
    """Returns the entries of each run behind the main table or the primary comparison."""
    sides = (side for pair in _primary_cells(study) for side in pair)
    compared = {term for side in sides for term in terms(side, study.config.compared_strides)}
    runs: dict[RunKey, list[Entry]] = {}
    for entry in study.entries:
        is_aside = entry.diagnostic or entry.in_matrix or entry.cell.panel
        is_main = entry.subset.is_whole and entry.split != "val" and not is_aside
        if entry.scores and (is_main or entry.cell in compared):
            seed = "" if entry.seed is None else str(entry.seed)
            runs.setdefault((entry.cell, seed, entry.subset.draw), []).append(entry)
    return runs


def _numbers_by_group(
    study: StudyRecord, scores: pd.DataFrame
) -> dict[tuple[str, str], list[Number]]:
    """Returns the rows of `scores` as they are within each group, by its column and its name."""
    by_group: dict[tuple[str, str], list[Number]] = {
        (grouping.column, group): [] for grouping in study.subgroups for group in grouping.groups
    }
    if not by_group:
        return {}
    overall: dict[RunKey, list[Number]] = {}
    is_overall = (scores[["fold", "layer", "trial"]] == "").all(axis=1)
    for number in scores[is_overall & scores["split"].isin(["test", "external"])].to_dict(
        "records"
    ):
        cell = Address(*(number[name] for name in ADDRESS_COLUMNS)).cell
        overall.setdefault((cell, number["seed"], number["draw"]), []).append(number)

    # The reader stores the final predictions, which the study has already.
    with TemporaryDirectory() as folder:
        reader = FoldReader(Path(folder), study.config.evaluate.operating_point)
        for key, entries in _runs(study).items():
            folds = [reader.read(entry) for entry in entries]
            run = _Run(folds, overall.get(key, []))
            for grouping in study.subgroups:
                for group, numbers in run.by_group(grouping):
                    by_group[grouping.column, group] += numbers
            for file in Path(folder).iterdir():
                file.unlink()
    return {key: numbers for key, numbers in by_group.items() if numbers}


class _Test:
    """The predictions of one or more folds, which are scored together."""

    def __init__(self, folds: Sequence[TestedFold]) -> None:
        parts = [fold.predictions for fold in folds if fold.predictions is not None]
        tables = [fold.table for fold in folds if fold.table is not None]
        self._plain = joined(parts)
        # Ranking each group by itself would put its few patients of a fold on a scale of their own.
        self._ranked = on_one_scale(parts)
        videos = [table.loc[table["target"].notna(), "video"].to_numpy() for table in tables]
        self._video_of, self.videos = pd.factorize(np.concatenate(videos))

    def estimates(
        self, metrics: Mapping[str, Metric], videos: set[str], patients: Sequence[str]
    ) -> dict[str, Estimate]:
        """Computes the metrics on the samples of these `videos`, with a jackknife of `patients`."""
        chosen = np.array([name in videos for name in self.videos], bool)[self._video_of]
        found: dict[str, Estimate] = {}
        for ranks, predictions in ((False, self._plain), (True, self._ranked)):
            if own := {name: metric for name, metric in metrics.items() if metric.ranks == ranks}:
                found |= estimate(own, [predictions.where(chosen)], patients)
        return found


class _Run:
    """One cell under one seed, with its `overall` numbers on the whole test."""

    def __init__(self, folds: Sequence[TestedFold], overall: Sequence[Number]) -> None:
        self._entry = entry = folds[0].entry
        self._index = folds[0].dataset
        self._overall = [number for number in overall if number["metric"] in entry.task.metrics]
        self._metrics = {}
        for number in self._overall:
            metric = metric_named(number["metric"], entry.task.kind)
            if metric and len(number["replicates"]):
                self._metrics[number["metric"]] = metric
        self._tests = []
        if self._metrics:
            # Every fold's probe scores the same external patients, and their scores are averaged.
            together = [[fold] for fold in folds] if entry.cell.external else [folds]
            self._tests = [_Test(same_test) for same_test in together]

    def by_group(self, grouping: Grouping) -> Iterator[tuple[str, list[Number]]]:
        """Yields each group that has a tested video, with its numbers."""
        entry = self._entry
        tested = self._index.tested(entry.cell.external)
        # With strides or folds, patients without a sample stay, so that any two runs line up.
        if self._tests and not (entry.task.has_strides or entry.fold):
            scored = set(self._tests[0].videos)
            tested = [video for video in tested if video.name in scored]
        members: dict[str, dict[str, str]] = {}
        for video in tested:
            group = grouping.group_of(self._index, video)
            members.setdefault(group, {})[video.name] = video.patient
        for group, patient_of in members.items():
            patients = sorted(set(patient_of.values()))
            found = [
                test.estimates(self._metrics, set(patient_of), patients) for test in self._tests
            ]
            yield group, list(self._numbers(found, blocks=min(len(patients), MAX_BLOCKS)))

    def _numbers(self, by_test: Sequence[Mapping[str, Estimate]], blocks: int) -> Iterator[Number]:
        """Yields each overall number with a group's value, which is its mean over the tests."""
        for number in self._overall:
            if number["metric"] not in self._metrics:
                # It is undefined, or has no interval. Other seeds must not stand in for this one.
                yield number | {"replicates": (), "value": math.nan, "reason": number["note"]}
                continue
            estimates = [found[number["metric"]] for found in by_test]
            value = float(np.mean([found.value for found in estimates]))
            # An undefined score gets replicates too, since one without any would get no row.
            replicates = np.full(blocks, math.nan)
            if not math.isnan(value):
                replicates = np.mean([found.replicates for found in estimates], axis=0)
            yield number | {
                "value": value,
                "replicates": replicates,
                "patients": estimates[0].patients,
                "informative": estimates[0].informative,
                "reason": next(filter(None, (found.reason for found in estimates)), ""),
            }


def _intervals(study: StudyRecord, numbers: Sequence[Number]) -> Iterator[Number]:
    """Yields one group's rows: each score's interval, and then the primary difference's."""
    without_verdicts = {"comparisons": tuple(_primary_cells(study)), "primary": None, "family": ()}
    samples = SeedSamples(study.model_copy(update=without_verdicts), pd.DataFrame(numbers))
    for row in samples.intervals():
        # Where only some seeds lack the score, the note already says how many.
        if row["reason"] and row["note"] == UNDEFINED:
            row["note"] = f"{row['reason']} in this group"
        yield row
    for row in samples.differences():
        if not study.primary or row["metric"] != study.primary.first.metric:
            continue
        # Any other note beside an interval says why there is no verdict, which no group gets.
        if not math.isnan(row["low"]) and row["note"] != UNLIKE:
            row["note"] = ""
        yield row | {"metric": PRIMARY_DIFFERENCE}
