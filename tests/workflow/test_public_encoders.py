"""Two public encoders on CholecT50's phases and tools, with no pre-training."""

import pandas as pd
import pytest

from support.oracles import checked_scores
from support.studies import jobs_in, snakemake, would_run

TOOLS = ["grasper", "bipolar", "hook", "scissors", "clipper", "irrigator"]


@pytest.mark.slow
def test_the_scores_are_scikit_learns_and_the_labels_the_sheets(reference, tmp_path):
    data = reference / "data/cholect50"
    sheets = {name: str(data / f"{name}.csv") for name in ("videos", "labels")}
    study = {
        "dataset": "cholect50",
        "datasets": {"cholect50": {"kind": "sheet", **sheets}},
        "pretrain": False,
        "baselines": ["dinov2-small", "resnet18"],
        "encoders": {"dinov2-small": {"size": 70}, "resnet18": {"size": 96}},
        "clip": {"frames": 1},
        "evaluate": {"tasks": ["phase", "tools"]},
        "tasks": {"tools": {"kind": "multilabel", "columns": TOOLS}},
    }
    output = snakemake(tmp_path, study)
    assert "pretrain" not in jobs_in(output)
    assert "Δ (resnet18 − dinov2-small)" in output
    rows = checked_scores(tmp_path).query("protocol == 'linear' and metric == 'macro_f1'")
    assert len(rows) == 4
    truth = pd.read_csv(sheets["labels"], dtype={"video": str})
    for row in rows.itertuples():
        both = pd.read_parquet(tmp_path / row.predictions).merge(truth, on=["video", "frame"])
        expected = both["phase"] if row.task == "phase" else both[TOOLS].to_numpy()
        assert len(both) > 300
        assert (
            pd.DataFrame(both["target"].tolist()).to_numpy().ravel()
            == pd.DataFrame(expected).to_numpy().ravel()
        ).all()
    assert (tmp_path / "results/report.html").stat().st_size
    assert would_run(tmp_path, study) == {}
