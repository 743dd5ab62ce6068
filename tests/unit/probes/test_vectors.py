"""The probes on embeddings, against scikit-learn and SciPy, on a planted truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from endostride.config.load import load_config
from endostride.config.parts import probe_named
from endostride.formats.dataset import LabelColumns
from endostride.metrics import metric_named
from endostride.probes import CannotFit, controls
from endostride.probes.spectrum import effective_rank
from endostride.tasks.samples import Samples
from endostride.tasks.task import Sampling, Task

# With a weaker penalty these classes part, and two solvers then stop at different weights.
SETTINGS = load_config({"evaluate": {"probe": {"c": [0.001, 0.01, 0.1, 1]}}}).evaluate.probe


@pytest.fixture
def clips():
    """Six videos. Dimension 0 tells polyps, 1 tells the video, 2 is the brightness."""
    rng, video, start = np.random.default_rng(0), np.repeat(range(6), 100), np.tile(range(100), 6)
    polyp, vectors = (start % 4 == 0).astype(float), rng.normal(size=(600, 6))
    vectors[:, 0] += 2 * polyp
    vectors[:, 1] += 8 * (video % 2)
    names = {
        "video": video.astype(str),
        "patient": video.astype(str),
        "site": (video % 2).astype(str),
    }
    split = np.array(["train", "train", "val", "val", "test", "test"])[video]
    table = pd.DataFrame(names | {"start": start, "end": start + 3, "split": split})
    facts = {"kind": "binary", "level": "clip", "metric": "f1", "metrics": ()}
    task = Task(name="polyp", labels=LabelColumns(), index=Path(), **facts)
    return Samples(task, Sampling(hop=1), ("0", "1"), table, polyp, vectors.astype(np.float32), {})


def as_task(samples, kind, metric, **changes):
    task = samples.task.model_copy(update={"kind": kind, "metric": metric})
    return replace(samples, task=task, **changes)


def fitted(samples, probe="linear"):
    return probe_named(probe).fit(samples, SETTINGS, None)


def on_test(samples, metric, probe="linear"):
    scores = fitted(samples, probe).scores[samples.held_out.in_split("test")]
    return metric_named(metric, samples.task.kind)(samples.of("test").predictions(scores)).value


def oracle(fit, train, target):
    c = next(fact.value for fact in fit.facts if fact.metric == "c")
    model = LogisticRegression(C=c, class_weight="balanced", tol=1e-8)
    return make_pipeline(StandardScaler(), model).fit(train, target)


def test_the_linear_probe_is_scikit_learns_on_train_alone(clips):
    fit, train = fitted(clips), clips.of("train")
    expected = oracle(fit, train.vectors, train.target).decision_function(clips.held_out.vectors)
    np.testing.assert_allclose(fit.scores[:, 1], expected, atol=0.02)


def test_it_is_the_same_probe_for_classes_and_never_says_one_that_train_lacks(clips):
    target = np.digitize(clips.vectors[:, 2], [-0.5, 0.5]) + 1.0
    samples = as_task(clips, "multiclass", "macro_f1", target=target, classes=tuple("abcd"))
    fit, train = fitted(samples), samples.of("train")
    expected = oracle(fit, train.vectors, train.target).predict_proba(samples.held_out.vectors)
    np.testing.assert_allclose(fit.scores, np.pad(expected, ((0, 0), (1, 0))), atol=0.01)


def test_each_of_several_labels_is_fitted_where_it_is_known(clips):
    target = np.column_stack([clips.target, clips.vectors[:, 2] > 0, np.zeros(600)])
    target[::3, 1] = np.nan
    samples = as_task(
        clips, "multilabel", "mean_average_precision", target=target, classes=tuple("abc")
    )
    fit, train = fitted(samples), samples.of("train")
    for label in (0, 1):
        known = ~np.isnan(train.target[:, label])
        model = oracle(fit, train.vectors[known], train.target[known, label])
        expected = model.decision_function(samples.held_out.vectors)
        np.testing.assert_allclose(fit.scores[:, label], expected, atol=0.02)
    assert (fit.scores[:, 2] < 0).all()


def test_a_metric_that_should_be_low_chooses_the_trial_with_the_least(clips):
    target = np.digitize(clips.vectors[:, 2], [-0.5, 0.5]) * 1.0
    fit = fitted(as_task(clips, "ordinal", "mae", target=target, classes=tuple("012")))
    errors = {float(fact.trial[2:]): fact.value for fact in fit.facts if fact.trial}
    assert min(errors.values()) == errors[fit.facts[-1].value] < max(errors.values())


@pytest.mark.parametrize("probe", ["linear", "mahalanobis"])
def test_no_probe_needs_the_test_labels(clips, probe):
    assert (fitted(clips, probe).scores == fitted(clips.hiding("test"), probe).scores).all()


def test_one_class_is_a_reason_and_no_crash(clips):
    with pytest.raises(CannotFit, match="all of one class"):
        fitted(replace(clips, target=np.zeros(600)))


def test_distances_are_scikit_learns_and_scipys(clips):
    healthy = clips.where(clips.in_split("train") & (clips.target == 0))
    gaussian, scored = LedoitWolf().fit(healthy.vectors), clips.held_out.vectors
    expected = {
        "mahalanobis": gaussian.mahalanobis(scored) ** 0.5,
        "euclidean": cdist(scored, [gaussian.location_])[:, 0],
    }
    for distance, scores in expected.items():
        np.testing.assert_allclose(fitted(clips, distance).scores[:, 1], scores, rtol=1e-4)


def test_controls_find_what_was_planted(clips):
    assert on_test(clips, "auroc") > 0.85
    assert on_test(controls.shuffled_labels(clips), "auroc") < 0.62
    lit = as_task(clips, "continuous", "r2", target=clips.vectors[:, 2].astype(float))
    assert on_test(lit, "r2", "ridge") > 0.99
    seeing = as_task(clips, "multiclass", "balanced_accuracy")
    for control in (controls.video, controls.site):
        assert on_test(control(seeing), "balanced_accuracy") > 0.95
        blind = replace(seeing, vectors=clips.vectors[:, 2:])
        assert on_test(control(blind), "balanced_accuracy") < 0.7
    three_directions = np.tile(np.vstack([np.eye(8)[:3], -np.eye(8)[:3]]), (100, 1))
    assert effective_rank(replace(clips, vectors=three_directions)).value == pytest.approx(
        3, abs=1e-3
    )
