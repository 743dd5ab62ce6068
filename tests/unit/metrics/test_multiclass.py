"""The metrics of classes, ordered classes and several labels, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from endostride.metrics import Predictions, metric_named, metrics_of
from endostride.metrics.multiclass import class_metric, confusions


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=40
    )
)
def test_metrics_agree_with_scikit_learn(frames):
    target, predicted, video = np.array(frames).T
    videos = [(target[video == v], predicted[video == v]) for v in set(video)]
    expected = {
        "f_f1": metrics.f1_score(target, predicted, average="macro"),
        "jaccard": metrics.jaccard_score(target, predicted, average="macro"),
        "v_f1": np.mean([metrics.f1_score(t, p, average="macro") for t, p in videos]),
        "v_f1_present": np.mean(
            [metrics.f1_score(t, p, average="macro", labels=np.unique(t)) for t, p in videos]
        ),
    }
    matrices = confusions(target, predicted, video, 5)
    assert {name: class_metric(matrices, name) for name in expected} == pytest.approx(expected)


def predictions(kind, classes, target, scores, predicted):
    nobody = np.zeros(len(target), int)
    return Predictions(kind, classes, target, scores, predicted, nobody, nobody)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=30))
def test_ordered_classes_count_by_their_own_numbers(pairs):
    target, said = np.array([(0, 1), (3, 3), *pairs]).T
    levels = np.array([0, 1, 2, 5])
    given = predictions("ordinal", ("0", "1", "2", "5"), target, np.eye(4)[said], said)
    expected = {
        "macro_f1": metrics.f1_score(target, said, average="macro"),
        "accuracy": metrics.accuracy_score(target, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(target, said),
        "kappa": metrics.cohen_kappa_score(
            levels[target], levels[said], labels=range(6), weights="quadratic"
        ),
        "mae": metrics.mean_absolute_error(levels[target], levels[said]),
        "mae_median": min(np.abs(levels[target] - level).mean() for level in levels),
    }
    found = {name: metric_named(name, "ordinal")(given).value for name in expected}
    assert found == pytest.approx(expected)
    assert metric_named("kappa", "ordinal")(given.constant()).value == pytest.approx(0)


@pytest.mark.parametrize("offset", [0, 900000000000207000])
def test_a_class_that_nobody_has_changes_no_score(offset):
    rng = np.random.default_rng(0)
    target, said = rng.integers(3, size=(2, 40))
    own = predictions("ordinal", ("0", "1", "3"), target, np.eye(3)[said], said)
    position = np.array([0, 1, 3])
    classes = tuple(str(offset + grade) for grade in range(5))
    scores = np.eye(5)[position[said]]
    wider = predictions("ordinal", classes, position[target], scores, position[said])
    for name, metric in metrics_of("ordinal").items():
        assert metric(wider).value == pytest.approx(metric(own).value, nan_ok=True), name


@given(st.integers(0, 999))
def test_labels_that_are_unknown_or_never_present_are_left_out_of_the_mean(seed):
    rng = np.random.default_rng(seed)
    target, scores = np.vstack([np.eye(2), rng.random((20, 2)) < 0.4]), rng.normal(size=(22, 2))
    expected = {
        "mean_average_precision": metrics.average_precision_score(target, scores),
        "mean_auroc": metrics.roc_auc_score(target, scores),
        "macro_f1": metrics.f1_score(target, scores > 0, average="macro"),
        "mean_prevalence": target.mean(),
    }
    wider, more = np.pad(target, ((0, 3), (0, 1))), np.pad(scores, ((0, 3), (0, 1)))
    wider[22:, :2] = np.nan
    given = predictions("multilabel", tuple("abc"), wider, more, (more > 0).astype(int))
    found = {name: metric_named(name, "multilabel")(given).value for name in expected}
    assert found == pytest.approx(expected)
