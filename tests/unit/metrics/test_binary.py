import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from endostride.formats.labels import Flag
from endostride.metrics.alarms import events_in, score_alarms
from endostride.metrics.binary import binary_metric

ORACLES = {
    "f1": metrics.f1_score,
    "macro_f1": lambda *pair: metrics.f1_score(*pair, average="macro"),
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_always_positive": lambda target, _: metrics.f1_score(target, np.ones_like(target)),
}


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), max_size=30))
def test_counts_agree_with_scikit_learn(pairs):
    target, predicted = np.array([(0, 1), (1, 0), *pairs]).T
    for name, oracle in ORACLES.items():
        assert binary_metric(name, target, predicted, predicted).value == pytest.approx(
            oracle(target, predicted)
        )


@pytest.mark.parametrize(
    ("name", "target", "reason"),
    [
        ("f1", [0, 0], "no clip is positive"),
        ("auroc", [1, 1], "no clip is negative"),
        ("accuracy", [], "there are no labelled clips"),
    ],
)
def test_an_undefined_metric_is_not_zero(name, target, reason):
    value = binary_metric(name, *[np.array(target)] * 3)
    assert np.isnan(value.value)
    assert value.reason == reason


def test_a_polyp_is_an_id_where_given_and_else_a_run():
    labels = Flag(
        np.array([1, 0, 1, 1, 0, 1, 1, np.nan, 1]), [("a",), (), ("a", "b"), ("b",), *[()] * 5]
    )
    found = {name: frames.tolist() for name, frames in events_in(labels).items()}
    assert found == {"a": [0, 2], "b": [2, 3], "from frame 5": [5, 6], "from frame 8": [8]}


def test_alarms_in_a_worked_example():
    # One answer a second for a minute at 10 fps. Polyps: 20.0-24.9 s, and 40.0-41.9 s.
    ends, polyps = (
        np.arange(9, 600, 10),
        {"seen": np.arange(200, 250), "missed": np.arange(400, 420)},
    )
    alarming = np.isin(np.arange(60), [3, 4, 5, 9, 22, 23, 24, 25, 26, 43])
    summary = score_alarms(ends, alarming, 10, polyps, np.arange(600) / 10)
    assert summary.delays["seen"] == pytest.approx(2.9)
    assert np.isnan(summary.delays["missed"])
    assert (summary.false_alarms, summary.minutes) == (3, pytest.approx(1))
    assert (summary.free_clips_alarming, summary.free_clips) == (7, 53)


def test_alarms_on_both_sides_of_a_gap_are_two():
    summary = score_alarms(np.array([0, 1, 5, 6]), np.ones(4, bool), 1, {}, np.arange(9.0))
    assert summary.false_alarms == 2
