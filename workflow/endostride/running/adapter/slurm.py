"""Mends Snakemake's two Slurm plug-ins where they would hang a run, or fail all its jobs.

As they come, they forget every running job after one poll that Slurm does not answer. They wait for
ever for a job that was pre-empted, whose node failed, or that Slurm no longer lists. And they
delete SLURM_CONF, without which some sites' Slurm commands cannot find the cluster.
"""

import os
import shlex
import subprocess
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

States = dict[str, str]
"""Slurm's word for each job, such as RUNNING, by the job's number."""
Query = Callable[[str, Any], Awaitable[tuple[States | None, float | None]]]
"""Takes a command and a logger. Returns the states and the seconds, or None twice if it failed."""

_VANISHED = "VANISHED"
_LOST = {"PREEMPTED": "was pre-empted", "NODE_FAIL": "lost its node", _VANISHED: "has vanished"}
POLLS_UNTIL_LOST = 3
"""Slurm may still requeue such a job by itself, and a retry would then run beside it."""
POLLS_UNTIL_LOST_IF_NEVER_LISTED = 20
"""Some sites take a while to pass a new job on to the cluster that runs it."""


def mend_plugin(executor: str) -> None:
    """Patches the plug-in named `executor`, if it is Slurm's. Call it before that is made."""
    if executor == "slurm":
        _mend_submitting_plugin()
    elif executor == "slurm-jobstep":
        _mend_jobstep_plugin()


class JobWatch:
    """What the polls have shown so far of one executor's jobs."""

    def __init__(self, executor: Any, query: Query, squeue: str, began: float) -> None:
        """`squeue` is the command that lists this run's jobs, and `began` the time of its start."""
        self._executor = executor
        self._query = query
        self._squeue = squeue
        self._began = began
        self._states: States = {}
        self._listed: set[str] = set()
        self._polls_lost: Counter[str] = Counter()
        self._slurm_is_silent = False

    async def poll(self, command: str, numbers: Sequence[str]) -> tuple[States, float]:
        """Returns the states that Slurm gives, if any, and the seconds that `command` took."""
        answer, seconds = await self._query(command, self._executor.logger)
        # sacct says "CANCELLED by 1000", which the plug-in does not know.
        states = {number: state.partition(" ")[0] for number, state in (answer or {}).items()}
        queue = None
        if any(states.get(number, _VANISHED) in _LOST for number in numbers):
            queue = await self._whole_queue()
            states |= queue or {}
        self._warn_of_silence(answer is None and queue is None)
        self._listed.update(states)
        self._states = states
        if queue is not None:
            self._states = dict.fromkeys(numbers, _VANISHED) | states
        return states, seconds or 0.0

    async def _whole_queue(self) -> States | None:
        """Returns the states that squeue gives for this run's jobs, or None if a query fails.

        It asks the controllers, since accounting can lag behind them or be off. Unlike the
        plug-in's own query, this covers hidden partitions and other clusters.
        """
        commands = [f"{self._squeue} --all --array"]
        clusters = {*self._executor._submitted_job_clusters, os.environ.get("SBATCH_CLUSTERS")}
        for cluster in filter(None, clusters):
            commands.append(f"{commands[0]} --clusters={shlex.quote(str(cluster))}")
        queue: States = {}
        for command in commands:
            answer, _ = await self._query(command, self._executor.logger)
            if answer is None:
                return None
            queue |= answer
        return queue

    def _warn_of_silence(self, is_silent: bool) -> None:
        if is_silent and not self._slurm_is_silent:
            self._executor.logger.warning(
                "Slurm does not answer. Its jobs go on, and it is asked again until it does."
            )
        self._slurm_is_silent = is_silent

    def settle_if_lost(self, job: Any) -> bool:
        """Reports the end of a job that Slurm will not finish, and returns whether it did so."""
        number = job.external_jobid
        state = self._states.get(number)
        if state is None:
            return False
        if state not in _LOST:
            del self._polls_lost[number]
            return False
        self._polls_lost[number] += 1
        patience = POLLS_UNTIL_LOST if number in self._listed else POLLS_UNTIL_LOST_IF_NEVER_LISTED
        # Slurm forgets a job some minutes after it ends, also one that ended well.
        if state == _VANISHED and _has_written_everything(job.job, self._began):
            self._executor.report_job_success(job)
        elif self._polls_lost[number] >= patience:
            self._executor.report_job_error(job, msg=f"Slurm job {number} {_LOST[state]}. ")
        else:
            return False
        # A controller that has lost its state gives the same numbers out again.
        del self._polls_lost[number]
        self._listed.discard(number)
        return True


def _has_written_everything(job: Any, since: float) -> bool:
    """Tells whether the job's outputs and its benchmark, written last, are all of this run.

    Older files say nothing, since Snakemake deletes them only once the job has started.
    """
    files = [Path(file) for file in job.products(include_logfiles=False)]
    return bool(files) and all(file.exists() and file.stat().st_mtime >= since for file in files)


@cache
def _mend_submitting_plugin() -> None:
    """Patches the plug-in that submits jobs, so that its polls go through a `JobWatch`."""
    plugin: Any = import_module("snakemake_executor_plugin_slurm")

    query = plugin.query_job_status
    check = plugin.Executor.check_active_jobs
    squeue_for = plugin.query_job_status_squeue
    forget_slurm_variables = plugin.delete_slurm_environment
    began = time.time()
    watches: dict[Any, JobWatch] = {}
    being_checked: ContextVar[tuple[JobWatch, list[str]]] = ContextVar("being_checked")

    async def query_through_watch(command: str, logger: Any) -> tuple[States, float]:
        """Polls Slurm, and always answers. The plug-in keeps the jobs that an answer omits."""
        watch, numbers = being_checked.get()
        return await watch.poll(command, numbers)

    async def check_active_jobs(executor: Any, active: list[Any]) -> AsyncIterator[Any]:
        if not active:  # The first check can come before the executor is set up.
            async for job in check(executor, active):
                yield job
            return
        if executor not in watches:
            watches[executor] = JobWatch(executor, query, squeue_for(executor.run_uuid), began)
        watch = watches[executor]
        being_checked.set((watch, [job.external_jobid for job in active]))
        async for job in check(executor, active):
            if not watch.settle_if_lost(job):
                yield job

    def forget_all_but_the_location() -> None:
        """Deletes Slurm's variables, but for those that locate the cluster.

        The plug-in calls this if Snakemake itself was started inside a job.
        """
        location = _location_of_cluster()
        forget_slurm_variables()
        os.environ.update(location)

    plugin.query_job_status = query_through_watch
    plugin.Executor.check_active_jobs = check_active_jobs
    plugin.delete_slurm_environment = forget_all_but_the_location


@cache
def _mend_jobstep_plugin() -> None:
    """Patches the plug-in that runs inside each job, so that its srun can find the cluster.

    As it comes, it starts srun with hardly any of Slurm's variables.
    """
    plugin: Any = import_module("snakemake_executor_plugin_slurm_jobstep")

    def start(command: str, env: dict[str, str], **options: Any) -> subprocess.Popen:
        return subprocess.Popen(command, env=env | _location_of_cluster(), **options)

    plugin.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


def _location_of_cluster() -> dict[str, str]:
    """The variables by which Slurm's commands find their configuration, as far as they are set."""
    names = ("SLURM_CONF", "SLURM_CONF_SERVER")
    return {name: os.environ[name] for name in names if name in os.environ}
