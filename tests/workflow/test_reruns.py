"""Snakemake itself, on a small study: what runs, and what runs again."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from endostride.config.yaml_files import read_yaml
from support.processes import at_work_under
from support.real_colon import serving, write_archives, write_folders
from support.studies import (
    BIN,
    NO_EXTRAS,
    ROOT,
    edit,
    jobs_in,
    small,
    snakemake,
    snakemake_command,
    snapshot,
    wait_for,
    would_run,
    write_sheet_study,
)
from support.videos import footage, write_video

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


@pytest.mark.slow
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
    # Shared footage shows only in a job, unlike a mistake that stops the run from starting.
    write_video(finished / "0.mp4", footage(9))
    write_video(finished / "4.mp4", footage(9), "mpeg4")
    assert "show the same footage" in snakemake(finished, STUDY, TABLE, succeeds=False)
    assert not (finished / TABLE).exists()


def edges(folder, *arguments):
    graph = snakemake(folder, STUDY, *arguments, "--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    return {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}


@pytest.mark.slow
def test_the_graph_is_the_same_before_and_after_the_work(finished, tmp_path):
    write_sheet_study(tmp_path)
    after = edges(finished, TABLE)
    assert after >= {
        *(("extract_frames", "pretrain"), ("pretrain", "embed")),
        *(("embed", "evaluate_linear"), ("evaluate_linear", "aggregate")),
    }
    assert after <= edges(tmp_path, TABLE)
    jobs = snakemake(tmp_path, STUDY, TABLE, "-n")
    assert re.search(r"wildcards: encoder=videomae-stride1, hash=\w+, seed=0", jobs)


@pytest.mark.slow
def test_forcing_works_through_to_the_table_but_never_into_an_encoder(finished):
    later = {"embed": 1, "evaluate_linear": 1, "evaluate_anomaly": 1} | FINALS
    assert would_run(finished, STUDY, TABLE, "-R", "pretrain") == {"pretrain": 1} | later
    edit(finished / "labels.csv", "v0,3,0", "v0,3,1")
    data = {"extract_frames": 1, "index_dataset": 1}
    assert would_run(finished, STUDY, TABLE, "-R", "extract_frames") == data | later
    (finished / "0.mp4").unlink()
    refusal = snakemake(finished, STUDY, TABLE, "-R", "extract_frames", succeeds=False)
    assert "cannot be made again, since 0.mp4 is gone" in refusal
    assert len(list(finished.glob("results/frames/*"))) == 5


@pytest.mark.slow
def test_a_lost_store_is_made_again_for_whoever_needs_it_and_trains_nothing(finished):
    next(finished.glob("results/frames/v0-*")).unlink()
    assert would_run(finished, STUDY, TABLE) == {}
    assert would_run(finished, STUDY, "frames")["extract_frames"] == 1
    jobs = would_run(finished, small(STUDY, evaluate={"probe": {"c": [7]}}), TABLE)
    assert jobs == {"extract_frames": 1, "evaluate_linear": 1} | FINALS


@pytest.mark.slow
def test_snakemakes_own_reasons_delete_nothing(finished):
    """Not a newer input, nor other rule text, whatever triggers are asked for."""
    for path in (*finished.glob("results/frames/*"), *finished.glob("results/encoders/*/*/*.json")):
        path.touch()
    for part in ("Snakefile", "workflow/rules", "profiles"):
        (shutil.copytree if "Snake" not in part else shutil.copy)(ROOT / part, finished / part)
    edit(finished / "Snakefile", "--threads {threads}", "--threads={threads}")
    command = [BIN / "snakemake", TABLE, "-n", "--rerun-triggers", "code", "input", "mtime"]
    command += ["--configfile", "study.yaml"]
    done = subprocess.run(command, cwd=finished, capture_output=True, text=True)
    assert jobs_in(done.stdout + done.stderr) == {}

    # If the adapter lost its grip, the run must stop before anything is deleted.
    loosened = "import endostride.running.adapter.graph as a; a._REASONS_TO_RERUN = ()\nimport sys"
    edit(finished / "Snakefile", "import sys", loosened)
    before = snapshot(finished / "results")
    command.remove("-n")
    done = subprocess.run(command, cwd=finished, capture_output=True, text=True)
    assert (done.returncode, snapshot(finished / "results")) == (1, before)
    assert "though it is finished. No job has run" in done.stderr


@pytest.mark.slow
def test_looking_writes_nothing(finished, tmp_path):
    write_sheet_study(tmp_path)
    snakemake(tmp_path, STUDY, "--list-rules")
    snakemake(tmp_path, STUDY, "--dag")
    assert not (tmp_path / "results").exists()
    shutil.rmtree(finished / ".snakemake")
    before, other = snapshot(finished / "results"), small(STUDY, statistics={"min_patients": 3})
    assert would_run(finished, other, TABLE) == FINALS
    snakemake(finished, other, "--unlock")
    assert snapshot(finished / "results") == before


@pytest.mark.slow
def test_a_run_that_builds_no_table_deletes_none_and_prints_none(finished):
    output = snakemake(finished, small(STUDY, baselines=["colour"]), "weights")
    assert (finished / TABLE).exists()
    assert "Results:" not in output


@pytest.mark.slow
def test_the_phantom_does_not_replace_a_real_study(finished):
    before = snapshot(finished / "results")
    assert "Did you forget --configfile?" in snakemake(finished, {}, succeeds=False)
    assert snapshot(finished / "results") == before
    (finished / "results/jobs/stride.started").unlink()
    assert would_run(finished, {})["pretrain"] == 6


@pytest.mark.slow
def test_local_jobs_wait_for_a_gpu_without_holding_cores(finished):
    study, two = small(STUDY, baselines=["colour"]), {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert re.search(r"Provided resources: gpu\D*2", snakemake(finished, study, "weights", env=two))


@pytest.mark.slow
def test_a_second_run_leaves_no_trace_and_a_killed_one_is_completed(finished):
    longer = small(STUDY, evaluate={"hop": 3})
    command, logs = snakemake_command(finished, longer, TABLE), finished / "logs/embed"
    shutil.rmtree(logs)
    with subprocess.Popen(command, cwd=finished, stderr=subprocess.DEVNULL) as first:
        try:
            wait_for(lambda: any(logs.rglob("*.log")))
            first.send_signal(signal.SIGSTOP)
            # The jobs that it has started go on, and write until they have ended.
            wait_for(lambda: not at_work_under(first.pid))
            assert len(list(finished.glob("results/embeddings/*/*/*.embedded"))) == 2
            before = snapshot(finished / "results")
            refusal = snakemake(finished, small(longer, seeds=[1]), TABLE, succeeds=False)
            assert "cannot be locked" in refusal
            assert snapshot(finished / "results") == before
        finally:
            first.kill()
    snakemake(finished, longer, "--unlock")
    scoring = {"evaluate_linear": 1, "evaluate_anomaly": 1}
    assert jobs_in(snakemake(finished, longer, TABLE)) == scoring | FINALS
    assert (finished / TABLE).exists()


@pytest.mark.slow
def test_training_saves_on_sigterm_under_an_old_bash(tmp_path):
    """Before version 5, bash stays as its last command's parent, and so does this stand-in.
    Slurm signals it too, and kills whatever outlives it."""
    write_sheet_study(tmp_path)
    (bash := tmp_path / "bin/bash").parent.mkdir()
    bash.write_text(f'#!/bin/sh\necho $$ > shell\nexec {shutil.which("bash")} -c "$2; exit"\n')
    bash.chmod(0o755)
    study = small(STUDY, pretrain={"steps": 10**6}, compute={"workers": 2})
    command = snakemake_command(tmp_path, study, "encoders", "--retries", "0")
    environment = os.environ | {"PATH": f"{bash.parent}:{os.environ['PATH']}"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL):
        folder = wait_for(lambda: next(tmp_path.rglob("progress.json"), None)).parent
        trainer = int((folder / "lock").read_text().split()[1])
        try:
            assert trainer == int((tmp_path / "shell").read_text())
        finally:
            os.kill(trainer, signal.SIGTERM)
    assert "Stopped by SIGTERM" in next(tmp_path.glob("logs/pretrain/*/seed0.log")).read_text()
    assert any(folder.glob("checkpoints/step*"))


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
