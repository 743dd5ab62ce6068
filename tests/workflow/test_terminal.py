"""endostride run as a user sees it, and the default study's files in a paper."""

import re
import subprocess

import pytest
import yaml

from endostride.config.load import merged
from endostride.config.yaml_files import read_yaml
from endostride.jobs import paths
from support import outputs
from support.papers import check_paper
from support.studies import BIN, NO_EXTRAS, ROOT, small, write_sheet_study

pytestmark = pytest.mark.slow


def endostride(folder, *arguments, status=0):
    done = subprocess.run(
        [BIN / "endostride", *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout[-3000:]
    return done.stdout


def test_the_default_study_prints_little_and_fits_one_and_two_columns(tmp_path, need):
    need("pdflatex")
    # Fewer patients and steps change the digits, and no table's rows or columns.
    less = {"datasets": {"phantom": {"patients": 30}}, "pretrain": {"steps": 10}}
    study = merged(read_yaml(ROOT / "workflow/studies/demonstration.yaml"), less)
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    lines = endostride(tmp_path, "run").splitlines()
    counts = [re.match(r"\[ *(\d+)/(\d+)\] ", line) for line in lines]
    done, totals = zip(*(map(int, each.groups()) for each in counts if each), strict=True)
    assert len(lines) < 120 and list(done) == list(range(1, totals[0] + 1))
    (row,) = (number for number, line in enumerate(lines) if line.startswith("| Dense"))
    assert any("] Report" in line for line in lines[row:])
    assert lines[-1] == f"Report: {tmp_path / paths.REPORT}"
    again = endostride(tmp_path, "run").splitlines()
    assert lines[row] in again and again[-1] == lines[-1]
    assert "The main study is complete" in endostride(tmp_path, "status")

    results, figures = tmp_path / "results", outputs.figures_in(tmp_path)
    check_paper(results, "onecolumn", "twocolumn", figures=figures)
    told = endostride(tmp_path, "run", "--config", "report={width: column}")
    assert not re.search(r"\] (Pre-training|Embeddings|Linear probes)", told)
    check_paper(results, "twocolumn", figures=figures)


def test_a_failure_shows_its_cause_and_its_log_once_and_status_knows(tmp_path):
    write_sheet_study(tmp_path)
    (tmp_path / "broken.pth").write_text("no weights")
    study = small(NO_EXTRAS, pretrain=False, baselines=["other"], strides=[1])
    study["encoders"] = {"other": {"kind": "checkpoint", "path": "broken.pth"}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    assert endostride(tmp_path, "run", "frames").endswith(f"{tmp_path / paths.CONTACT_SHEETS}\n")
    told = endostride(tmp_path, "run", status=1)
    (log,) = re.findall(r"logs/\S+\.log", told)
    assert told.count("broken.pth") == 1 and "broken.pth" in (tmp_path / log).read_text()
    assert "Traceback" not in told and len(told.splitlines()) < 20
    state = endostride(tmp_path, "status")
    assert "1 failed" in state and log in state and "done" not in state
    assert "localrule prepare_baseline" in endostride(tmp_path, "run", "--verbose", status=1)
