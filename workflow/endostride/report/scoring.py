"""From stored predictions to metrics. Nothing is fitted here, so a new metric costs no refit."""

import math
import shutil
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endostride.errors import listed
from endostride.formats.dataset import DatasetIndex
from endostride.formats.scores import (
    Fact,
    Outcome,
    read_outcomes,
    read_predictions,
    write_predictions,
)
from endostride.formats.weights import NO_WEIGHTS
from endostride.metrics import Metric, Predictions, Value, metric_named, undefined
from endostride.metrics.folds import over_folds, replicates
from endostride.metrics.multilabel import by_label
from endostride.plan import paths
from endostride.plan.identity import digest, slug
from endostride.plan.study import Entry, Study
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import classes_of

Number = dict[str, Any]
_UNUSED = {"replicates": (), "in_all_folds": (), "informative": 0, "patients": 0, "folds": 1}


def score_study(study: Study) -> pd.DataFrame:
    """A row for each number of each entry, with jackknife `replicates` if it gets an interval.
    Under cross-validation, the rows without a fold are the results over all folds."""
    index_at, outcomes_at, rows = cache(DatasetIndex.read), cache(read_outcomes), list[Number]()
    runs: dict[tuple, list[Entry]] = {}
    layers = [
        entry.model_copy(update={"part": part, "layer": part.partition("@")[2]})
        for entry in study.by_layer
        for part in outcomes_at(entry.scores)
    ]
    for entry in (*study.entries, *layers):
        runs.setdefault((entry.cell, entry.seed, entry.subset, entry.layer), []).append(entry)
    if study.rule == "stride":
        shutil.rmtree(paths.OUT_OF_FOLD, ignore_errors=True)
    for entries in runs.values():
        numbers, tables = list[Number](), []
        for entry in entries:
            index, outcome = (
                index_at(entry.task.index),
                Outcome(None, False, f"not run: {entry.note}"),
            )
            if entry.scores:
                outcome = outcomes_at(entry.scores)[entry.part]
            table = _scored(entry, outcome.predictions, index) if outcome.predictions else None
            who = _who(entry, index) | _UNUSED
            who["predictions"] = str(outcome.predictions or "") if outcome.fitted else ""
            by_site = study.config.split.folds == "site"
            numbers += [who | each for each in _numbers(entry, outcome, table, index, by_site)]
            tables += [table] if who["predictions"] else []
        if study.folds:
            rows += _overall(entries[0], numbers, _keep_together(entries[0], tables))
        rows += numbers
    return pd.DataFrame(rows)


def _who(entry: Entry, index: DatasetIndex) -> Number:
    return {
        **entry.cell._asdict(),
        **entry.cell.row._asdict(),
        "draw": entry.subset.draw,
        "layer": entry.layer,
        "fold": entry.fold,
        "seed": "" if entry.seed is None else str(entry.seed),
        "seeded": entry.seeded,
        "eval_stride": entry.cell.at,
        "kind": entry.task.kind,
        "diagnostic": entry.diagnostic,
        "dataset": entry.cell.on or index.name,
        "synthetic": index.synthetic,
    }


def _scored(entry: Entry, predictions: Path, index: DatasetIndex) -> pd.DataFrame:
    table = read_predictions(predictions)
    if entry.cell.on:
        return table[table["video"].isin([video.name for video in index.tested(entry.cell.on)])]
    return table[table["split"] == entry.split]


def _numbers(
    entry: Entry, outcome: Outcome, table: pd.DataFrame | None, index: DatasetIndex, by_site: bool
) -> Iterator[Number]:
    task, split = entry.task, entry.split
    metrics = {
        name: metric
        for name in (task.metrics if entry.scores else [task.metric])
        if (metric := metric_named(name, task.kind))
        and (entry.decides or not metric.needs_decisions)
    }
    if table is None:
        yield from (Fact(name, math.nan, outcome.note, split)._asdict() for name in metrics)
    else:
        predictions = from_table(table, task.kind, classes_of(task, index))
        values = {name: _value(each, predictions, outcome, split) for name, each in metrics.items()}
        spreads = _replicates(entry, index, predictions, metrics, values, by_site)
        counts = {"clips": len(predictions), "patients": len(set(predictions.patient))}
        of_classes, caveat = _about_classes(entry, predictions, outcome)
        yield from (fact._asdict() | counts for fact in of_classes)
        for name, metric in metrics.items():
            value, reason = values[name]
            note = reason or ("" if metric.is_reference else caveat)
            yield {
                **Fact(name, value, note, split)._asdict(),
                **counts,
                "informative": metric.rests_on(predictions),
                **{column: each.get(name, ()) for column, each in spreads.items()},
            }
    if not entry.cell.on:
        yield from (fact._asdict() for fact in outcome.facts if fact.metric not in metrics)


def _value(metric: Metric, predictions: Predictions, outcome: Outcome, split: str) -> Value:
    if not (outcome.fitted or (metric.is_reference and len(predictions))):
        return undefined(outcome.note)
    value, reason = metric(predictions)
    return Value(value, reason and f"{reason} in the {split} split")


def _about_classes(entry: Entry, p: Predictions, outcome: Outcome) -> tuple[list[Fact], str]:
    """Facts about single classes or labels, and the caveat of every score."""
    facts, caveat, missing = [], outcome.note, list[str]()
    if p.kind == "multilabel" and outcome.fitted:
        for label, each in by_label("average_precision", p).items():
            facts.append(Fact(f"average_precision_{label}", *each, entry.split))
            missing += [label] if each.reason else []
        if missing:
            caveat = "labels that are always or never present in the test split are left out"
    elif p.kind in ("binary", "multiclass", "ordinal") and len(p):
        missing = [name for number, name in enumerate(p.classes) if number not in p.target]
    if missing and not entry.diagnostic:
        facts.append(Fact("missing_classes", len(missing), listed(missing), entry.split))
    return facts, caveat


def _replicates(
    entry: Entry,
    index: DatasetIndex,
    predictions: Predictions,
    metrics: dict[str, Metric],
    values: dict[str, Value],
    by_site: bool,
) -> dict[str, dict[str, np.ndarray]]:
    """Over the patients of the entry's own fold, and over those of all folds; by metric."""
    wanted = {n: m for n, m in metrics.items() if m.has_interval and not values[n].reason}
    references = {metric.reference for metric in wanted.values()}
    wanted |= {name: metric for name, metric in metrics.items() if name in references}
    if entry.diagnostic or not wanted:
        return {}

    def over(fold: str) -> dict[str, np.ndarray]:
        # A patient may have clips at one stride and none at another.
        patients = {video.patient for video in index.tested(entry.cell.on, fold)}
        if not (entry.task.has_strides or entry.fold):
            patients = set(predictions.patient)
        known = {name: each.value for name, each in values.items()}
        return replicates(predictions, wanted, known, sorted(patients))

    if not entry.fold:
        return {"replicates": over("")}
    own = over(entry.fold) if by_site and not entry.cell.on else {}
    return {"replicates": own, "in_all_folds": over("")}


def _overall(entry: Entry, numbers: Sequence[Number], predictions: str) -> Iterator[Number]:
    by_metric: dict[str, list[Number]] = {}
    for number in numbers:
        if number["split"] == entry.split and not number["trial"]:
            by_metric.setdefault(number["metric"], []).append(number)
    total = max if entry.cell.on else sum  # Every fold scores the same external patients.
    for metric, folds in by_metric.items():
        if metric == "missing_classes":
            continue
        defined = [each for each in folds if not math.isnan(each["value"])]
        values, notes = [each["value"] for each in folds], [e["note"] for e in defined or folds]
        if left_out := [each["fold"] for each in folds if defined and math.isnan(each["value"])]:
            notes.append(f"a score is undefined in fold {listed(left_out)}, and averaged without")
        spreads = [each["in_all_folds"] for each in defined if len(each["in_all_folds"])]
        yield folds[0] | {
            "fold": "",
            "value": sum(values) if metric == "unlabelled_clips" else float(over_folds(values)),
            "note": "; ".join(dict.fromkeys(filter(None, notes))),
            "predictions": predictions,
            **{name: total(each[name] for each in folds) for name in ("clips", "patients")},
            "informative": total([0, *(each["informative"] for each in defined)]),
            "replicates": over_folds(spreads) if spreads else (),
            "folds": 1 if entry.cell.on else len(folds),
        }


def _keep_together(entry: Entry, tables: Sequence[pd.DataFrame]) -> str:
    """Writes the folds' predictions as one file, and returns its path."""
    if not tables:
        return ""
    cell = entry.cell
    words = slug("-".join(filter(None, (*cell.row[:2], cell.task, cell.protocol))))
    path = (
        paths.OUT_OF_FOLD
        / f"{words}-{digest('study', cell=cell, seed=entry.seed, layer=entry.layer)}.parquet"
    )
    write_predictions(path, pd.concat(tables, ignore_index=True), NO_WEIGHTS)
    return str(path)
