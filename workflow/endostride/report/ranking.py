"""Writes ranking.csv: each encoder's mean rank over the study's tasks, from their scores.

An `Address` names a row (an encoder), a column (a task with a probe and a metric), or the score
where they meet. A run is that score under one seed, and its `replicates` are its values with each
block of patients left out in turn. A score in the matrix's mean column has two terms, one for each
stride.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endostride.formats.dataset import DatasetIndex
from endostride.formats.results import write_results
from endostride.formats.scores import read_predictions
from endostride.metrics import Metric, metric_named
from endostride.metrics.intervals import SeedScores
from endostride.metrics.ranks import TaskScores, block_count, rank_encoders, replicates_over
from endostride.report.scoring import Number
from endostride.report.wording import joined
from endostride.study.address import Address, matrix_protocol, terms
from endostride.study.ranking import has_ranking, main_entries, ranked_columns
from endostride.study.record import StudyRecord
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import classes_of
from endostride.tasks.task import Task

RANK_ON = "rank_on_"
FIRST_ON = "first_on_"
"""These two begin the names of the columns that each data set has."""
_NUMBERS = ("mean_rank", "low", "high", "first")
_ALONE = "no other encoder has a score on every task"


def write_ranking(path: Path, study: StudyRecord, scores: pd.DataFrame) -> None:
    """Writes a row for each encoder, the best first. `scores` are those of `score_study`."""
    rows = _ranking_rows(study, scores) if has_ranking(study) else []
    table = pd.DataFrame(rows)
    leading = ["encoder", "stride", "arm", *_NUMBERS, "note", "synthetic"]
    table = table.reindex(columns=list(dict.fromkeys([*leading, *table.columns])))
    # Without rounding, a third of 1 + 1 + 1 need not be written as 1.
    table = table.round(10).sort_values("mean_rank", kind="stable")
    write_results(path, table)


def _ranking_rows(study: StudyRecord, scores: pd.DataFrame) -> list[dict[str, Any]]:
    """Returns the rows of ranking.csv, in the order of the study's tables."""
    measured = _Measured(study, scores)
    reasons = {row: measured.why_unranked(row) for row in measured.rows}
    ranked = [row for row, reason in reasons.items() if not reason]
    if len(ranked) == 1:
        reasons[ranked.pop()] = _ALONE
    synthetic = bool(scores["synthetic"].any())
    written: dict[Address, dict[str, Any]] = {
        row: {
            "encoder": row.encoder,
            "stride": row.stride,
            "arm": row.arm,
            "note": reason,
            "synthetic": synthetic,
        }
        for row, reason in reasons.items()
    }
    if not ranked:
        return list(written.values())

    tasks = [measured.task_scores(column, ranked) for column in measured.columns]
    ranking = rank_encoders(tasks, study.config.statistics.min_patients)
    numbers = {
        "mean_rank": ranking.overall.rank,
        "low": ranking.low,
        "high": ranking.high,
        "first": ranking.overall.first,
    }
    for dataset, standing in ranking.by_dataset.items():
        numbers[RANK_ON + dataset] = standing.rank
        numbers[FIRST_ON + dataset] = standing.first
    for place, row in enumerate(ranked):
        written[row] |= {name: values[place] for name, values in numbers.items()}
        written[row]["note"] = ranking.note
    return list(written.values())


class _Measured:
    """The scores that stand for the tasks, of all encoders."""

    def __init__(self, study: StudyRecord, scores: pd.DataFrame) -> None:
        self._study = study
        self._entries = main_entries(study)
        self._index = cache(DatasetIndex.read)
        self._patients = cache(self._tested_patients)
        self.rows = list(dict.fromkeys(entry.cell.row for entry in self._entries))

        columns = ranked_columns(study).values()
        is_wanted = scores["metric"].isin([column.metric for column in columns])
        self._runs: dict[Address, list[Number]] = {}
        for run in scores[is_wanted & (scores["trial"] == "")].to_dict("records"):
            address = Address(*(run[name] for name in Address._fields))
            self._runs.setdefault(address, []).append(run)

        self._usual_samples: dict[Address, tuple[str, ...]] = {}
        """For each column, the hashes of the samples and labels that most encoders met."""
        for column in columns:
            addresses = (column.in_row(row) for row in self.rows)
            counts = Counter(map(self._samples, filter(self._is_defined, addresses)))
            if counts:
                self._usual_samples[column] = counts.most_common(1)[0][0]
        self.columns = list(self._usual_samples)
        """Those in which some encoder has a score. Any other says nothing about their order."""

    def _terms(self, address: Address) -> dict[Address, float]:
        return terms(address, self._study.config.compared_strides)

    def _is_defined(self, address: Address) -> bool:
        """Tells whether the score has a value under every seed."""
        by_term = [self._runs.get(term) for term in self._terms(address)]
        return all(runs and not any(math.isnan(run["value"]) for run in runs) for runs in by_term)

    def _samples(self, address: Address) -> tuple[str, ...]:
        return tuple(self._runs[term][0]["samples_digest"] for term in self._terms(address))

    def why_unranked(self, row: Address) -> str:
        """Returns why an encoder cannot be ranked. It is empty if it can."""
        if not self.columns:
            return "no task has a score"
        tasks_by_reason: dict[str, list[str]] = {}
        for column in self.columns:
            if reason := self._why_lacking(column, row):
                tasks_by_reason.setdefault(reason, []).append(self._shown(column.task))
        return "; ".join(
            f"it lacks {joined(tasks)}, since {reason}" for reason, tasks in tasks_by_reason.items()
        )

    def _shown(self, task: str) -> str:
        return self._study.config.report.shown(task)

    def _why_lacking(self, column: Address, row: Address) -> str:
        """Returns why an encoder has no score in a column that can be compared, or ""."""
        address = column.in_row(row)
        if self._is_defined(address):
            is_like = self._samples(address) == self._usual_samples[column]
            return "" if is_like else "it was scored on other samples or labels than the rest"
        for term in self._terms(address):
            for run in self._runs.get(term, ()):
                if math.isnan(run["value"]) and run["note"]:
                    return run["note"].removeprefix("not run: ")
        for entry in self._entries:
            cell = entry.cell
            is_its_probe = column.protocol in (cell.protocol, matrix_protocol(cell.protocol))
            if (cell.row, cell.task) == (row, column.task) and (is_its_probe or not cell.protocol):
                return entry.note or "it saw clips of another stride, and there is no matrix"
        return "it was not scored there"

    def task_scores(self, column: Address, rows: Sequence[Address]) -> TaskScores:
        """Returns the scores of these encoders in one column."""
        task = self._study.tasks[column.task]
        metric = metric_named(column.metric, task.kind)
        assert metric
        scores = []
        for row in rows:
            (first, weight), *others = self._terms(column.in_row(row)).items()
            total = self._seed_scores(first, metric)
            for term, _ in others:  # The two strides weigh alike.
                total = total.plus(self._seed_scores(term, metric), scale=weight)
            scores.append(total)
        return TaskScores(
            name=self._shown(task.name),
            dataset=self._study.config.dataset_of(task.name),
            scores=scores,
            higher_is_better=metric.higher_is_better,
            noun=self._runs[first][0]["noun"],
        )

    def _seed_scores(self, address: Address, metric: Metric) -> SeedScores:
        """Returns one score over its seeds."""
        runs = self._runs[address]
        first = runs[0]
        return SeedScores(
            values=np.array([run["value"] for run in runs]),
            replicates=np.array([self._replicates(run, metric) for run in runs]),
            patients=min(run["patients"] for run in runs),
            informative=min(run["informative"] for run in runs),
            seeded=first["seeded"],
            limits=metric.limits,
            folds=first["folds"],
            one_encoder=first["one_encoder"],
        )

    def _replicates(self, run: Number, metric: Metric) -> np.ndarray:
        """Returns a run's replicates [G], in the blocks that all tasks of its data set share.

        Its own serve if they are in those blocks. They need not be if some patients lack its
        labels, and the predictions are then read again.
        """
        dataset = self._study.config.dataset_of(run["task"])
        patients = self._patients(dataset)
        lines_up = run["patients"] == len(patients) or len(self._tasks_on(dataset)) == 1
        if lines_up and len(run["replicates"]) == block_count(len(patients)):
            return run["replicates"]
        task = self._study.tasks[run["task"]]
        classes = classes_of(task, self._index(task.index))
        table = read_predictions(run["predictions"])
        by_fold = table[table["split"] == run["split"]].groupby("fold")
        folds = [from_table(rows, task.kind, classes) for _, rows in by_fold]
        return replicates_over(patients, metric, folds)

    def _tasks_on(self, dataset: str) -> list[Task]:
        tasks = (self._study.tasks[column.task] for column in self.columns)
        return [task for task in tasks if self._study.config.dataset_of(task.name) == dataset]

    def _tested_patients(self, dataset: str) -> list[str]:
        """Returns the test patients of all of a data set's tasks, sorted."""
        indices = [self._index(task.index) for task in self._tasks_on(dataset)]
        return sorted({video.patient for index in indices for video in index.tested()})
