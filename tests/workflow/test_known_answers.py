"""From pixels to a verdict, in worlds where it is known which stride should win."""

import pandas as pd
import pytest

from endostride.config.load import merged
from endostride.config.yaml_files import read_yaml
from endostride.jobs import paths
from support import outputs
from support.studies import ALL_RULES, NO_EXTRAS, ROOT, planned, run_jobs, snakemake

pytestmark = pytest.mark.slow


def shipped(world):
    return read_yaml(ROOT / f"workflow/studies/known-answer-{world}.yaml")


def stride_differences():
    """The second stride's AUROC less the first's, for each column of the matrix."""
    rows = pd.read_csv(outputs.DIFFERENCES, dtype={"eval_stride": str})
    rows = rows.query("protocol == 'matrix' and metric == 'auroc' and against == 'videomae'")
    return rows.set_index("eval_stride")


def check_verdict(verdict):
    assert verdict in paths.REPORT.read_text()
    gaps = stride_differences()
    assert gaps.index[gaps["primary"]].tolist() == ["mean"]


@pytest.mark.parametrize(
    ("world", "verdict"),
    [
        ("fast", "excludes zero, in favour of stride 30"),
        ("slow", "excludes zero, in favour of stride 1."),
        ("steady", "This is inconclusive"),
    ],
)
def test_the_verdict_is_the_known_one(here, world, verdict):
    # Baselines and controls take no part in the verdict. The next test has them.
    study = merged(shipped(world), {"baselines": [], "controls": NO_EXTRAS["controls"]})
    run_jobs(planned(study), *ALL_RULES)
    check_verdict(verdict)


def test_where_each_stride_wins_on_its_own_clips_neither_wins_overall(here):
    snakemake(here, shipped("flicker"))
    check_verdict("This is inconclusive")
    gaps = stride_differences()
    assert gaps.loc["1", "mean"] < -0.1 and gaps.loc["30", "mean"] > 0.1
    assert gaps.loc["interaction", "low"] > 0
    assert "The two disagree in sign" in paths.REPORT.read_text()
