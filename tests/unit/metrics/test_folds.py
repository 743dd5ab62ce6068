"""Scores over folds, on drawn designs with sites of one class and with rare classes."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from endostride.config.parts import TARGET_KINDS, kind_named
from endostride.metrics import Metric, Predictions, metrics_of
from endostride.metrics.folds import estimate, joined, on_one_scale
from endostride.metrics.intervals import score_interval
from support.cross_validation import sample_of
from support.oracles import balanced_ranks

GRADES = np.array([0, 1, 3, 4])
DESIGNS = pytest.mark.parametrize("seed", range(6))
KINDS = pytest.mark.parametrize(
    "kind", [kind for kind in TARGET_KINDS if kind_named(kind).has_classes]
)


def drawn(kind, seed):
    """Returns all predictions, and each sample's fold.

    The first fold has one class only, the last class or label is in one patient, and each fold's
    scores have a scale of their own. Some patients have two videos.
    """
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 6)
    video = np.repeat(np.arange(22), rng.integers(2, 8, 22))
    patient = np.arange(22).clip(max=rng.integers(17, 22))[video]
    fold = patient % count
    columns = 2 if kind == "binary" else 4
    if kind == "multilabel":
        target = (rng.random((len(video), columns)) < 0.4).astype(float)
        target[:, -1] = patient == 1
        target[fold == 0] = 0
        truth = target.copy()
        target[rng.random(len(video)) < 0.1, 0] = np.nan
    else:
        target = rng.integers(min(columns, 3), size=len(video))
        target[patient == 1] = columns - 1
        target[fold == 0] = 0
        truth = np.eye(columns)[target]
    scores = np.round(truth - 0.5 + rng.normal(0, 0.6, truth.shape), 1)
    scores *= rng.uniform(0.1, 10, count)[fold, None]
    said = (scores > 0).astype(int) if kind == "multilabel" else scores.argmax(axis=1)
    classes = tuple(map(str, GRADES[:columns]))
    return Predictions(kind, classes, target, scores, said, video, patient.astype(str)), fold


def split(whole, fold):
    """Returns the folds, each of which numbers its videos from 0, as stored predictions do."""
    folds = [whole.where(fold == number) for number in np.unique(fold)]
    return [replace(p, video=np.unique(p.video, return_inverse=True)[1]) for p in folds]


def values_of(whole, fold):
    found = estimate(metrics_of(whole.kind), split(whole, fold), None)
    return {name: each.value for name, each in found.items()}


def labels_of(whole, answers):
    """Yields each label's known samples [N], with their targets and `answers`."""
    for target, answer in zip(whole.target.T, answers.T, strict=True):
        known = ~np.isnan(target)
        yield known, target[known].astype(int), answer[known]


def by_scikit_learn(whole):
    target = whole.target
    said = whole.predicted
    if whole.kind == "multilabel":
        pairs = [pair for _, *pair in labels_of(whole, said)]
        return {
            "macro_f1": np.mean([metrics.f1_score(*pair) for pair in pairs]),
            "weighted_f1": np.mean([metrics.f1_score(*pair, average="weighted") for pair in pairs]),
        }
    expected = {
        "macro_f1": metrics.f1_score(target, said, average="macro"),
        "accuracy": metrics.accuracy_score(target, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(target, said),
        "weighted_f1": metrics.f1_score(target, said, average="weighted"),
        "weighted_jaccard": metrics.jaccard_score(target, said, average="weighted"),
    }
    if whole.kind == "binary":
        expected["f1"] = metrics.f1_score(target, said)
        expected["precision"] = metrics.precision_score(target, said)
        expected["recall"] = metrics.recall_score(target, said)
    else:
        expected["jaccard"] = metrics.jaccard_score(target, said, average="macro")
    if whole.kind == "ordinal":
        grades = GRADES[target], GRADES[said]
        expected["kappa"] = metrics.cohen_kappa_score(*grades, labels=range(5), weights="quadratic")
        expected["mae"] = metrics.mean_absolute_error(*grades)
    return expected


@KINDS
@DESIGNS
def test_metrics_of_decisions_are_those_of_the_joined_predictions(kind, seed):
    whole, fold = drawn(kind, seed)
    found = values_of(whole, fold)
    expected = by_scikit_learn(whole)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    # Those that go by video have no oracle here. They would change if two folds' videos merged.
    for name, metric in metrics_of(kind).items():
        if not metric.ranks:
            assert found[name] == pytest.approx(metric(whole).value, nan_ok=True), name


@KINDS
@DESIGNS
def test_a_probe_that_always_gives_one_answer_equals_the_references(kind, seed):
    whole, fold = drawn(kind, seed)
    always_yes = replace(
        whole, scores=np.ones_like(whole.scores), predicted=np.ones_like(whole.predicted)
    )
    says_yes = {("binary", "f1"), ("binary", "f1_at_half"), ("multilabel", "macro_f1")}
    of_yes = values_of(always_yes, fold)
    of_the_commonest = values_of(whole.constant(), fold)
    for name, metric in metrics_of(kind).items():
        if metric.reference is None:
            continue
        found = of_yes if metric.ranks or (kind, name) in says_yes else of_the_commonest
        if name == "mae":
            median = np.full(len(whole), np.sort(whole.target)[len(whole) // 2])
            found = values_of(replace(whole, predicted=median), fold)
        if name == "brier":
            odds = whole.target.mean() / (1 - whole.target.mean())
            found = values_of(replace(whole, scores=np.full_like(whole.scores, np.log(odds))), fold)
        assert found[name] == pytest.approx(found.get(metric.reference, metric.reference)), name


@DESIGNS
def test_ranking_metrics_are_scikit_learns_of_the_balanced_ranks(seed):
    whole, fold = drawn("binary", seed)
    ranks = balanced_ranks(whole.target, whole.scores[:, 1], fold)
    found = values_of(whole, fold)
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(whole.target, ranks))
    expected = metrics.average_precision_score(whole.target, ranks)
    assert found["average_precision"] == pytest.approx(expected)
    drawable = on_one_scale(split(whole, fold))
    assert drawable.scores[:, 1] == pytest.approx(ranks[np.argsort(fold, kind="stable")])

    whole, fold = drawn("multilabel", seed)
    by_label = [
        metrics.roc_auc_score(target, balanced_ranks(target, score, fold[known]))
        for known, target, score in labels_of(whole, whole.scores)
    ]
    assert values_of(whole, fold)["mean_auroc"] == pytest.approx(np.mean(by_label))


@DESIGNS
def test_a_perfect_probe_stays_perfect_whatever_each_folds_scale_and_prevalence(seed):
    whole, fold = drawn("binary", seed)
    margin = np.random.default_rng(seed).uniform(0.1, 1, len(whole))
    score = (2 * whole.target - 1) * margin * 10.0**fold
    found = values_of(replace(whole, scores=np.column_stack([-score, score])), fold)
    assert (found["auroc"], found["average_precision"]) == pytest.approx((1, 1))


def test_false_alarms_at_a_site_of_normal_examinations_count():
    whole, fold = drawn("binary", 0)
    alarming = replace(whole, scores=whole.scores + 100 * (fold == 0)[:, None])
    found = estimate(metrics_of("binary"), split(alarming, fold), None)
    assert found["auroc"].value < values_of(whole, fold)["auroc"] - 0.05
    assert (found["auroc"].samples, found["auroc"].patients) == (
        len(whole),
        len(set(whole.patient)),
    )
    assert "a fold lacks a class" in found["auroc"].caveat
    assert not found["f1"].caveat


@KINDS
def test_replicates_are_the_metric_without_each_patient_of_the_cohort(kind):
    whole, fold = drawn(kind, 0)
    folds = split(whole, fold)
    cohort = sorted({*whole.patient, "without clips"})
    for name, found in estimate(metrics_of(kind), folds, cohort).items():
        metric = metrics_of(kind)[name]
        if found.reason or not (metric.has_interval or metric.is_reference):
            assert not len(found.replicates)
            continue
        p = on_one_scale(folds) if metric.ranks else joined(folds)
        expected = [metric(p.where(p.patient != patient)).value for patient in cohort]
        assert found.replicates == pytest.approx(expected, nan_ok=True), name


def test_a_users_metric_gets_the_probes_own_scores_unless_it_asks_for_ranks():
    whole, fold = drawn("binary", 0)
    highest = Metric(lambda p: p.scores[:, 1].max())
    both = {"own": highest, "ranks": replace(highest, ranks=True)}
    found = estimate(both, split(whole, fold), None)
    assert found["own"].value == whole.scores[:, 1].max() > 1
    assert found["ranks"].value <= 1


@KINDS
@pytest.mark.parametrize("abnormal", [2, 3])
def test_every_metric_needs_three_patients_outside_the_commonest_class(kind, abnormal):
    whole, _ = drawn(kind, 1)
    patient = whole.patient.astype(int)
    # Each of the first patients has one abnormal sample, and is in a fold of their own.
    target = np.zeros_like(whole.target)
    target[np.unique(patient, return_index=True)[1][:abnormal]] = 1
    folds = split(replace(whole, target=target), patient % 5)
    for name, found in estimate(metrics_of(kind), folds, sorted(set(whole.patient))).items():
        metric = metrics_of(kind)[name]
        if metric.has_interval and not found.reason:
            note = score_interval(sample_of(found, metric, 5), 5).note
            assert ("rests on only 2 test patients" in note) == (abnormal == 2), name


@pytest.mark.parametrize(
    ("kind", "name"),
    [("multiclass", "macro_f1"), ("ordinal", "kappa"), ("multilabel", "mean_average_precision")],
)
def test_one_rare_class_among_several_is_named_and_withholds_no_interval(kind, name):
    whole, fold = drawn(kind, 0)
    cohort = sorted(set(whole.patient))
    found = estimate(metrics_of(kind), split(whole, fold), cohort, "video")[name]
    assert found.informative == len(cohort)
    assert "fewer than 3 test videos have the class '4'" in found.caveat
    interval = score_interval(sample_of(found, metrics_of(kind)[name]), 5)
    assert interval.low < found.value < interval.high
