"""The margin's verdicts against SciPy's t-tests, and the size of study that settles a question."""

import math

import numpy as np
import pytest
from scipy import stats

from endostride.metrics.intervals import SeedScores, difference_interval, holm
from endostride.metrics.verdicts import Question, judged, verdict_of
from support.clinical import World


def question(mean, margin=math.nan, higher_is_better=True, patients=20, seeds=(0,)):
    """The difference is the mean of the patients' gains, whose SD is 0.05. Returns those too."""
    gains = mean + 0.05 * stats.zscore(np.random.default_rng(0).normal(size=patients), ddof=1)
    replicates = (gains.sum() - gains) / (patients - 1)
    shifts = np.array(seeds, float)
    counts = {"patients": patients, "informative": patients}
    ours = SeedScores(mean + shifts, replicates + shifts[:, None], **counts, seeded=len(seeds) > 1)
    theirs = SeedScores(np.zeros(1), np.zeros((1, patients)), **counts, seeded=False)
    gap = difference_interval(ours, theirs, 5)
    return Question(gap, ours.plus(theirs, -1), margin, higher_is_better), gains


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("gain", "margin", "expected"),
    [
        (0, 0.03, "equivalent"),
        (-0.03, 0.06, "equivalent"),
        (0.02, 0.01, "not worse"),
        (0.05, 0.03, "better"),
        (-0.05, 0.03, "worse"),
        (-0.02, 0.03, "inconclusive"),
        (0, math.nan, "inconclusive"),
    ],
)
def test_verdicts_follow_the_one_sided_t_tests(gain, margin, expected, sign):
    asked, gains = question(sign * gain, margin, higher_is_better=sign > 0)
    (gap,) = judged([asked])
    assert verdict_of(gap, gap.p, asked.higher_is_better) == expected
    no_loss = stats.ttest_1samp(sign * gains, -margin, alternative="greater").pvalue
    no_gain = stats.ttest_1samp(sign * gains, margin, alternative="less").pvalue
    assert gap.p_equivalent == pytest.approx(np.minimum(2 * max(no_loss, no_gain), 1), nan_ok=True)
    assert gap.p_not_worse == pytest.approx(np.minimum(2 * no_loss, 1), nan_ok=True)
    assert math.isnan(gap.sought) == (expected != "inconclusive")


def test_holms_method_corrects_the_margins_tests_too():
    family = [question(mean, 0.026)[0] for mean in (0, 0.015, -0.015)]
    alone = [judged([asked])[0] for asked in family]
    together = judged(family)
    for name in ("p_equivalent", "p_not_worse"):
        plain = np.array([getattr(gap, name) for gap in alone])
        assert [getattr(gap, name) for gap in together] == pytest.approx(holm(plain))
    assert verdict_of(alone[0], alone[0].p, True) == "equivalent"
    assert verdict_of(together[0], together[0].p_holm, True) == "inconclusive"
    assert together[2].patients_needed > alone[2].patients_needed


def test_the_advised_patients_give_the_t_test_a_little_over_80_per_cent():
    (gap,) = judged([question(0.004, 0.01)[0]])
    count = gap.patients_needed
    shift = 0.01 / 0.05 * math.sqrt(count)
    power = stats.nct.sf(stats.t.ppf(0.975, count - 1), count - 1, shift)
    assert gap.sought == 0.01
    assert 0.8 < power < 0.88
    assert math.isnan(gap.seeds_needed)


def test_seeds_are_advised_where_no_number_of_patients_would_do():
    (gap,) = judged([question(0.03, patients=400, seeds=(-0.04, 0, 0.04))[0]])
    assert gap.sought == pytest.approx(0.03)
    assert 15 < gap.seeds_needed < 40
    assert math.isnan(gap.patients_needed)


def test_a_difference_of_nothing_is_out_of_reach():
    assert judged([question(0)[0]])[0].patients_needed == math.inf


def test_equivalent_is_seldom_said_at_the_margin_and_often_of_equals():
    world = World(clips=10)
    margin = -world.true_gain(-1)
    assert (world.verdicts(12, -1, margin, runs=150) == "equivalent").mean() <= 0.07
    assert (world.verdicts(40, 0, margin, runs=20) == "equivalent").mean() >= 0.7
