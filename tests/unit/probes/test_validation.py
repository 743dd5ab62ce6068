"""Choosing settings and thresholds where the validation split lacks a class."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from endostride.config.parts import probe_named
from endostride.config.probes import LinearSettings
from endostride.formats.dataset import LabelColumns
from endostride.probes.thresholds import out_of_fold as inner_scores
from endostride.probes.validation import with_usable_val
from endostride.tasks.samples import Samples
from endostride.tasks.task import Sampling, Task

LINEAR = probe_named("linear")
GRID = LinearSettings(c=(0.001, 0.03, 1), balanced=True)
SPLITS = np.array(["train"] * 8 + ["val"] * 2 + ["test"] * 2)


def cohort(with_polyp):
    """Twelve patients of 30 clips. The last 10 clips of those `with_polyp` are positive."""
    patient = np.repeat(range(12), 30)
    target = np.isin(patient, with_polyp) & (np.tile(range(30), 12) >= 20)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(360, 6)) @ rng.normal(size=(6, 6))
    vectors[:, 0] += 1.5 * target
    names = [f"p{number:02}" for number in patient]
    table = pd.DataFrame({"video": names, "patient": names, "split": SPLITS[patient]})
    task = Task(
        name="polyp",
        kind="binary",
        level="clip",
        labels=LabelColumns(),
        index=Path(),
        metric="auroc",
        metrics=(),
    )
    return Samples(task, Sampling(hop=1), ("0", "1"), table, 1.0 * target, vectors, {})


def out_of_fold(samples, c):
    known = samples.of("train", "val")
    model = LogisticRegression(C=c, class_weight="balanced", tol=1e-8)
    scores = cross_val_predict(
        make_pipeline(StandardScaler(), model),
        known.vectors,
        known.target,
        groups=known.table["patient"],
        cv=StratifiedGroupKFold(5),
        method="decision_function",
    )
    return known.target, scores


def facts_of(facts):
    return {fact.trial or fact.metric: fact.value for fact in facts}


def test_without_a_positive_in_val_the_strength_is_that_of_scikit_learns_cross_validation():
    samples = cohort([0, 1, 2, 3, 4, 10])
    found = facts_of(LINEAR.fit(samples.hiding("test"), GRID).facts)
    expected = {c: roc_auc_score(*out_of_fold(samples, c)) for c in GRID.c}
    assert [found[f"c={c:g}"] for c in GRID.c] == pytest.approx(list(expected.values()), abs=2e-3)
    assert found["c"] == max(expected, key=expected.get) == 1
    assert found["inner_folds"] == 5


def test_the_scores_that_stand_in_for_val_are_those_of_that_cross_validation():
    samples = cohort([0, 1, 2, 3, 4, 10])
    found = inner_scores(LINEAR, samples, LinearSettings(c=(1,), balanced=True), None)
    target, scores = out_of_fold(samples, 1)
    assert (found.samples.target == target).all()
    assert found.scores[0][:, 1] == pytest.approx(scores, abs=0.02)


def test_the_test_patients_change_no_choice():
    samples = cohort([0, 1, 2, 3, 4, 10])
    tested = samples.in_split("test")
    other = replace(
        samples,
        target=np.where(tested, 1 - samples.target, samples.target),
        vectors=samples.vectors + 5 * tested[:, None],
    )
    assert LINEAR.fit(samples, GRID).facts == LINEAR.fit(other, GRID).facts
    first, second = (inner_scores(LINEAR, each, GRID, None) for each in (samples, other))
    assert (first.scores[0] == second.scores[0]).all()
    assert (first.samples.target == second.samples.target).all()


def test_a_val_with_both_classes_is_used_as_it_is():
    samples = cohort([0, 1, 8, 10])
    assert "inner_folds" not in facts_of(LINEAR.fit(samples, GRID).facts)
    assert inner_scores(LINEAR, samples, GRID, None) is None
    assert with_usable_val(samples) is None


def test_a_class_of_one_patient_leaves_the_probe_untuned_but_fitted():
    fit = LINEAR.fit(cohort([0, 10]), GRID)
    found = facts_of(fit.facts)
    assert np.isnan([found[f"c={c:g}"] for c in GRID.c]).all()
    assert found["c"] == 0.03
    assert np.isfinite(fit.scores).all()
    assert with_usable_val(cohort([0, 10])) is None


def test_a_network_gets_another_val_from_the_same_patients():
    samples = cohort([0, 1, 2, 10])
    redrawn = with_usable_val(samples)
    assert (redrawn.in_split("test") == samples.in_split("test")).all()
    assert (redrawn.table.groupby("patient")["split"].nunique() == 1).all()
    assert set(redrawn.of("val").target) == set(redrawn.of("train").target) == {0, 1}
