"""Mean ranks, their intervals and the shares of first places, against independent answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata, ttest_rel

from endostride.metrics import Predictions, metric_named
from endostride.metrics.folds import estimate
from endostride.metrics.ranks import TaskScores, rank_encoders, replicates_over
from support.rank_simulation import Design, auroc_score, mean_score

MODELS = ["su2023", "pranet", "pranet-retrained"]


def task(by_encoder, name="task", dataset="data", **fields):
    """From each encoder's values, [patients] or [seeds, patients]."""
    scores = [mean_score(np.atleast_2d(values), limits=(-99, 99)) for values in by_encoder]
    return TaskScores(name, dataset, scores, **fields)


def noisy(means, patients=20, seed=0, sd=0.1):
    return np.random.default_rng(seed).normal(np.array(means)[:, None], sd, (len(means), patients))


def test_three_published_models_rank_as_their_dice_does(reference):
    scores = pd.read_csv(reference / "data/predicted-masks/scores.csv")
    tasks = []
    for dataset, rows in scores.groupby("dataset"):
        # An image that a model left out counts as missed.
        dice = rows.pivot(index="model", columns="image", values="dice").fillna(0)
        by_model = [mean_score(dice.loc[[model]].to_numpy()) for model in MODELS]
        tasks.append(TaskScores(dataset, dataset, by_model))
    found = rank_encoders(tasks, 5)
    borda_points = 3 * (3 - found.overall.rank)
    assert borda_points == pytest.approx([6, 3, 0])
    # In a plain bootstrap of the images.
    expected = {"kvasir-seg": 0.94, "cvc-clinicdb": 0.99, "cvc-colondb": 1}
    leads = {name: standing.first[0] for name, standing in found.by_dataset.items()}
    assert leads == pytest.approx(expected, abs=0.015)


def test_the_share_of_first_places_is_that_of_a_plain_bootstrap_of_auroc():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(40), 5)
    target = rng.integers(2, size=200)
    scores = target * np.array([[1.2], [1], [0.9]]) + rng.normal(size=(3, 200))
    by_encoder = [auroc_score(target, own[None], patient) for own in scores]
    found = rank_encoders([TaskScores("polyp", "data", by_encoder)], 5)

    counts = rng.multinomial(40, np.full(40, 1 / 40), 4000)[:, patient]
    positive, negative = counts[:, target == 1], counts[:, target == 0]
    wins = scores[:, target == 1, None] > scores[:, None, target == 0]
    ordered_pairs = np.array([((positive @ own) * negative).sum(axis=1) for own in wins])
    expected = np.bincount(ordered_pairs.argmax(axis=0), minlength=3) / 4000
    assert 0.2 < expected.max() < 0.95
    assert found.overall.first == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("patients", [30, 300])
@pytest.mark.parametrize("shortcut", [True, False])
def test_replicates_that_are_made_again_line_up_with_the_jackknifes(patients, shortcut):
    rng = np.random.default_rng(0)
    names = np.array(sorted(map(str, range(patients))))
    folds = []
    for scale, own in enumerate(np.array_split(names[1:], 2), 1):
        patient = np.repeat(own, 4)
        target = rng.integers(2, size=len(patient))
        scores = (9 * scale + target + rng.normal(size=len(patient)))[:, None]
        video = np.arange(len(patient))
        folds.append(Predictions("binary", ("0", "1"), target, scores, None, video, patient))
    auroc = metric_named("auroc", "binary")
    expected = estimate({"auroc": auroc}, folds, names)["auroc"].replicates
    metric = auroc if shortcut else replace(auroc, leaving_out=None)
    assert replicates_over(names, metric, folds) == pytest.approx(expected)


def test_two_copies_of_one_encoder_tie_in_every_resample():
    good, bad = noisy([1, 1, 1, 0, 0, 0]).reshape(2, 3, -1)
    found = rank_encoders([task([good, bad, good]), task([good, bad, good], dataset="other")], 5)
    assert found.overall.rank.tolist() == [1.5, 3, 1.5]
    assert found.overall.first[0] == found.overall.first[2] == pytest.approx(0.5, abs=0.002)
    assert (found.low.tolist(), found.high.tolist()) == ([1, 3, 1], [2, 3, 2])


def test_a_data_set_with_many_tasks_counts_once_and_lower_may_be_better():
    many = [task(noisy([1, 0], seed=seed), dataset="many") for seed in range(3)]
    error = task(noisy([1, 0]), dataset="one", higher_is_better=False)
    found = rank_encoders([*many, error], 5)
    assert found.overall.rank == pytest.approx([1.5, 1.5])
    assert found.by_dataset["one"].first.tolist() == [0, 1]


def test_the_tasks_of_a_data_set_share_its_draw_and_another_data_set_does_not_move_it():
    close = task(noisy([0.02, 0]))
    alone = rank_encoders([close], 5).overall.first
    assert 0.05 < alone[0] < 0.95
    assert rank_encoders([close, close, close], 5).overall.first == pytest.approx(alone)
    beside = rank_encoders([close._replace(dataset="other"), close], 5).by_dataset
    assert beside["data"].first == pytest.approx(alone)
    assert beside["other"].first != pytest.approx(alone, abs=1e-6)


@pytest.mark.parametrize("source", ["patients", "seeds"])
def test_two_encoders_lead_as_often_as_a_paired_t_test_says(source):
    gaps = np.array([0.3, 0.1, -0.05, 0.2, 0.25, -0.1])
    ours = gaps if source == "patients" else gaps[:, None] + 1e-4 * noisy([0])
    found = rank_encoders([task([ours, np.zeros(ours.shape[-1])])], 5)
    p = ttest_rel(gaps, 0 * gaps, alternative="greater").pvalue
    assert found.overall.first[1] == pytest.approx(p, abs=0.015)
    assert (found.low.tolist(), found.high.tolist()) == ([1, 1], [2, 2])


def test_folds_make_the_lead_less_sure():
    fixed = task(noisy([0.06, 0]))
    folded = fixed._replace(scores=[replace(score, folds=5) for score in fixed.scores])
    surest, less_sure = (rank_encoders([own], 5).overall.first.max() for own in (fixed, folded))
    assert surest > less_sure + 0.01


@pytest.mark.parametrize(
    ("patients", "fields", "has_interval", "note"),
    [
        (4, {}, False, "in the task small, 4 test patients are too few"),
        (20, {"seeded": True}, False, "one seed cannot tell"),
        (20, {"seeded": True, "one_encoder": True}, True, "a saved encoder has one"),
    ],
)
def test_too_few_patients_or_seeds_are_named(patients, fields, has_interval, note):
    small = task(noisy([1, 0], patients), "small", "other")
    small = small._replace(scores=[replace(small.scores[0], **fields), small.scores[1]])
    found = rank_encoders([task(noisy([1, 0])), small], 5)
    assert found.overall.rank.tolist() == [1, 2]
    assert note in found.note
    if has_interval:
        assert found.high.tolist() == [1, 2]
    else:
        assert np.isnan([found.low, found.high, found.overall.first]).all()


@given(
    st.integers(2, 5), st.lists(st.sampled_from("ab"), min_size=1, max_size=4), st.integers(0, 99)
)
def test_any_ranking_is_consistent_and_ignores_the_encoders_order(encoders, datasets, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(datasets), encoders, 1)) + rng.normal(size=(encoders, 8))
    found, backwards = (
        rank_encoders(
            [task(own[::step], dataset=name) for own, name in zip(values, datasets, strict=True)],
            5,
            50,
        )
        for step in (1, -1)
    )
    ranks = pd.DataFrame(rankdata(-values.mean(axis=2), axis=1))
    assert found.overall.rank == pytest.approx(
        ranks.groupby(np.array(datasets)).mean().mean().to_numpy()
    )
    assert (found.low - 1e-9 <= found.overall.rank).all()
    assert (found.overall.rank <= found.high + 1e-9).all()
    assert found.overall.first.sum() == pytest.approx(1)
    assert backwards.overall.first[::-1] == pytest.approx(found.overall.first)
    assert backwards.low[::-1] == pytest.approx(found.low)


def test_intervals_cover_the_ranks_of_nearly_equal_encoders():
    rates = Design(3, gap=0.001).simulate(50)
    assert rates["least"] >= 0.92 > rates["their least"]
    assert rates["false leader"] <= 0.05
