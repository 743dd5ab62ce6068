"""Reads the record that a probe's job left, and gives its predictions their final form.

An entry is one planned fit of a probe on an encoder, in one fold. Its `Outcome` is what the job
stored: the file of predictions, and facts. A `Fact` is a named number, and a trial is one setting
that was tried on val. The operating point says what a yes/no threshold must reach on val.

Thresholds and calibration are found here and not in the job, so that changing them costs no fit.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.config.schema import OperatingPoint
from endostride.formats.scores import Fact, Outcome, read_outcomes, read_predictions
from endostride.metrics import Predictions
from endostride.metrics.calibration import Calibration, calibrate
from endostride.metrics.clinical import AT_THRESHOLD, CALIBRATED
from endostride.metrics.thresholds import aim_of
from endostride.probes.thresholds import THRESHOLD
from endostride.study.record import Entry
from endostride.tasks.predictions import from_table
from endostride.tasks.reading import as_class

TUNED_BY = "tuned_by_"
"""With a metric's name, a row of metrics.csv: 1 if it chose among the probe's settings, else 0."""
NO_THRESHOLD = "too few patients of train and val have each class to choose one, so 0.5 is used"
PROBABILITY = "probability"
"""The column of a yes/no task's probability. Other tasks have this, `_` and each class's name."""
PROBABILITY_THRESHOLD = "probability_threshold"
TEMPERATURE = "temperature"
ON_VAL = "_on_val"
"""Follows "sensitivity" or "specificity" in the name of what the threshold gave on val."""


class StoredFit(NamedTuple):
    """One probe, fitted on one encoder in one fold."""

    outcome: Outcome
    table: pd.DataFrame | None
    """The predictions of all held-out splits, with the final decisions and probabilities. None if
    there are none."""
    calibration: Calibration | None = None
    """None unless the probe was fitted and gives scores for classes."""
    on_val: tuple[Fact, ...] = ()
    """The thresholds and the calibration, as rows of metrics.csv. Empty if `table` is as stored."""

    @property
    def choices(self) -> list[Fact]:
        """Returns `on_val`, and whether the settings were tuned, as rows of metrics.csv."""
        facts = list(self.on_val)
        trials = [fact for fact in self.outcome.facts if fact.metric.startswith("trial_")]
        # A probe that trains a network notes the epoch that it chose, even with a single trial.
        if len(trials) > 1 or any(trial.note for trial in trials):
            name = TUNED_BY + trials[0].metric.removeprefix("trial_")
            tuned = any(math.isfinite(trial.value) for trial in trials)
            facts.append(Fact(name, float(tuned), split="val"))
        return facts


def calibration_of(entry: Entry, point: OperatingPoint) -> Calibration | None:
    """Returns the thresholds and the calibration that a finished entry's predictions have.

    `point` is the study's `evaluate.operating_point`. It returns None if the probe was not fitted,
    only ranks, or has no classes. Classes that only external data have are not among its `classes`.
    """
    if not entry.scores:
        return None
    return read_fit(entry, read_outcomes(entry.scores)[entry.part], point).calibration


def answers_at_half(entry: Entry, point: OperatingPoint) -> bool:
    """Tells whether an entry's column `predicted` follows its paper, and not the threshold.

    A paper's probe says yes from a probability of 0.5 on, until the user names an operating point.
    """
    return entry.decides_at_half and not aim_of(point)


def read_fit(entry: Entry, outcome: Outcome, point: OperatingPoint) -> StoredFit:
    """Reads an entry's predictions, calibrates them, and decides each yes/no answer."""
    if not outcome.predictions:
        return StoredFit(outcome, None)
    table = read_predictions(outcome.predictions)
    kind = entry.task.target_kind
    # A control that names videos has hundreds of classes, and val cannot judge its own calibration.
    wants_temperature = kind.has_classes and not entry.diagnostic and entry.split != "val"
    if "predicted" not in table or not (kind.has_thresholds or wants_temperature):
        return StoredFit(outcome, table)

    predictions = from_table(table, kind.name)
    val = predictions.where((table["split"] == "val").to_numpy())
    if outcome.out_of_fold:
        val = from_table(read_predictions(outcome.out_of_fold), kind.name)
    if not kind.has_thresholds:
        calibration = calibrate(_without_external_classes(entry, val), point)
        return _with_temperature(outcome, table, predictions, calibration)

    calibration = calibrate(val, point)
    columns = _yes_or_no_columns(predictions, calibration)
    if answers_at_half(entry, point) and kind.is_yes_or_no:
        del columns["predicted"]
    facts = tuple(_facts_of_thresholds(val, calibration, entry.diagnostic))
    return StoredFit(outcome, table.assign(**columns), calibration, facts)


def _without_external_classes(entry: Entry, val: Predictions) -> Predictions:
    """Drops the classes that only external data have, which must not change the temperature."""
    external = {as_class(name, val.classes) for name in entry.task.external_classes}
    is_kept = np.array([name not in external for name in val.classes], bool)
    return replace(
        val,
        classes=tuple(name for name in val.classes if name not in external),
        target=(np.cumsum(is_kept) - 1)[val.target],
        scores=val.scores[:, is_kept],
        predicted=None,
    )


def _with_temperature(
    outcome: Outcome, table: pd.DataFrame, predictions: Predictions, calibration: Calibration
) -> StoredFit:
    """Returns the fit with a column for each class's probability, if val allowed a temperature."""
    if not all(calibration.is_fitted):
        return StoredFit(outcome, table, calibration)
    known = [predictions.classes.index(name) for name in calibration.classes]
    probabilities = np.zeros_like(predictions.scores)
    probabilities[:, known] = calibration.probabilities(predictions.scores[:, known])
    names = [f"{PROBABILITY}_{name}" for name in predictions.classes]
    table = pd.concat([table, pd.DataFrame(probabilities, table.index, names)], axis=1)
    fact = Fact(TEMPERATURE, calibration.temperature, split="val")
    return StoredFit(outcome, table, calibration, (fact,))


def _label_endings(predictions: Predictions) -> list[str]:
    """Returns what each yes/no label adds to a name: `_` and the label, if there are several."""
    if predictions.target_kind.has_several_labels:
        return [f"_{label}" for label in predictions.classes]
    return [""]


def _yes_or_no_columns(predictions: Predictions, calibration: Calibration) -> dict[str, object]:
    """Returns the answers, and each label's threshold and probability, by their columns' names.

    A label that could not be calibrated has NaN as its probability.
    """
    endings = _label_endings(predictions)
    answers = calibration.answers(predictions.scores)
    columns: dict[str, object] = {"predicted": answers[:, 0]}
    if predictions.target_kind.has_several_labels:
        columns["predicted"] = predictions.target_kind.to_column(answers, predictions.classes)
    of_yes = calibration.probabilities(predictions.scores)[:, -len(endings) :]
    for number, ending in enumerate(endings):
        columns[THRESHOLD + ending] = calibration.thresholds[number]
        is_fitted = calibration.is_fitted[number]
        columns[PROBABILITY + ending] = of_yes[:, number] if is_fitted else math.nan
    return columns


def with_clinical_details(
    predictions: Predictions, table: pd.DataFrame, at_half: bool
) -> Predictions:
    """Adds to yes/no predictions what the clinical metrics read from their final `table`.

    `at_half` says that `predicted` follows a paper, so that the threshold has answers of its own.
    """
    endings = _label_endings(predictions)
    details = {CALIBRATED: table[[PROBABILITY + ending for ending in endings]].to_numpy(float)}
    if at_half:
        thresholds = table[[THRESHOLD + ending for ending in endings]].to_numpy()
        reaches = predictions.scores[:, -len(endings) :] >= thresholds
        details[AT_THRESHOLD] = reaches.astype(np.int64)
    return replace(predictions, details={**predictions.details, **details})


def _facts_of_thresholds(
    val: Predictions, calibration: Calibration, is_diagnostic: bool
) -> Iterator[Fact]:
    """Yields each label's threshold; and unless it is a control's, what that gave on val."""
    answers = calibration.answers(val.scores)
    targets = val.target.reshape(answers.shape)
    on_probabilities = calibration.probability_thresholds
    for number, ending in enumerate(_label_endings(val)):
        if not calibration.is_fitted[number]:
            yield Fact(THRESHOLD + ending, math.nan, NO_THRESHOLD, "val")
            continue
        values = {THRESHOLD: calibration.thresholds[number]}
        if not is_diagnostic:
            said_yes = answers[:, number] == 1
            target = targets[:, number]
            values[PROBABILITY_THRESHOLD] = on_probabilities[number]
            values["sensitivity" + ON_VAL] = float(said_yes[target == 1].mean())
            values["specificity" + ON_VAL] = float((~said_yes)[target == 0].mean())
        for name, value in values.items():
            yield Fact(name + ending, value, split="val")
