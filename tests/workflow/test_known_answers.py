"""From pixels to a verdict, in worlds where it is known which stride should win."""

import pandas as pd
import pytest
import yaml

from endostride.plan import paths
from support.studies import ROOT, snakemake

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("world", "verdict"),
    [
        ("fast", "excludes zero, in favour of stride 30"),
        ("slow", "excludes zero, in favour of stride 1."),
        ("steady", "This is inconclusive"),
        ("flicker", "This is inconclusive"),
    ],
)
def test_the_verdict_is_the_known_one(tmp_path, world, verdict):
    study = yaml.safe_load((ROOT / f"workflow/studies/known-answer-{world}.yaml").read_text())
    snakemake(tmp_path, study)
    page = (tmp_path / paths.REPORT).read_text()
    assert verdict in page
    rows = pd.read_csv(tmp_path / paths.DIFFERENCES, dtype={"eval_stride": str})
    rows = rows.query("protocol == 'matrix' and metric == 'auroc' and against == 'videomae'")
    gaps = rows.set_index("eval_stride")
    assert gaps.index[gaps["primary"]].tolist() == ["mean"]
    if world == "flicker":
        assert gaps.loc["1", "mean"] < -0.1 and gaps.loc["30", "mean"] > 0.1
        assert gaps.loc["interaction", "low"] > 0
        assert "The two disagree in sign" in page
