"""Scores the encoders that were kept along a run of pre-training, on the validation split.

Such an encoder is a checkpoint. A `CurvePoint` is the fit of a probe on one of them, on the network
that the run began as, or on the finished encoder. Its entry says where the predictions are.
"""

import math
from typing import Any

import pandas as pd

from endostride.config.schema import OperatingPoint
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.scores import read_outcomes, write_predictions
from endostride.formats.weights import NO_WEIGHTS
from endostride.jobs import paths
from endostride.jobs.identity import digest, slug
from endostride.metrics import Value, metric_named, undefined
from endostride.metrics.clinical import CLINICAL
from endostride.report.fits import answers_at_half, read_fit, with_clinical_details
from endostride.study.record import CurvePoint, Entry, StudyRecord
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import classes_of


def val_scores(
    entry: Entry, index: DatasetIndex, point: OperatingPoint
) -> tuple[dict[str, Value], pd.DataFrame | None]:
    """Returns a fit's metrics on val by name, and its predictions there if it has any."""
    assert entry.scores
    metrics = {}
    for name in entry.task.metrics:
        if name in CLINICAL and name not in (entry.task.metric, entry.task.merit):
            continue  # Val chose the threshold and the calibration, so these would flatter.
        metric = metric_named(name, entry.task.kind)
        if metric and not metric.is_reference and (entry.decides or not metric.needs_decisions):
            metrics[name] = metric
    fit = read_fit(entry, read_outcomes(entry.scores)[entry.part], point)
    if fit.table is None or not fit.outcome.fitted:
        return dict.fromkeys(metrics, undefined(fit.outcome.note)), None
    table = fit.table[fit.table["split"] == "val"]
    predictions = from_table(table, entry.task.kind, classes_of(entry.task, index))
    if entry.task.target_kind.has_thresholds and fit.calibration:
        predictions = with_clinical_details(predictions, table, answers_at_half(entry, point))
    return {name: metric(predictions) for name, metric in metrics.items()}, table


def with_checkpoints(study: StudyRecord, metrics: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of metrics.csv with the column `step`, and then those of the checkpoints."""
    files = {point.entry.task.index for point in study.checkpoints}
    indices = {file: DatasetIndex.read(file) for file in files}
    rows: list[dict[str, Any]] = []
    for point in study.checkpoints:
        rows += _rows(study, point, indices[point.entry.task.index])
    joined = pd.concat([metrics, pd.DataFrame(rows)], ignore_index=True) if rows else metrics
    steps = [math.nan] * len(metrics) + [row["step"] for row in rows]
    return joined.assign(step=pd.array(steps, dtype="Int64"))


def _rows(study: StudyRecord, point: CurvePoint, index: DatasetIndex) -> list[dict[str, Any]]:
    """Returns a checkpoint's rows for one task, and stores the predictions that they are of."""
    entry = point.entry
    assert entry.encoder
    scores, table = val_scores(entry, index, study.config.evaluate.operating_point)
    shared = {
        **entry.cell._asdict(),
        "seed": str(entry.seed),
        "step": read_card(entry.encoder).step,
        "split": "val",
        "fold": entry.fold,
        "draw": entry.subset.draw,
        "diagnostic": False,
        "dataset": index.name,
        "synthetic": index.synthetic,
        "predictions": "",
        "clips": 0,
        "patients": 0,
    }
    if table is not None:
        identity = digest("study", cell=entry.cell, seed=entry.seed, share=point.share)
        words = slug(f"{entry.cell.encoder}-{entry.cell.task}-step{shared['step']}")
        file = paths.predictions(study.rule) / f"{words}-{identity}.parquet"
        write_predictions(file, table, NO_WEIGHTS)
        shared |= {
            "predictions": str(file),
            "clips": len(table),
            "patients": table["patient"].nunique(),
        }
    return [
        shared | {"metric": name, "value": value, "note": reason and f"{reason} in the val split"}
        for name, (value, reason) in scores.items()
    ]
