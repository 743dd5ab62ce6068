"""The Slurm plug-in's own executor, polling stand-ins for squeue and sacct."""

import asyncio
import os
import sys
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import snakemake_executor_plugin_slurm as plugin
import yte
from snakemake.cli import parse_args
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from endostride.running.adapter.slurm import (
    POLLS_UNTIL_LOST,
    POLLS_UNTIL_LOST_IF_NEVER_LISTED,
    mend_plugin,
)
from support.studies import ROOT

SILENT, ABSENT = None, ""


class Cluster:
    """Job 7 of a run. Each command prints the file of its name, and fails if there is none."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.output = folder / "output"
        scripts = {
            "scontrol": "echo MinJobAge = 300 sec",
            "sacct": f"cat {folder}/sacct.txt",
            "squeue": f'cd {folder}; case "$*" in *--all*) cat all.txt;; *) cat squeue.txt;; esac',
        }
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        mend_plugin("slurm")
        settings = plugin.ExecutorSettings(status_command="squeue", requeue=True)
        self.executor = plugin.Executor.__new__(plugin.Executor)
        self.executor.workflow = Mock(executor_settings=settings)
        self.executor.workflow.remote_execution_settings.seconds_between_status_checks = 1
        self.executor.logger = Mock()
        self.executor.status_rate_limiter = nullcontext()
        self.executor._next_seconds_between_status_checks = None
        monkeypatch.setattr(plugin.atexit, "register", lambda function: None)
        self.executor.__post_init__()
        self.scheduler = self.executor.workflow.scheduler
        self.job = Mock(products=lambda include_logfiles: [self.output])
        self.active = [SubmittedJobInfo(self.job, "7", {"slurm_logfile": folder / "7.log"})]

    def poll(self, state, **by_command):
        """Returns what became of the job."""
        for name in ("squeue", "sacct", "all"):
            answer = by_command.get(name, state)
            file = self.folder / f"{name}.txt"
            file.unlink(missing_ok=True)
            if answer is not SILENT:
                file.write_text(answer and f"7|{answer}\n")

        async def still_active():
            return [job async for job in self.executor.check_active_jobs(self.active)]

        self.active = asyncio.run(still_active())
        fates = ["watched"] * len(self.active)
        fates += ["done"] * self.scheduler.finish_callback.call_count
        fates += ["retried"] * self.scheduler.error_callback.call_count
        assert len(fates) == 1, "the job was forgotten, or reported twice"
        return fates[0]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    return Cluster(tmp_path, monkeypatch)


def test_a_job_is_still_watched_after_polls_without_an_answer(cluster):
    cluster.executor.logger.reset_mock()
    for state in ("RUNNING", *[SILENT] * 2 * POLLS_UNTIL_LOST):
        assert cluster.poll(state) == "watched"
    assert cluster.poll("COMPLETED") == "done"
    (warning,) = cluster.executor.logger.warning.call_args_list
    assert "Slurm does not answer" in warning.args[0]


@pytest.mark.parametrize("command", ["squeue", "sacct"])
@pytest.mark.parametrize(
    ("state", "told"),
    [("PREEMPTED", "was pre-empted"), ("NODE_FAIL", "lost its node"), (ABSENT, "has vanished")],
)
def test_a_job_that_slurm_will_not_finish_is_retried(cluster, command, state, told):
    cluster.executor.workflow.executor_settings.status_command = command
    assert cluster.poll("RUNNING") == "watched"
    fates = [cluster.poll(state) for _ in range(POLLS_UNTIL_LOST)]
    assert fates == ["watched"] * (POLLS_UNTIL_LOST - 1) + ["retried"]
    assert f"Slurm job 7 {told}" in cluster.job.log_error.call_args.args[0]


def test_a_job_that_slurm_requeues_is_not_submitted_a_second_time(cluster):
    for state in ["PREEMPTED", "NODE_FAIL", "PENDING"] * 2:
        assert cluster.poll(state) == "watched"
    cluster.executor.workflow.executor_settings.status_command = "sacct"
    for _ in range(POLLS_UNTIL_LOST):
        assert cluster.poll("PENDING", sacct="NODE_FAIL") == "watched"


def test_a_job_that_sacct_calls_cancelled_by_someone_is_retried(cluster):
    cluster.executor.workflow.executor_settings.status_command = "sacct"
    assert cluster.poll("CANCELLED", sacct="CANCELLED by 0") == "retried"


@pytest.mark.parametrize(("command", "answer"), [("squeue", ABSENT), ("sacct", SILENT)])
def test_a_job_is_followed_in_a_hidden_partition_and_without_accounting(cluster, command, answer):
    cluster.executor.workflow.executor_settings.status_command = command
    for _ in range(POLLS_UNTIL_LOST):
        assert cluster.poll(answer, all="RUNNING") == "watched"
    assert cluster.poll(answer, all="COMPLETED") == "done"


def test_a_job_that_was_never_listed_is_waited_for_longer(cluster):
    fates = [cluster.poll(ABSENT) for _ in range(POLLS_UNTIL_LOST_IF_NEVER_LISTED)]
    assert fates.index("retried") == POLLS_UNTIL_LOST_IF_NEVER_LISTED - 1


def test_a_vanished_job_is_done_if_this_run_wrote_its_files(cluster):
    cluster.output.touch()
    os.utime(cluster.output, (0, 0))
    assert cluster.poll("RUNNING") == "watched"
    assert cluster.poll(ABSENT) == "watched"
    cluster.output.touch()
    assert cluster.poll(ABSENT) == "done"


def test_a_run_started_inside_a_job_still_finds_the_cluster(monkeypatch):
    monkeypatch.setenv("SLURM_CONF", "/site/slurm.conf")
    monkeypatch.setenv("SLURM_JOB_ID", "3")
    mend_plugin("slurm")
    plugin.delete_slurm_environment()
    assert "SLURM_JOB_ID" not in os.environ
    assert os.environ["SLURM_CONF"] == "/site/slurm.conf"


@pytest.mark.parametrize(
    ("flags", "is_local"),
    [
        ("", True),
        ("results/table1.tex -n --envvars A", True),
        ("--executor local", True),
        ("--executor slurm --jobs 10", False),
        ("--executor=slurm", False),
        ("-e slurm", False),
    ],
)
def test_only_a_local_run_is_limited_to_this_hosts_cores(monkeypatch, flags, is_local):
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    monkeypatch.setattr(sys, "argv", ["snakemake", *flags.split()])
    text = (ROOT / "profiles/default/config.yaml").read_text()
    profile = yte.process_yaml(text, require_use_yte=True)
    assert ("cores" in profile) == is_local
    assert ("retries" in profile) != is_local


@pytest.mark.parametrize(
    ("profile", "flags", "retries", "latency_wait"),
    [
        ("executor: slurm", "--profile site", 3, 60),
        ("executor: slurm", "", 3, 60),
        ("jobs: 5", "--profile=site -e slurm", 3, 60),
        ("{executor: slurm, retries: 0}", "--profile site", 0, 60),
        ("{executor: slurm, restart-times: 1, latency-wait: 9}", "--profile site", 1, 9),
        ("executor: slurm", "--profile site -T 0", 0, 60),
        ("cores: 2", "--profile site", 0, 5),
        ("executor: slurm", "--profile none", 0, 5),
    ],
)
def test_any_profile_of_a_cluster_gets_retries_unless_the_user_states_them(
    here, monkeypatch, profile, flags, retries, latency_wait
):
    (here / "site").mkdir()
    (here / "site/config.yaml").write_text(profile)
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    if not flags:
        monkeypatch.setenv("SNAKEMAKE_PROFILE", "site")
    arguments = [*flags.split(), "--snakefile", str(ROOT / "Snakefile")]
    monkeypatch.setattr(sys, "argv", ["snakemake", *arguments])
    _, options = parse_args(arguments)
    assert (options.retries, options.latency_wait) == (retries, latency_wait)
