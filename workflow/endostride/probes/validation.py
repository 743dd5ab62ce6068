"""Replaces the validation split (val) where that lacks a class.

Such a split can neither rank a probe's settings nor give a threshold. Train and val are then
cross-validated together, with each patient's samples kept on one side. The test plays no part.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from endostride.probes import CannotFit

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples

MOST_INNER_FOLDS = 5


class Validation(NamedTuple):
    """Labelled samples, scored by models that were not fitted on their patients."""

    samples: Samples
    scores: list[np.ndarray]
    """[N, C] for each setting that is tried."""
    inner_folds: int = 0
    """How many folds of train and val gave these scores. 0 if they are those of val itself."""


def _classes_by_column(samples: Samples) -> list[set[float]]:
    """Returns the classes that occur: one set, or for a multilabel task one for each label."""
    columns = np.atleast_2d(samples.target.T)
    return [set(np.unique(column[~np.isnan(column)]).tolist()) for column in columns]


def val_lacks_a_class(samples: Samples) -> bool:
    """Tells whether a probe can learn a class from train of which val has no sample."""
    in_train = _classes_by_column(samples.of("train"))
    in_val = _classes_by_column(samples.of("val"))
    return any(
        len(learnt) > 1 and not learnt <= judged
        for learnt, judged in zip(in_train, in_val, strict=True)
    )


def needs_cross_validation(samples: Samples) -> bool:
    """Tells whether settings and thresholds are to be chosen on train and val together."""
    return samples.task.cross_validates and val_lacks_a_class(samples)


def _strata(target: np.ndarray) -> np.ndarray:
    """Returns each sample's class [N]; for several labels, its rarest one, or -1 if it has none."""
    if target.ndim == 1:
        return target.astype(np.int64)
    present = target == 1
    rarity = np.where(present, present.sum(axis=0), np.inf)
    return np.where(present.any(axis=1), rarity.argmin(axis=1), -1)


def inner_validation_patients(samples: Samples) -> list[set[str]]:
    """Divides the patients of train and val into folds that share out each class."""
    from sklearn.model_selection import StratifiedGroupKFold

    known = samples.in_split("train", "val") & samples.labelled
    patients = samples.table["patient"].to_numpy()[known]
    strata = _strata(samples.target[known])
    _, class_sizes = np.unique(strata, return_counts=True)
    largest_class = class_sizes.max(initial=0)
    count = int(min(MOST_INNER_FOLDS, len(set(patients)), largest_class))
    if count < 2:
        return []
    # It warns of a class with fewer samples than folds, which is the very case that this serves.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        folds = list(StratifiedGroupKFold(count).split(patients, strata, patients))
    return [set(patients[held_out]) for _, held_out in folds if len(held_out)]


def with_validation_patients(samples: Samples, patients: set[str]) -> Samples:
    """Returns the samples with these patients as val, and the rest of train and val as train."""
    table = samples.table
    inner_split = np.where(table["patient"].isin(patients), "val", "train")
    split = np.where(samples.in_split("train", "val"), inner_split, table["split"])
    return replace(samples, table=table.assign(split=split))


def cross_validate(
    samples: Samples, score: Callable[[Samples], Sequence[np.ndarray]]
) -> Validation:
    """Scores each patient of train and val by a fit on the others.

    `score` fits on the train split of what it is given, and returns [M, C] of its val split for
    each setting. A fold whose training part has only one class is passed over.
    """
    known = samples.where(samples.in_split("train", "val") & samples.labelled)
    rows: list[np.ndarray] = []
    by_fold: list[Sequence[np.ndarray]] = []
    for patients in inner_validation_patients(known):
        fold = with_validation_patients(known, patients)
        with suppress(CannotFit):
            by_fold.append(score(fold))
            rows.append(np.flatnonzero(fold.in_split("val")))
    if not rows:
        return Validation(known.where(np.zeros(len(known), bool)), [])
    scored = np.concatenate(rows)
    in_order = np.argsort(scored)
    scores = [np.concatenate(setting)[in_order] for setting in zip(*by_fold, strict=True)]
    is_scored = np.isin(np.arange(len(known)), scored)
    return Validation(known.where(is_scored), scores, inner_folds=len(rows))


def can_choose_on_val(samples: Samples) -> bool:
    """Tells whether the task's metric has a value on val, so that it can rank epochs."""
    val = samples.of("val")
    if val.kind.shape:
        return bool((val.target == 1).any())
    known = np.nan_to_num(val.target)
    if known.ndim > 1:
        perfect_scores = known - 0.5
    else:
        perfect_scores = np.eye(len(val.classes))[known.astype(np.int64)]
    return not np.isnan(val.merit(perfect_scores))


def with_usable_val(samples: Samples) -> Samples | None:
    """Draws val again from train and val, if it is of no use as it is. Else returns None.

    This is for probes that train a network, for which a whole cross-validation would cost five
    times the GPU hours. It also returns None if no other val would do.
    """

    def is_usable(candidate: Samples) -> bool:
        lacks_threshold = samples.kind.is_yes_or_no and val_lacks_a_class(candidate)
        learnable = any(len(found) > 1 for found in _classes_by_column(candidate.of("train")))
        if samples.kind.shape:  # A frame with a finding shows the background too.
            learnable = bool((candidate.of("train").target == 1).any())
        return learnable and not lacks_threshold and can_choose_on_val(candidate)

    if not samples.task.cross_validates or is_usable(samples):
        return None
    candidates = (
        with_validation_patients(samples, patients)
        for patients in inner_validation_patients(samples)
    )
    return next(filter(is_usable, candidates), None)
