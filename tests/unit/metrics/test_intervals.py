"""The intervals, on simulated studies whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from endostride.metrics import Predictions
from endostride.metrics.binary import METRICS
from endostride.metrics.intervals import (
    SeedScores,
    difference_interval,
    holm,
    jackknife,
    score_interval,
)
from support import cross_validation, fixed_split
from support.simulation import Cohort

CLIPS = 40
SEPARATION, SEED_SD = 1.5, 0.3


def patients(rng, count):
    """A third have no polyp. Each has a level and a polyp contrast of their own, and noise that
    carries over from clip to clip. Gives the labels, and a function that scores them."""
    length = rng.integers(3, 16, count) * (np.arange(count) % 3 > 0)
    target = (np.arange(CLIPS) < length[:, None]).astype(int)
    level, contrast = rng.normal(0, 0.5, (2, count, 1))

    def noise():
        white = rng.normal(size=(count, CLIPS + 4))
        return sum(white[:, lag : lag + CLIPS] for lag in range(5)) / np.sqrt(5)

    shared = level + target * contrast + 0.7 * noise()
    return target.ravel(), lambda separation: (shared + target * separation + 0.3 * noise()).ravel()


def predictions(target, score):
    patient = np.arange(len(target)) // CLIPS
    said = (score > 0.9).astype(int)
    return Predictions("binary", ("0", "1"), target, score[:, None], said, patient, patient)


def sample(name, target, scores):
    """Returns the `SeedScores` of a metric, with a seed for each of `scores`."""
    metric = METRICS[name]
    count = len(target) // CLIPS
    seeds = [predictions(target, score) for score in scores]
    values = [metric(p).value for p in seeds]
    replicates = [metric.leaving_out(p, p.patient, count) for p in seeds]
    return SeedScores(np.array(values), np.array(replicates), count, metric.rests_on(seeds[0]))


def rates(metric, seeds, seed_sd, effect=0.0, runs=1000):
    """How often the interval covers the truth, and how often Δ's excludes zero."""
    rng = np.random.default_rng(0)
    target, scorer = patients(rng, 9000)
    qualities = stats.norm.ppf((np.arange(15) + 0.5) / 15, SEPARATION, max(seed_sd, 1e-9))
    truth = np.mean([METRICS[metric](predictions(target, scorer(q))).value for q in qualities])
    covered = claimed = 0
    for _ in range(runs):
        target, scorer = patients(rng, 12)
        first, second = (
            sample(
                metric, target, [scorer(q) for q in rng.normal(SEPARATION + gain, seed_sd, seeds)]
            )
            for gain in (0, effect)
        )
        own, difference = score_interval(first, 5), difference_interval(second, first, 5)
        covered += own.low <= truth <= own.high
        claimed += difference.p < 0.05
    print(
        f"{metric}, {seeds} seeds, SD {seed_sd}: covered {covered / runs}, claimed {claimed / runs}"
    )
    return covered / runs, claimed / runs


@pytest.mark.parametrize(
    ("metric", "seeds", "seed_sd"),
    [
        ("f1", 3, SEED_SD),
        ("f1", 3, 1.0),
        ("f1", 3, 0),
        ("auroc", 3, SEED_SD),
    ],
)
def test_intervals_cover_and_no_effect_is_rarely_claimed(metric, seeds, seed_sd):
    covered, claimed = rates(metric, seeds, seed_sd)
    assert covered >= 0.92
    assert claimed <= 0.08


def test_a_real_effect_is_found():
    assert rates("f1", 3, 0.1, effect=-1.0, runs=200)[1] > 0.5


def test_the_jackknife_of_a_mean_gives_the_paired_t_interval():
    gains = np.random.default_rng(0).normal(0.1, 0.05, 9)
    replicates = jackknife(lambda kept: gains[kept].mean(), np.arange(9), list(range(9)))
    ours = SeedScores(np.full(3, gains.mean()), np.array([replicates] * 3), 9, 9)
    interval = difference_interval(
        ours, SeedScores(np.zeros(1), np.zeros((1, 9)), 9, 9, seeded=False), 5
    )
    assert (interval.low, interval.high) == pytest.approx(
        stats.ttest_1samp(gains, 0).confidence_interval()
    )
    assert interval.p == pytest.approx(stats.ttest_1samp(gains, 0).pvalue)
    shift = interval.detectable / stats.sem(gains)
    assert stats.nct.sf(stats.t.ppf(0.975, 8), 8, shift) == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("folds", [1, 5])
def test_with_refitted_probes_no_effect_is_rarely_claimed_and_a_large_one_is_found(
    reference, folds
):
    """tests/benchmarks/calibration.py has the same with 1,000 runs."""
    cohort = Cohort(reference)
    assert cohort.simulate(60, folds, 0)[0] <= 0.1
    assert cohort.simulate(10, folds, 0.5, gain=1.5)[0] >= 0.9


def test_cross_validation_finds_most_real_gains_in_polypgens_patients(reference):
    """`calibration.py folds` has this and the next with 1,000 runs."""
    found = cross_validation.polypgen(reference).simulate(100).loc["auroc"]
    assert max(found["false, blind"], found["false, signal"]) <= 0.07
    assert found["power"] >= 0.6
    assert abs(found["bias"]) < 0.02


def test_a_site_of_normal_examinations_biases_no_ranking_metric():
    design = cross_validation.sites([16, 16, 8, 8], normal_sites=1)
    found = design.simulate(60, ("auroc", "average_precision"))
    assert found[["false, blind", "false, signal"]].max(axis=None) <= 0.07
    assert found["bias"].abs().max() < 0.03
    assert found["coverage"].min() >= 0.92


def test_the_interval_of_a_mean_ap_with_a_rare_label_covers():
    name = "mean_average_precision"
    truth = fixed_split.true_value(fixed_split.tools, name)
    assert fixed_split.rates(fixed_split.tools, 6, name, truth, runs=400)["coverage"] >= 0.92


def test_a_skewed_score_reaches_lower_only_if_few_patients_dominate_it():
    def ends(deviations, skewed):
        replicates = 0.8 + 0.01 * np.array([deviations])
        return score_interval(SeedScores(np.array([0.8]), replicates, 8, 8, skewed=skewed), 5)[2:4]

    even = [1, -1] * 4
    assert ends(even, True) == pytest.approx(ends(even, False))
    dominated = [7, *[-1] * 7]
    assert ends(dominated, True)[0] < ends(dominated, False)[0]
    assert ends(dominated, True)[1] == ends(dominated, False)[1]


@pytest.mark.parametrize(("probe_seeds", "other_seeds"), [(1, 1), (1, 3), (3, 3)])
def test_a_saved_encoder_gets_an_interval_but_no_verdict(probe_seeds, other_seeds):
    target, scorer = patients(np.random.default_rng(0), 12)
    saved = sample("f1", target, [scorer(3) for _ in range(probe_seeds)])
    saved = replace(saved, seeded=probe_seeds > 1, one_encoder=True)
    other = sample("f1", target, [scorer(0.5) for _ in range(other_seeds)])
    for interval in (difference_interval(saved, other, 5), difference_interval(other, saved, 5)):
        assert interval.low * interval.high > 0
        assert np.isnan(interval.p)
        assert "a saved encoder has one" in interval.note


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"patients": 1}, "1 test video is too few"),
        ({"informative": 0}, "rests on no test video, as each lacks a class"),
        ({"informative": 1}, "rests on only 1 test video, as the others lack a class"),
        ({"replicates": np.array([[np.nan, *[0.5] * 8]])}, "undefined without certain test videos"),
        ({"replicates": np.array([[0.4, 0.6]])}, "not measured on the same test videos"),
    ],
)
def test_a_missing_interval_names_its_own_cause(changes, note):
    whole = SeedScores(np.array([0.5]), np.linspace([0.4], [0.6], 9).T, 9, 9, seeded=False)
    assert note in difference_interval(replace(whole, **changes), whole, 5, "video").note


def test_two_seeds_give_an_interval_but_no_verdict():
    target, scorer = patients(np.random.default_rng(0), 12)
    first, second = (sample("f1", target, [scorer(q) for _ in range(2)]) for q in (3, 0.5))
    interval = difference_interval(first, second, 5)
    assert interval.low > 0
    assert np.isnan(interval.p)
    assert "needs three seeds" in interval.note


def test_holms_method_in_a_worked_example():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.025, 0.9])


@pytest.mark.parametrize(
    ("count", "seeds", "reason"),
    [(12, 1, "one seed"), (4, 3, "4 test patients are too few")],
)
def test_no_claim_comes_from_one_seed_or_few_patients(count, seeds, reason):
    target, scorer = patients(np.random.default_rng(0), count)
    first, second = (sample("f1", target, [scorer(q) for _ in range(seeds)]) for q in (3, 0.5))
    interval = difference_interval(first, second, 5)
    assert np.isnan(interval.low)
    assert reason in interval.note


@pytest.mark.parametrize("metric", ["average_precision", "auroc", "f1"])
def test_a_perfect_score_gets_a_note_in_place_of_an_interval(metric):
    rng = np.random.default_rng(0)
    for _ in range(30):
        target, _ = patients(rng, 12)
        perfect = sample(metric, target, [target + 0.5 * rng.random(len(target))])
        interval = score_interval(perfect, 5)
        assert interval.mean == pytest.approx(1)
        assert np.isnan(interval.low)
        assert interval.note


def test_encoders_without_seeds_get_an_interval_of_their_difference():
    gains = np.random.default_rng(0).normal(1.5, 0.5, 9)
    replicates = jackknife(lambda kept: gains[kept].mean(), np.arange(9), list(range(9)))
    facts = {"seeded": False, "limits": (0, np.inf)}
    ours = SeedScores(np.array([gains.mean()]), np.array([replicates]), 9, 9, **facts)
    expected = pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    assert (
        difference_interval(ours, SeedScores(np.zeros(1), np.zeros((1, 9)), 9, 9, **facts), 5)[2:4]
        == expected
    )
    assert score_interval(ours, 5)[2:4] == expected


def test_an_interval_stays_within_the_limits_of_its_metric():
    replicates = np.array([np.linspace(-0.95, -0.6, 9)])
    interval = score_interval(SeedScores(np.array([-0.8]), replicates, 9, 9, False, (-1, 1)), 5)
    assert -1 < interval.low < -0.8 < interval.high < 1


@pytest.mark.parametrize(("draws", "seeds"), [(3, 2), (2, 3), (5, 3), (4, 2)])
def test_a_difference_is_that_of_the_means_whatever_the_numbers_of_runs(draws, seeds):
    rng = np.random.default_rng(0)
    first, second = (
        SeedScores(rng.random(runs), rng.random((runs, 8)), patients=8, informative=8)
        for runs in (draws, seeds)
    )
    gap = difference_interval(first, second, min_patients=5)
    assert gap.mean == pytest.approx(first.values.mean() - second.values.mean())
