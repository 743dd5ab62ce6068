"""From stored predictions to metrics. Nothing is fitted here, so a new metric costs no refit."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from endostride.formats.dataset import DatasetIndex
from endostride.formats.scores import Fact, Outcome, read_outcomes, read_predictions
from endostride.metrics import Metric, Predictions, Value, metric_named, undefined
from endostride.metrics.intervals import jackknife
from endostride.metrics.multilabel import by_label
from endostride.plan.study import Entry, Study
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import classes_of

_UNUSED = {"replicates": (), "informative": 0, "patients": 0, "limits": (0, 1)}


def score_study(study: Study) -> pd.DataFrame:
    """A row for each number of each entry, with jackknife `replicates` if it gets an interval."""
    index_at, outcomes_at, rows = cache(DatasetIndex.read), cache(read_outcomes), []
    for entry in study.entries:
        index = index_at(entry.task.index)
        outcome = Outcome(None, False, f"not run: {entry.note}")
        if entry.scores:
            outcome = outcomes_at(entry.scores)[entry.part]
        who = {
            **entry.cell.row._asdict(),
            **entry.subset._asdict(),
            **dict.fromkeys(("layer", "fold"), ""),
            "seed": "" if entry.seed is None else str(entry.seed),
            "seeded": entry.seeded,
            "eval_stride": entry.cell.at,
            "task": entry.cell.task,
            "protocol": entry.cell.protocol,
            "predictions": str(outcome.predictions or "") if outcome.fitted else "",
            "diagnostic": entry.diagnostic,
            "dataset": index.name,
            "synthetic": index.synthetic,
        }
        rows += [who | _UNUSED | number for number in _numbers(entry, outcome, index)]
    return pd.DataFrame(rows)


def _numbers(entry: Entry, outcome: Outcome, index: DatasetIndex) -> Iterator[dict[str, Any]]:
    task, split = entry.task, entry.split
    metrics = {
        name: metric
        for name in (task.metrics if entry.scores else [task.metric])
        if (metric := metric_named(name, task.kind))
        and (entry.decides or not metric.needs_decisions)
    }
    if outcome.predictions:
        table = read_predictions(outcome.predictions)
        predictions = from_table(table[table["split"] == split], task.kind, classes_of(task, index))
        yield from _scores(entry, outcome, index, predictions, metrics)
    else:
        yield from (Fact(name, math.nan, outcome.note, split)._asdict() for name in metrics)
    yield from (fact._asdict() for fact in outcome.facts if fact.metric not in metrics)


def _scores(
    entry: Entry,
    outcome: Outcome,
    index: DatasetIndex,
    predictions: Predictions,
    metrics: dict[str, Metric],
) -> Iterator[dict[str, Any]]:
    values, caveat = {}, outcome.note
    for name, metric in metrics.items():
        if outcome.fitted or (metric.is_reference and len(predictions)):
            value, reason = metric(predictions)
            values[name] = Value(value, reason and f"{reason} in the {entry.split} split")
        else:
            values[name] = undefined(outcome.note)
    counts = {"clips": len(predictions), "patients": len(set(predictions.patient))}
    if predictions.kind == "multilabel" and outcome.fitted:
        for label, each in by_label("average_precision", predictions).items():
            yield Fact(f"average_precision_{label}", *each, entry.split)._asdict() | counts
            if each.reason:
                caveat = "labels that are always or never present in the test split are left out"
    wanted = {}
    if entry.subset.fraction == 1 and not entry.diagnostic:
        wanted = {n: m for n, m in metrics.items() if m.has_interval and not values[n].reason}
    replicates = dict(zip(wanted, _replicates(entry, index, predictions, wanted), strict=True))
    for name, metric in metrics.items():
        value, reason = values[name]
        yield {
            **Fact(
                name, value, reason or ("" if metric.is_reference else caveat), entry.split
            )._asdict(),
            **counts,
            "informative": metric.rests_on(predictions),
            "replicates": replicates.get(name, ()),
            "limits": metric.limits,
        }


def _replicates(
    entry: Entry, index: DatasetIndex, predictions: Predictions, metrics: dict[str, Metric]
) -> list[np.ndarray]:
    """[G] for each of `metrics`."""
    if not metrics:
        return []
    patients = set(predictions.patient)
    if entry.task.has_strides:  # A patient may have clips at one stride and none at another.
        patients = {video.patient for video in index.videos if video.split == entry.split}

    def without(kept: np.ndarray) -> list[float]:
        rest = predictions.where(kept)
        return [metric(rest).value for metric in metrics.values()]

    return list(np.array(jackknife(without, predictions.patient, sorted(patients))).T)
