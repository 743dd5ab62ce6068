"""The shortcuts of the jackknife, and alarms at a matched rate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from endostride.metrics import Predictions
from endostride.metrics.alarms import found_at_rate, peaks
from endostride.metrics.binary import METRICS


def predictions(target, score, patient):
    return Predictions("binary", ("no", "yes"), target, score[:, None], None, patient, patient)


@pytest.mark.parametrize("name", ["auroc", "average_precision", "within_patient_auroc"])
@given(seed=st.integers(0, 10**6), count=st.integers(2, 40))
def test_a_shortcut_equals_computing_the_metric_without_each_block(name, seed, count):
    rng, metric = np.random.default_rng(seed), METRICS[name]
    target, score, patient = (rng.integers(0, most, count) for most in (2, 6, 6))
    p, block = predictions(target, score.astype(float), patient), patient % 4
    expected = [metric(p.where(block != each)).value for each in range(5)]
    np.testing.assert_allclose(metric.leaving_out(p, block, 5), expected)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 6)), max_size=30))
def test_ranking_metrics_with_ties_agree_with_scikit_learn(pairs):
    target, score = np.array([(0, 3), (1, 2), *pairs]).T
    p = predictions(target, score.astype(float), np.zeros(len(target), int))
    assert METRICS["auroc"](p).value == pytest.approx(roc_auc_score(target, score))
    expected = average_precision_score(target, score)
    assert METRICS["average_precision"](p).value == pytest.approx(expected)


@pytest.mark.parametrize("name", ["auroc", "average_precision", "within_patient_auroc"])
def test_scores_that_are_missing_rank_nothing(name):
    p = predictions(np.array([0, 1, 1]), np.array([0, 1, np.nan]), np.zeros(3, int))
    assert METRICS[name](p).reason == "some scores are missing or infinite"


def test_what_only_tells_patients_apart_is_chance_within_them():
    patient = np.repeat(np.arange(4), 10)
    target = (np.tile(np.arange(10), 4) < np.repeat([0, 1, 5, 9], 10)) * 1
    p = predictions(target, patient.astype(float), patient)
    assert METRICS["auroc"](p).value > 0.85
    assert METRICS["within_patient_auroc"](p).value == 0.5
    score = np.random.default_rng(0).normal(size=40)
    own = [roc_auc_score(target[patient == n], score[patient == n]) for n in (1, 2, 3)]
    value = METRICS["within_patient_auroc"](predictions(target, score, patient)).value
    assert value == pytest.approx(np.mean(own))


def watched(score):
    """Two minutes at one frame a second, with an event from second 20 to 39."""
    ends = np.arange(120)
    return peaks(ends, score, (ends < 20) | (ends >= 40), 1, {"a": np.arange(20, 40)}, ends * 1.0)


def test_the_matched_rate_allows_as_many_windows_as_the_negative_time_pays_for():
    score = np.zeros(120)
    score[[21, 24]], score[[60, 61]], score[90] = (2, 4), 5, 3
    # 100 negative seconds allow 0, 1 and 2 false alarms.
    found = [found_at_rate([watched(score)], rate).tolist() for rate in (0.5, 1, 1.3)]
    assert found == [[[False, False]], [[False, True]], [[True, True]]]


def test_an_alarm_that_never_stops_finds_nothing_at_a_matched_rate():
    assert not found_at_rate([watched(np.ones(120))], 1).any()
