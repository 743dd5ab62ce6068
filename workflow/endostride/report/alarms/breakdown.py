"""Computes breakdown.csv and polyps.csv: scores by video, site and polyp, from the predictions.

An alarm is a run of clips that a probe calls positive. An event is a polyp, or for another label,
an unbroken stretch of it. A `WatchedVideo` is a test video with its events, and a `Watch` is one
probe's answers on all of those. The column `protocol` names the probe.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from endostride.formats.scores import read_predictions
from endostride.report.alarms.scores import clinical_scores, distance_scores
from endostride.report.alarms.watching import Watch, WatchedVideo, sensitivity_intervals
from endostride.report.results import Results
from endostride.study.address import Address
from endostride.tasks.task import Task

Rows = list[dict[str, Any]]
_WHICH = ["encoder", "stride", "seed", "eval_stride", "protocol"]
_ADDED = ["synthetic", "task", "arm"]
_BREAKDOWN = [*_WHICH, "by", "group", "metric", "value", "note", *_ADDED, "low", "high"]
_POLYPS = [
    *_WHICH,
    *("video", "polyp", "size_mm", "histology", "first_seen_seconds", "frames"),
    *("detected", "seconds_to_detection", *_ADDED),
]


def by_probe(rows: pd.DataFrame) -> Iterator[tuple[Address, pd.DataFrame]]:
    """Groups the rows of either file by encoder, stride and probe.

    It yields each group after an `Address` that holds those values.
    """
    fields = ["encoder", "stride", "arm", "eval_stride", "protocol"]
    for values, group in rows.groupby(fields, sort=False):
        yield Address(**dict(zip(fields, values, strict=True))), group


def breakdown_and_events(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the tables of breakdown.csv and of polyps.csv."""
    breakdown: Rows = []
    events: Rows = []
    for task in results.study.alarm_tasks:
        index = results.indices[task.name]
        videos = [WatchedVideo.load(task, index, video) for video in index.tested()]
        # Every probe gets a prevalence, whose row counts the test clips of all folds.
        runs = results.metrics.query(
            "predictions != '' and metric == 'prevalence' and external == '' and fold == '' "
            "and fraction == 1"
        )
        runs = runs[(runs["task"] == task.name) & runs["protocol"].isin(results.study.probes)]
        for _, seeds in by_probe(runs):
            scores, found = _of_one_probe(results, task, seeds, videos)
            breakdown += scores
            events += found
    return pd.DataFrame(breakdown, columns=_BREAKDOWN), pd.DataFrame(events, columns=_POLYPS)


def _of_one_probe(
    results: Results, task: Task, seeds: pd.DataFrame, videos: list[WatchedVideo]
) -> tuple[Rows, Rows]:
    """Returns one probe's rows of breakdown.csv and of polyps.csv.

    `seeds` holds one row of metrics.csv for each seed.
    """
    tables = [read_predictions(file).query("split == 'test'") for file in seeds["predictions"]]
    if [len(table) for table in tables] != seeds["clips"].tolist():
        return [], []  # A fold could not be fitted, and its patients must not drop out.
    rate = results.config.evaluate.false_alarms_per_minute
    rows: Rows = []
    events: Rows = []
    watches = []
    for which, predictions in zip(
        seeds[[*_WHICH, *_ADDED]].to_dict("records"), tables, strict=True
    ):
        if "predicted" in predictions:
            watch = Watch(predictions, videos, task.every, rate)
            watches.append(watch)
            scores, found = clinical_scores(watch)
            events += [which | event for event in found]
        else:
            scores = distance_scores(predictions, videos)
        rows += [which | score for score in scores]
    if watches and videos:
        intervals = sensitivity_intervals(watches, results.config.statistics.min_patients)
        for row in rows:
            interval = intervals.get(row["metric"])
            if row["by"] == "all" and interval:
                row |= {"low": interval.low, "high": interval.high}
    return rows, events
