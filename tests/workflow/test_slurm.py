"""Studies on a real Slurm cluster on loopback. Its GPUs are placeholders, so device is cpu."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file

from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    ROOT,
    planned,
    run_jobs,
    small,
    snakemake_command,
    wait_for,
    write_sheet_study,
)  # fmt: skip

pytestmark = pytest.mark.slow
PROFILE = ("--profile", ROOT / "profiles/slurm")
NO_PROFILE = ("--executor", "slurm", "--jobs", "10")
POLLING = ("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2")
STUDY = small(NO_EXTRAS, pretrain={"steps": 500}, compute={"checkpoint_seconds": 0.5})


@pytest.fixture(scope="module")
def cluster(need):
    """The environment of a client, in which only SLURM_CONF locates the cluster. sbatch is wrapped,
    to record what it is asked for."""
    need("slurmctld", root=True)
    script, state = ROOT / "tests/local-slurm", Path(tempfile.mkdtemp(prefix="slurm"))
    settings = {"LOCAL_SLURM_ACCOUNTING": "0", "LOCAL_SLURM_NODES": "2"}
    subprocess.run([script, "start", state], env=os.environ | settings, check=True)
    try:
        wrapper = state / "bin/sbatch"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\necho "$@" >> sbatch.txt\nexec {shutil.which("sbatch")} "$@"\n'
        )
        wrapper.chmod(0o755)
        yield os.environ | {
            "SLURM_CONF": str(state / "slurm.conf"),
            "PATH": f"{state}/bin:{os.environ['PATH']}",
            "GLOO_SOCKET_IFNAME": "lo",
        }
    finally:
        subprocess.run([script, "stop", state], check=True)
        shutil.rmtree(state)


def submit(folder, cluster, study, *arguments, how=PROFILE):
    with (folder / "output.txt").open("w") as output:
        command = snakemake_command(folder, study, *arguments, *how, *POLLING)
        return subprocess.Popen(command, cwd=folder, env=cluster, stdout=output, stderr=output)


def finish(folder, process, code=0):
    try:
        assert process.wait(900) == code, (folder / "output.txt").read_text()[-8000:]
    finally:
        process.kill()


def requests(folder, rule):
    lines = (folder / "sbatch.txt").read_text().splitlines()
    return [
        line.partition("--wrap")[0] for line in lines if f"/{rule}" in line.partition("--wrap")[0]
    ]


def run_locally(folder, study, *rules):
    folder.mkdir()
    write_sheet_study(folder)
    with chdir(folder):
        run_jobs(planned(study), *DATA_RULES, *rules)


@contextmanager
def controller_suspended(cluster):
    record = Path(cluster["SLURM_CONF"]).parent / "pids/slurmctld"
    controller = int(record.read_text().split()[0])
    os.kill(controller, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(controller, signal.SIGCONT)


def test_a_study_survives_an_unanswered_poll_a_cancelled_job_and_an_edit(cluster, tmp_path):
    local, remote = tmp_path / "local", tmp_path / "remote"
    run_locally(local, STUDY, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    remote.mkdir()
    write_sheet_study(remote)
    process = submit(remote, cluster, STUDY, "results/table1.tex")
    try:
        wait_for((remote / "sbatch.txt").exists)
        (remote / "study.yaml").write_text(
            yaml.safe_dump(small(STUDY, pretrain={"steps": 3}, typo=1))
        )
        # The only job so far is running, so nothing is submitted while Slurm is silent.
        wait_for(lambda: any(remote.glob("logs/extract_frames/**/*.log")))
        with controller_suspended(cluster):
            wait_for(lambda: "Slurm does not answer" in (remote / "output.txt").read_text())
        checkpoint = wait_for(
            lambda: next(remote.glob("results/encoders/*/*/checkpoints/step*"), None), 600
        )
        job = (checkpoint.parents[1] / "lock").read_text().split()[-1].rstrip(")")
        subprocess.run(["scancel", job], env=cluster, check=True)
    finally:
        finish(remote, process)

    log = remote / "logs/pretrain" / checkpoint.parents[2].name / "seed0.log"
    assert "Resuming from step" in log.read_text()
    assert "RuntimeWarning" not in (remote / "output.txt").read_text()
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f / "results/metrics.csv") for f in (local, remote))
    )
    assert len(requests(remote, "rule_pretrain")) == 3
    for request in requests(remote, "rule_pretrain"):
        for asked in ("--nodes=1", "--signal=TERM@120", "--requeue"):
            assert asked in request
    asked = {
        re.search(r"-t (\d+) .*--mem (\d+)|$", each).groups()
        for each in requests(remote, "rule_pretrain")
    }
    assert len(asked) == 2  # The second attempt asks for more.
    assert ["--gpus" in request for request in requests(remote, "rule_embed")] == [False] * 2
    assert ["--gpus" in request for request in requests(remote, "rule_extract_frames")] == [False]
    assert 1 <= len(requests(remote, "group_evaluate")) < 4
    assert not requests(remote, "rule_aggregate")


def test_two_nodes_train_what_one_process_does(cluster, tmp_path):
    study = small(NO_EXTRAS, strides=[1], pretrain={"learning_rate": 1e-4})
    run_locally(tmp_path / "local", study, "pretrain")
    run_locally(remote := tmp_path / "remote", study)
    resources = "nodes=2 gpu=0 gres=gpu:1 tasks=2 tasks_per_gpu=0 mpi=srun"
    flags = [
        "--retries",
        "0",
        "--set-resources",
        *(f"pretrain:{each}" for each in shlex.split(resources)),
    ]
    finish(remote, submit(remote, cluster, study, "encoders", *flags))
    (request,) = requests(remote, "rule_pretrain")
    assert "--nodes=2" in request
    assert "--gres=gpu:1" in request
    one, two = (
        next(tmp_path.glob(f"{side}/results/encoders/*/seed0")) for side in ("local", "remote")
    )
    assert '"processes": 2' in (two / "encoder.json").read_text()
    torch.testing.assert_close(
        *(load_file(f / "encoder.safetensors") for f in (one, two)), atol=2e-5, rtol=0
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a node whose GPU is missing")
def test_without_a_profile_a_job_asks_for_its_cores_and_fails_if_its_gpu_is_missing(
    cluster, tmp_path
):
    study = small(NO_EXTRAS, strides=[1], device="auto", pretrain={"model": "small"})
    study["compute"] = {"request_memory": False, "longest_hours": 0.25}
    run_locally(remote := tmp_path / "remote", study)
    process = submit(remote, cluster, study, "encoders", "--retries", "0", how=NO_PROFILE)
    finish(remote, process, code=1)
    (request,) = requests(remote, "rule_pretrain")
    assert "--gpus=1" in request and "-t 15 " in request and "--mem" not in request
    assert "--cpus-per-task=16" in requests(remote, "rule_pretrain")[0]
    assert "asked for 1 GPU(s)" in next(remote.glob("logs/pretrain/*/seed0.log")).read_text()
