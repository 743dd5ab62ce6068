"""Thresholds, calibration and the clinical metrics, against scikit-learn and SciPy."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV

from endostride.config.schema import OperatingPoint
from endostride.metrics import Predictions
from endostride.metrics.calibration import Calibration, calibrate
from endostride.metrics.clinical import CALIBRATED, CLINICAL, CONFUSION
from endostride.metrics.intervals import score_interval
from endostride.metrics.thresholds import threshold_at
from support.clinical import World, sample_of

BEST_F1 = OperatingPoint()


def predictions_of(kind, target, scores, predicted=None, **details):
    patient = np.arange(len(target)) // 4
    classes = tuple(map(str, range(scores.shape[1])))
    return Predictions(kind, classes, target, scores, predicted, patient, patient, details)


def yes_or_no(target, score, predicted=None, **details):
    return predictions_of("binary", target, np.outer(score, [-1, 1]), predicted, **details)


@pytest.mark.parametrize("seed", range(5))
def test_the_metrics_and_their_jackknife_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    target, said = rng.integers(2, size=(2, 24))
    probability = rng.random(24)

    def expected(kept):
        pair = target[kept], said[kept]
        counts = metrics.confusion_matrix(*pair, labels=[1, 0]).ravel()
        return {
            "sensitivity": metrics.recall_score(*pair),
            "specificity": metrics.recall_score(*pair, pos_label=0),
            "ppv": metrics.precision_score(*pair),
            "npv": metrics.precision_score(*pair, pos_label=0),
            **dict(zip(CONFUSION, counts, strict=True)),
            "brier": metrics.brier_score_loss(pair[0], probability[kept]),
            "brier_prevalence": pair[0].var(),
        }

    given = yes_or_no(target, probability, said, **{CALIBRATED: probability[:, None]})
    values = {name: metric(given).value for name, metric in CLINICAL.items()}
    assert values == pytest.approx(expected(slice(None)))
    without = {
        name: metric.leaving_out(given, given.patient, 6)[2] for name, metric in CLINICAL.items()
    }
    assert without == pytest.approx(expected(given.patient != 2))


@given(st.integers(0, 999), st.sampled_from([0.3, 0.8, 0.9, 1]))
def test_no_threshold_serves_the_operating_point_better(seed, least):
    target = np.arange(20) % 2
    score = np.random.default_rng(seed).integers(6, size=20) + 3 * (seed % 3) * target

    def both(threshold):
        said = score >= threshold
        return said[target == 1].mean(), (~said)[target == 0].mean()

    every = [both(threshold) for threshold in range(13)]
    found = both(threshold_at(OperatingPoint(sensitivity=least), target, score))
    assert found[::-1] == max(pair[::-1] for pair in every if pair[0] >= least)
    found = both(threshold_at(OperatingPoint(specificity=least), target, score))
    assert found == max(pair for pair in every if pair[1] >= least)


@pytest.mark.parametrize("seed", range(10))
def test_no_threshold_has_a_better_f1(seed):
    target = np.arange(20) % 2
    score = np.random.default_rng(seed).integers(8, size=20)
    best = metrics.f1_score(target, score >= threshold_at(BEST_F1, target, score))
    assert best == pytest.approx(max(metrics.f1_score(target, score >= t) for t in range(8)))


@pytest.mark.parametrize("aim", [{}, {"sensitivity": 0.5}, {"specificity": 0.5}])
def test_a_threshold_lies_halfway_between_classes_that_are_apart(aim):
    target = np.array([0, 0, 1, 1])
    assert threshold_at(OperatingPoint(**aim), target, np.array([-5.0, -3, 7, 9])) == 2


class Scores(ClassifierMixin, BaseEstimator):
    """A classifier whose one feature is its score."""

    def fit(self, features, target):
        self.classes_ = np.unique(target)
        return self

    def predict(self, features):
        return (features[:, 0] > 0).astype(int)

    def decision_function(self, features):
        return features[:, 0]


@pytest.mark.parametrize("separation", [1, 30])
def test_the_probabilities_are_scikit_learns_also_where_the_classes_lie_apart(separation):
    target = (np.arange(200) % 5 == 0).astype(int)
    score = 3 * (separation * target + np.random.default_rng(0).normal(size=200)) - 4
    oracle = CalibratedClassifierCV(Scores(), method="sigmoid", ensemble=False)
    expected = oracle.fit(score[:, None], target).predict_proba(score[:, None])
    val = yes_or_no(target, score)
    assert calibrate(val, BEST_F1).probabilities(val.scores) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("separation", [-3, 0, 1, 1000])
@pytest.mark.parametrize("aim", [{}, {"sensitivity": 1}, {"specificity": 1}])
def test_calibrating_changes_no_rank_and_no_answer(separation, aim):
    rng = np.random.default_rng(0)
    target = np.arange(40) % 2
    val = yes_or_no(target, separation * target + rng.normal(size=40))
    stored = json.dumps(calibrate(val, OperatingPoint(**aim)).model_dump(mode="json"))
    calibration = Calibration.model_validate_json(stored)

    score = np.sort(np.concatenate([val.scores[:, 1], rng.normal(0, 20_000, 200)]))
    scores = np.outer(score, [-1, 1])
    probability = calibration.probabilities(scores)[:, 1]
    assert (np.diff(probability) > 0).all()
    said = probability >= calibration.probability_thresholds[0]
    assert (said == (score >= calibration.thresholds[0])).all()
    assert (said == calibration.answers(scores)[:, 0]).all()


def test_a_constant_score_gets_the_prevalence():
    val = yes_or_no((np.arange(400) % 4 == 0).astype(int), np.full(400, 0.1))
    probabilities = calibrate(val, BEST_F1).probabilities(val.scores)
    assert probabilities[:, 1] == pytest.approx(0.25, abs=0.01)


def test_each_label_is_calibrated_on_its_own_known_samples():
    rng = np.random.default_rng(0)
    target = np.column_stack([rng.integers(2, size=60), np.zeros(60)]).astype(float)
    target[:10, 0] = np.nan
    scores = np.nan_to_num(target) + rng.normal(size=(60, 2))
    both = calibrate(predictions_of("multilabel", target, scores), BEST_F1)
    alone = calibrate(yes_or_no(target[10:, 0], scores[10:, 0]), BEST_F1)
    assert both.is_fitted == (True, False)
    assert both.probability_thresholds == (*alone.probability_thresholds, 0.5)
    assert both.probabilities(scores)[:, 1] == pytest.approx(expit(scores[:, 1]))


@pytest.mark.parametrize("as_probabilities", [True, False])
def test_a_temperature_undoes_overconfidence(as_probabilities):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    target = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = softmax(2 * logits, axis=1) if as_probabilities else 2 * logits
    calibration = calibrate(predictions_of("multiclass", target, scores), BEST_F1)
    assert calibration.temperature == pytest.approx(2, rel=0.05)
    found = calibration.probabilities(scores)
    assert (found.argsort(axis=1) == scores.argsort(axis=1)).all()
    best = min(metrics.log_loss(target, softmax(logits * s, axis=1)) for s in (0.9, 1, 1.1))
    assert metrics.log_loss(target, found) <= best + 1e-4


def test_a_faultless_vote_is_not_taken_for_certain():
    target = np.arange(30) % 3
    votes = np.eye(3)[target]
    found = calibrate(predictions_of("multiclass", target, votes), BEST_F1).probabilities(votes)
    assert found.max(axis=1) == pytest.approx(31 / 33, abs=1e-3)


def interval_of(name, target, said):
    sample = sample_of(CLINICAL[name], [yes_or_no(target, said, said)], is_share=True)
    return score_interval(sample, 5)


def test_a_perfect_score_gets_the_exact_interval_of_its_patients():
    target = ((np.arange(48) % 4 < 2) & (np.arange(48) < 28)).astype(int)
    for name, said, right, patients in (
        ("sensitivity", target, 7, 7),
        ("specificity", target, 12, 12),
        ("ppv", target, 7, 7),
        ("sensitivity", 1 - target, 0, 7),
    ):
        expected = stats.binomtest(right, patients).proportion_ci(method="exact")
        assert interval_of(name, target, said)[2:4] == pytest.approx(tuple(expected))

    one_false_alarm = np.where(np.arange(48) == 47, 1, target)
    perfect = interval_of("specificity", target, target)
    assert interval_of("specificity", target, one_false_alarm).low <= perfect.low


def test_the_interval_of_a_sensitivity_covers_with_twelve_clustered_patients():
    world = World(clips=10, separation=5, threshold=2.3, hidden=0.1)
    _, given, covered, _ = world.coverage("sensitivity", 12, runs=150)
    assert given == 1
    assert covered >= 0.92
