"""Snakemake itself, on a small study: what runs, and what runs again."""

import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from endostride.config.load import read_yaml
from support.real_colon import serving, write_archives, write_folders
from support.studies import NO_EXTRAS, ROOT, small, snakemake, would_run, write_sheet_study

TABLE = "results/table1.tex"
STUDY = small(NO_EXTRAS, strides=[1])
FINALS = {"aggregate": 1, "write_tables": 1}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_sheet_study(folder)
    return folder, snakemake(folder, STUDY, TABLE)


@pytest.fixture
def finished(first_run, tmp_path):
    return Path(shutil.copytree(first_run[0], tmp_path / "a study; $(moved)"))


def test_the_table_is_printed_and_does_not_wait_for_umap(first_run):
    folder, output = first_run
    assert (folder / "results/table1.md").read_text() in output
    assert not (folder / "results/projections").exists()
    logs, benchmarks = (
        {path.stem for path in (folder / kind).iterdir()} for kind in ("logs", "benchmarks")
    )
    assert (
        logs
        == benchmarks
        >= {"extract_frames", "pretrain", "embed", "evaluate_linear", "write_tables"}
    )


def test_only_what_changed_runs_again(finished):
    assert would_run(finished, small(STUDY, compute={"workers": 1}), TABLE) == {}
    cell = {"pretrain": 1, "embed": 1, "evaluate_linear": 1, "evaluate_anomaly": 1}
    assert would_run(finished, small(STUDY, seeds=[0, 1]), TABLE) == cell | FINALS
    assert would_run(finished, small(STUDY, strides=[1, 2]), TABLE) == cell | FINALS
    labels = finished / "labels.csv"
    labels.write_text(labels.read_text().replace("v0,3,0", "v0,3,1"))
    rescored = {"index_dataset": 1, "evaluate_linear": 1, "evaluate_anomaly": 1}
    assert would_run(finished, STUDY, TABLE) == rescored | FINALS


def test_going_back_to_earlier_settings_leaves_no_stale_table(finished):
    def strength():
        return pd.read_csv(finished / "results/metrics.csv").query("metric == 'c'")["value"].max()

    before = strength()
    assert "rule pretrain" not in snakemake(
        finished, small(STUDY, evaluate={"probe": {"c": [7]}}), TABLE
    )
    assert strength() == 7
    shutil.rmtree(finished / ".snakemake")  # As when only the results are copied home.
    snakemake(finished, STUDY, TABLE)
    assert strength() == before


def test_a_failed_run_leaves_no_table_of_the_study_before(finished):
    labels = finished / "labels.csv"
    labels.write_text(labels.read_text() + "v0,400,1\n")
    assert "frame 400 is past the end of v0" in snakemake(finished, STUDY, TABLE, succeeds=False)
    assert not (finished / TABLE).exists()


def test_a_wrong_key_stops_everything_without_a_traceback(tmp_path):
    output = snakemake(tmp_path, {"pretrain": {"step": 3}}, succeeds=False)
    assert "study.yaml: pretrain.step is not a setting. Did you mean 'steps'?" in output
    assert "Traceback" not in output


def test_a_dry_run_of_the_default_study_writes_no_results(tmp_path):
    assert would_run(tmp_path, {})["pretrain"] == 6
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_the_papers_study_runs_from_an_empty_folder_with_one_archive_at_a_time(tmp_path):
    published = write_archives(write_folders(tmp_path / "folders"), tmp_path / "published")
    folder, held = tmp_path / "study", []
    folder.mkdir()
    with serving(published) as server:
        server.on_request = lambda name: held.append(len(list(folder.glob("data/*/*_frames*"))))
        source = {"url": f"{server.url}/articles/1", "archives_on_disk": 1}
        paper = read_yaml(ROOT / "workflow/studies/real-colon.yaml")
        shortened = {
            "seeds": [0],
            "strides": [1, "0.1s"],
            "pretrain": {"model": "tiny", "steps": 2},
        }
        study = small(
            paper,
            NO_EXTRAS,
            shortened,
            datasets={"real-colon": source},
            clip={"frames": 4, "size": 32},
            evaluate={"hop": 1},
        )
        snakemake(folder, study)
        assert len(server.requests) == len(list(published.iterdir()))
    assert max(held) == 1
    assert not list(folder.glob("data/*/*_frames*"))
    assert would_run(folder, study) == {}
    with chdir(folder):
        page = Path("results/report.html").read_text()
        assert "Published" in page
        assert "NO POLYP" in page
        assert "stride 0.1s (0.30 to 0.36 s)" in page
