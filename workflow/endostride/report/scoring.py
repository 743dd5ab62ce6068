"""Computes metrics from stored predictions. Nothing is fitted, so a new metric costs no refit.

An entry is one planned fit of a probe, under one seed and in one fold. Its `cell` names the
encoder, the task and the probe, and a `TestedFold` holds it with its predictions. A diagnostic, or
control, is a fit that checks for a shortcut, and gets no interval. A `Fact` is a named number with
a note.

A score's `replicates` are its values with each patient left out in turn (the jackknife), from which
its interval is made later. A reference is a score that needs no picture, such as that of a constant
answer.
"""

import math
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endostride.config.schema import OperatingPoint
from endostride.errors import listed
from endostride.formats.scores import SHIFTED, Fact
from endostride.jobs import paths
from endostride.metrics import Metric, Predictions, metric_named
from endostride.metrics.clinical import AT_HALF, CLINICAL
from endostride.metrics.clock import CLOCKS
from endostride.metrics.folds import estimate, on_one_scale
from endostride.metrics.multilabel import by_label
from endostride.report.fits import answers_at_half
from endostride.report.label_scores import scores_by_label
from endostride.report.patients import patient_noun
from endostride.report.references import BlindScores
from endostride.report.tested_folds import (
    FoldReader,
    TestedFold,
    samples_digest,
    why_not_fitted,
    write_joined,
)
from endostride.report.wording import about_images
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.reading import as_class

Number = dict[str, Any]
"""A row of metrics.csv, with what its interval is made from."""
_WITHOUT_INTERVAL = {"replicates": (), "informative": 0, "patients": 0}
_SUMMED_OVER_FOLDS = ("unlabelled_clips",)


def score_study(study: StudyRecord) -> pd.DataFrame:
    """Returns a row for each number of each entry, with jackknife `replicates` if it has any.

    Under cross-validation, the rows without a fold are the results over all folds.
    """
    folder = paths.predictions(study.rule)
    reader = FoldReader(folder, study.config.evaluate.operating_point)
    layers = [
        entry.model_copy(update={"part": part, "layer": part.partition("@")[2]})
        for entry in study.by_layer
        for part in reader.outcomes(entry.scores)
    ]
    runs: dict[tuple, list[Entry]] = {}
    for entry in (*study.entries, *layers):
        runs.setdefault((entry.cell, entry.seed, entry.subset, entry.layer), []).append(entry)
    shutil.rmtree(folder, ignore_errors=True)
    scorer = _Scorer(study, folder)
    rows = []
    for entries in runs.values():
        rows += scorer.rows([reader.read(entry) for entry in entries])
    return pd.DataFrame(rows)


class _Scorer:
    """Scores one probe at a time. It stores the predictions of joined folds in `folder`."""

    def __init__(self, study: StudyRecord, folder: Path) -> None:
        self._study = study
        self._folder = folder
        self._blind = BlindScores()

    def rows(self, folds: Sequence[TestedFold]) -> list[Number]:
        """Returns the rows of one probe under one seed: those over all folds, then each fold's."""
        entry = folds[0].entry
        if not entry.fold:
            return self._named(folds, "", folds[0].file, self._of_one_fold(folds[0], True))

        # Every fold's probe scores the same external patients, and each site stands for itself.
        with_interval = bool(entry.cell.external) or self._study.config.split.folds == "site"
        by_fold = [self._of_one_fold(fold, with_interval) for fold in folds]
        overall = self._over_all(folds, by_fold)
        rows = self._named(folds, "", write_joined(self._folder, folds), overall)
        for fold, numbers in zip(folds, by_fold, strict=True):
            if entry.cell.external:
                numbers = [number | {"replicates": ()} for number in numbers]
            rows += self._named([fold], fold.entry.fold, fold.file, numbers)
        return rows

    def _named(
        self, folds: Sequence[TestedFold], fold: str, file: str, numbers: Sequence[Number]
    ) -> list[Number]:
        """Adds to each number whose it is, and what it was measured on."""
        entry = folds[0].entry
        index = folds[0].dataset
        who = {
            **entry.cell._asdict(),
            **_WITHOUT_INTERVAL,
            "draw": entry.subset.draw,
            "is_shared_draw": entry.subset.is_shared,
            "layer": entry.layer,
            "fold": fold,
            "folds": 1 if entry.cell.external else len(folds),
            "seed": "" if entry.seed is None else str(entry.seed),
            "seeded": entry.seeded,
            "one_encoder": entry.encoder_has_one_seed,
            "kind": entry.task.kind,
            "formula": "",
            "diagnostic": entry.diagnostic,
            "dataset": entry.cell.external or index.name,
            "synthetic": index.synthetic,
            "predictions": file,
            "noun": self._noun(folds[0]),
            "samples_digest": samples_digest(folds),
            "input_stride": _input_stride(entry),
        }
        if entry.task.of_stills:
            numbers = [number | {"note": about_images(number["note"])} for number in numbers]
        return [who | number for number in numbers]

    def _noun(self, fold: TestedFold) -> str:
        """Returns what to call the tested units: "patient", "video" or "case"."""
        return patient_noun(self._study, fold.dataset, fold.entry.cell.external)

    def _of_one_fold(self, fold: TestedFold, with_interval: bool) -> list[Number]:
        """Returns one fold's metrics; and unless its test is external, the facts of its fit."""
        entry = fold.entry
        numbers = self._measured([fold], with_interval, entry.fold)
        if entry.cell.external:
            return numbers
        # A job may have stored a number that is now computed from its predictions.
        known = {number["metric"] for number in numbers}
        facts = {
            (fact.metric, fact.trial): fact
            for fact in (*fold.fit.outcome.facts, *fold.fit.choices, *_over_shifts([fold]))
            if fact.metric not in known
        }
        return numbers + [fact._asdict() for fact in facts.values()]

    def _over_all(
        self, folds: Sequence[TestedFold], by_fold: Sequence[Sequence[Number]]
    ) -> list[Number]:
        """Scores the joined predictions. What cannot be joined is averaged over the folds."""
        entry = folds[0].entry
        classes = {fold.predictions.classes for fold in folds if fold.predictions is not None}
        # A control that names each fold's own videos has other classes in every fold.
        is_partial = entry.diagnostic and (len(classes) != 1 or why_not_fitted(folds))
        numbers = []
        if not (entry.cell.external or is_partial):
            numbers = self._measured(folds, True, "")
        numbers += [fact._asdict() for fact in _over_shifts(folds)]
        known = {number["metric"] for number in numbers}
        others: dict[str, list[Number]] = {}
        for fold_numbers in by_fold:
            for number in fold_numbers:
                if number["split"] != entry.split or number["trial"] or number["metric"] in known:
                    continue
                others.setdefault(number["metric"], []).append(number)
        if not entry.cell.external:
            others.pop("missing_classes", None)  # A class that one fold lacks is in the others.
        return numbers + [_averaged(entry, same, len(folds)) for same in others.values()]

    def _measured(
        self, folds: Sequence[TestedFold], with_interval: bool, fold_name: str
    ) -> list[Number]:
        """Computes the task's metrics and its references on the predictions of these folds."""
        entry = folds[0].entry
        metrics = _metrics_of(entry, self._study.config.evaluate.operating_point)
        failure = why_not_fitted(folds)
        parts = [fold.predictions for fold in folds if fold.predictions is not None]
        if len(parts) < len(folds):
            return [Fact(name, math.nan, failure, entry.split)._asdict() for name in metrics]

        cohort = None
        if with_interval and not entry.diagnostic:
            cohort = _cohort(folds[0], fold_name, parts)
        computable = {
            name: metric for name, metric in metrics.items() if metric.is_reference or not failure
        }
        estimates = estimate(computable, parts, cohort, self._noun(folds[0]))
        counts = {
            "clips": sum(map(len, parts)),
            "patients": len({patient for part in parts for patient in set(part.patient)}),
        }
        class_facts, left_out = _about_classes(entry, parts, bool(failure))
        numbers = [fact._asdict() | counts for fact in class_facts]
        caveats = [*dict.fromkeys(fold.fit.outcome.note for fold in folds), left_out]
        for name, metric in metrics.items():
            if failure and not (metric.is_reference and counts["clips"]):
                numbers.append(Fact(name, math.nan, failure, entry.split)._asdict() | counts)
                continue
            found = estimates[name]
            notes = [] if metric.is_reference else caveats
            if not entry.diagnostic:  # A control's classes may be the names of videos.
                notes = [*notes, found.caveat]
            note = "; ".join(filter(None, notes))
            if found.reason:
                note = f"{found.reason} in the {entry.split} split"
            number = Fact(name, found.value, note, entry.split)._asdict() | counts
            numbers.append(
                number | {"informative": found.informative, "replicates": found.replicates}
            )
        kind = entry.task.target_kind
        if cohort and kind.has_thresholds and kind.has_several_labels and not failure:
            numbers += scores_by_label(entry, parts, cohort, self._noun(folds[0]))
        blind = self._blind.of([fold.entry for fold in folds])
        return numbers + [fact._asdict() for fact in (*blind, *_clocks_at_half(blind, metrics))]


def _clocks_at_half(blind: Sequence[Fact], metrics: Collection[str]) -> Iterator[Fact]:
    """Yields the clocks' scores again for a paper's own metrics. A clock has no threshold."""
    by_name = {fact.metric: fact for fact in blind}
    for name in sorted(AT_HALF.keys() & metrics):
        for clock in CLOCKS:
            if fact := by_name.get(name.removesuffix("_at_half") + clock):
                yield fact._replace(metric=name + clock)


def _input_stride(entry: Entry) -> str:
    """Returns the stride of the clips that the encoder saw. It is empty if it saw single images."""
    if entry.task.has_strides:
        return entry.cell.eval_stride
    return entry.trailing_stride() or ""


def _metrics_of(entry: Entry, point: OperatingPoint) -> dict[str, Metric]:
    """Returns the task's metrics that suit the probe. One that is not run has only the first."""
    found = {}
    task = entry.task
    names = list(task.metrics) if entry.scores else [task.metric]
    if entry.diagnostic:
        names = [
            name for name in names if name not in CLINICAL or name in (task.metric, task.merit)
        ]
    elif entry.decides_at_half and not answers_at_half(entry, point):
        names += AT_HALF
    for name in names:
        metric = metric_named(name, task.kind)
        if metric and (entry.decides or not metric.needs_decisions):
            found[name] = metric
    return found


def _cohort(first: TestedFold, fold_name: str, parts: Sequence[Predictions]) -> list[str]:
    """Returns the patients that the jackknife leaves out in turn."""
    entry = first.entry
    if not (entry.task.has_strides or entry.fold):
        return sorted(set(parts[0].patient))
    # A patient may have clips at one stride and none at another, and the two must line up.
    tested = first.dataset.tested(entry.cell.external, fold_name)
    return sorted({video.patient for video in tested})


def _about_classes(
    entry: Entry, parts: Sequence[Predictions], failed: bool
) -> tuple[list[Fact], str]:
    """Returns facts about single classes or labels, and which labels the means leave out."""
    predictions = on_one_scale(parts)
    kind = predictions.target_kind
    facts = []
    missing = []
    left_out = ""
    if kind.has_classes and kind.has_several_labels and not failed:
        for label, (value, reason) in by_label("average_precision", predictions).items():
            facts.append(Fact(f"average_precision_{label}", value, reason, entry.split))
            if reason:
                missing.append(label)
        if missing:
            left_out = (
                f"the mean leaves out {len(missing)} of {len(predictions.classes)} labels, for "
                f"being always or never present in the {entry.split} split"
            )
    elif kind.has_classes and not kind.has_several_labels and len(predictions):
        classes = enumerate(predictions.classes)
        missing = [name for number, name in classes if number not in predictions.target]
        if not entry.cell.external:
            elsewhere = {
                as_class(name, predictions.classes) for name in entry.task.external_classes
            }
            missing = [name for name in missing if name not in elsewhere]
    if missing and not entry.diagnostic:
        facts.append(Fact("missing_classes", len(missing), listed(missing), entry.split))
    return facts, left_out


def _over_shifts(folds: Sequence[TestedFold]) -> Iterator[Fact]:
    """Yields the mean and the range of a control's score over its shifts of the labels.

    The folds are averaged first, by their sizes, as the range of one small fold is far wider than
    that of the whole test.
    """
    rows = [
        (fact.metric.removesuffix(SHIFTED), fact.trial, fact.value, len(fold.table))
        for fold in folds
        for fact in fold.fit.outcome.facts
        if fact.metric.endswith(SHIFTED) and fact.trial and fold.table is not None
    ]
    if not rows:
        return
    shifts = pd.DataFrame(rows, columns=["metric", "shift", "value", "size"]).dropna()
    for metric, own in shifts.groupby("metric"):
        totals = (own["value"] * own["size"]).groupby(own["shift"]).sum()
        values = totals / own.groupby("shift")["size"].sum()
        summaries = {"mean": values.mean(), "least": values.min(), "most": values.max()}
        for word, value in summaries.items():
            yield Fact(f"{metric}_{word}{SHIFTED}", float(value))


def _averaged(entry: Entry, numbers: Sequence[Number], folds: int) -> Number:
    """Returns the mean of one number over the folds. Only a diagnostic may do without some."""
    defined = [number for number in numbers if not math.isnan(number["value"])]
    if not defined or (len(defined) < len(numbers) and not entry.diagnostic):
        return next(number for number in numbers if math.isnan(number["value"]))
    values = [number["value"] for number in defined]
    notes = [number["note"] for number in defined]
    if entry.diagnostic and len(defined) < folds:
        notes.append(f"one diagnostic could be computed in only {len(defined)} of {folds} folds")
    mean: Number = dict(defined[0])
    mean |= {
        "value": sum(values) if numbers[0]["metric"] in _SUMMED_OVER_FOLDS else np.mean(values),
        "note": "; ".join(dict.fromkeys(filter(None, notes))),
    }
    if not entry.cell.external:
        for count in ("clips", "patients"):
            mean[count] = sum(number.get(count, 0) for number in defined)
    elif len(mean.get("replicates", ())):
        mean["replicates"] = np.mean([number["replicates"] for number in defined], axis=0)
    return mean
