"""The EndoSSL study through Snakemake, on a small phantom."""

import pytest

from endostride.cli import main
from support.studies import SHORT_MSN, snakemake, would_run

TARGETS = ("results/msn/table1.tex", "results/msn/table2.tex", "results/msn/low_shot.pdf")


@pytest.mark.slow
def test_it_is_planned_only_if_it_is_asked_for(tmp_path):
    assert not {"finetune", "probe_classes"} & set(would_run(tmp_path, {}))
    jobs = would_run(tmp_path, {}, *TARGETS)
    # Two tasks, and 17 cells that differ from the default and need no public weights.
    assert jobs["pretrain"] == 2 + 17
    assert "evaluate_linear" not in jobs
    assert would_run(tmp_path, {"studies": ["stride", "msn"]})["pretrain"] == 6 + 19


@pytest.mark.slow
def test_its_targets_run_and_then_rest(tmp_path, capsys):
    short = SHORT_MSN | {
        "polyps": None,
        "low_shot": {"fractions": []},
        "supervised": ["resnet50"],
        "ablations": ["initial_weights"],
    }
    study = {"datasets": {"phantom": {"patients": 5, "seconds": 10}}, "msn": short, "device": "cpu"}
    assert "not run: needs weights" in snakemake(
        tmp_path, study, *TARGETS, "results/msn/report.html"
    )
    assert "synthetic" in (tmp_path / TARGETS[0]).read_text()
    assert main(["status", "-d", str(tmp_path)]) == 0
    assert "The EndoSSL study is complete" in capsys.readouterr().out
    assert would_run(tmp_path, study, *TARGETS) == {}
    assert would_run(tmp_path, study | {"studies": ["msn"]}) == {"write_report": 1}
