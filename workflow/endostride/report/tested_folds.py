"""Gathers what each fold's probe said about its test samples, and stores the final predictions.

An entry is one planned fit of a probe, under one seed and in one fold. Its `cell` names the
encoder, the task and the `protocol` (the probe), and its outcome is what its job stored. An index
lists a data set's videos with their splits.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from endostride.config.schema import OperatingPoint
from endostride.formats.dataset import DatasetIndex
from endostride.formats.scores import Outcome, read_outcomes, write_predictions
from endostride.formats.weights import NO_WEIGHTS
from endostride.jobs.identity import digest, slug
from endostride.metrics import Predictions
from endostride.report.fits import StoredFit, answers_at_half, read_fit, with_clinical_details
from endostride.study.record import Entry
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import classes_of


class TestedFold(NamedTuple):
    """One probe under one seed in one fold. A fixed split is a single fold."""

    entry: Entry
    dataset: DatasetIndex
    fit: StoredFit
    table: pd.DataFrame | None
    """The rows of the predictions that are scored. None if the probe left none."""
    predictions: Predictions | None
    """The same, as metrics take them."""
    file: str
    """Where users find the predictions. Empty if the probe could not be fitted."""


class FoldReader:
    """Reads the entries of one study. Each index and each file of outcomes is read once."""

    def __init__(self, folder: Path, point: OperatingPoint) -> None:
        """`folder` is where the final predictions are written, and `point` sets the thresholds."""
        self._folder = folder
        self._point = point
        self.outcomes = cache(read_outcomes)
        self._index = cache(DatasetIndex.read)

    def read(self, entry: Entry) -> TestedFold:
        """Reads one entry. Predictions that were calibrated are written to a file of their own."""
        index = self._index(entry.task.index)
        outcome = Outcome(None, False, f"not run: {entry.note}")
        if entry.scores:
            outcome = self.outcomes(entry.scores)[entry.part]
        fit = read_fit(entry, outcome, self._point)
        if fit.table is None:
            return TestedFold(entry, index, fit, None, None, "")

        if entry.cell.external:
            external = [video.name for video in index.tested(entry.cell.external)]
            table = fit.table[fit.table["video"].isin(external)]
        else:
            table = fit.table[fit.table["split"] == entry.split]
        predictions = from_table(table, entry.task.kind, classes_of(entry.task, index))
        if fit.calibration and fit.calibration.thresholds:
            at_half = answers_at_half(entry, self._point)
            predictions = with_clinical_details(predictions, table, at_half)

        file = outcome.predictions if outcome.fitted else None
        if fit.on_val:
            file = self._folder / _file_name(entry, entry.fold)
            write_predictions(file, fit.table, NO_WEIGHTS)
        return TestedFold(entry, index, fit, table, predictions, str(file or ""))


def _file_name(entry: Entry, fold: str) -> str:
    """Returns the name of an entry's file of predictions. An empty `fold` stands for all folds."""
    cell = entry.cell
    words = filter(None, (cell.encoder, cell.stride, cell.task, cell.protocol))
    row = (cell.encoder, cell.stride, cell.arm, cell.family, cell.panel)
    identity = digest(
        "study",
        cell=(row, cell.eval_stride, cell.task, cell.protocol, cell.external, cell.fraction),
        seed=entry.seed,
        layer=entry.layer,
        fold=fold or None,
        draw=None if entry.subset.is_whole else entry.subset.draw,
    )
    return f"{slug('-'.join(words))}-{identity}.parquet"


def write_joined(folder: Path, folds: Sequence[TestedFold]) -> str:
    """Writes the scored predictions of all folds as one file, and returns its path."""
    tables = [fold.table for fold in folds if fold.file]
    if not tables:
        return ""
    path = folder / _file_name(folds[0].entry, "")
    write_predictions(path, pd.concat(tables, ignore_index=True), NO_WEIGHTS)
    return str(path)


def samples_digest(folds: Sequence[TestedFold]) -> str:
    """Returns a hash that two results share only if their samples, labels and folds are equal."""
    content = hashlib.sha256()
    for fold in folds:
        if fold.table is None or fold.predictions is None:
            continue
        names = pd.util.hash_pandas_object(fold.table[["video", "frame", "fold"]], index=False)
        content.update(names.to_numpy().tobytes())
        content.update(fold.predictions.target.astype(float).tobytes())
    return content.hexdigest()


def why_not_fitted(folds: Sequence[TestedFold]) -> str:
    """Returns why some test samples have no prediction. It is empty if all have one."""
    failed = [fold for fold in folds if not fold.fit.outcome.fitted]
    if len(failed) == len(folds):
        return "; ".join(dict.fromkeys(fold.fit.outcome.note for fold in failed))
    return "; ".join(
        f"in fold {fold.entry.fold}, {fold.fit.outcome.note}"
        for fold in failed
        if fold.predictions is None or len(fold.predictions)
    )
