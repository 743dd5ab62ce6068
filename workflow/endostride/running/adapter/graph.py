"""Makes Snakemake run exactly the jobs that endostride's own plan finds due, that is, not done.

Snakemake would run a job again, and first delete its outputs, because a rule's text or list of
inputs changed, or because it was killed before it could note that the job had finished. Its
switches for this are global, and a Snakemake module has no profile. So they are turned off here,
for this workflow's jobs alone, and `Engine` checks the outcome before anything runs.
"""

from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.io import ancient

from endostride.errors import StudyError
from endostride.running.adapter.slurm import mend_plugin

_REASONS_TO_RERUN = ("params_changed", "input_changed", "code_changed", "software_stack_changed")


class Step(NamedTuple):
    """One of this workflow's jobs, as Snakemake sees it."""

    outputs: tuple[Path, ...]
    runs: bool


def unsupported(what: str) -> StudyError:
    """Returns the error for a Snakemake that does not behave as the tested one does."""
    return StudyError(
        f"{what}. No job has run, and nothing was deleted. endostride may not work with Snakemake "
        f"{version('snakemake')}: install the version that envs/constraints.txt names."
    )


def without_dates(files: list[str]) -> list[str]:
    """Marks inputs so that their dates do not make Snakemake run a job."""
    return list(map(ancient, files))


class Engine:
    """The running Snakemake, as far as this workflow has to know and steer it."""

    def __init__(self, workflow: Any, review: Callable[[list[Step]], None]) -> None:
        """Takes Snakemake's `workflow`, and a function that checks the jobs which it has chosen.

        `review` is called under Snakemake's lock, just before a run or a dry run. It is not called
        for a listing or a graph, or if the lock is refused.
        """
        self._workflow = workflow
        self._review = review
        self._dag: Any = None
        self._ours: set[str] = set()
        self._seen: set[Any] = set()
        self.leads: bool = workflow.is_main_process
        """True in the process that the user started. False in a cluster job."""
        self.config_files = [Path(file) for file in workflow.overwrite_configfiles or ()]
        self.reviewed = False

    @property
    def executes(self) -> bool:
        """Whether jobs are to run, which they are not in a dry run."""
        return not self._workflow.dryrun

    @property
    def on_a_cluster(self) -> bool:
        """Whether jobs run on other machines."""
        return not self.leads or bool(
            self._workflow.executor_plugin and self._workflow.non_local_exec
        )

    @property
    def is_idle(self) -> bool:
        """Whether no job at all has to run."""
        return not any(map(self._dag.needrun, self._dag.jobs))

    @property
    def skips_rules(self) -> bool:
        """Whether --allowed-rules is given, so that a job may rest though it is due."""
        return bool(self._dag.rules_allowed_for_needrun)

    def attach(self) -> None:
        """Turns off Snakemake's own reasons to run our jobs again.

        The graph exists only once the Snakefile is parsed, so input functions call this.
        """
        if self._dag is not None:
            return
        try:
            self._dag = dag = self._workflow.dag
            self._forced_rules = set(dag.forcerules)
            self._forced_files = set(dag.forcefiles)
            records = self._workflow.persistence
            for name in _REASONS_TO_RERUN:
                setattr(records, name, self._never_for_ours(getattr(records, name)))
            incomplete = records.incomplete

            async def incomplete_unless_ours(job: Any) -> list[Any]:
                return [] if self._is_ours(job) else await incomplete(job)

            records.incomplete = incomplete_unless_ours
            dag.dag_processors.append(self)
            if self._workflow.executor_plugin:
                mend_plugin(self._workflow.executor_plugin.name)
        except AttributeError as error:
            raise unsupported(f"Snakemake lacks a part that is needed ({error})") from error

    def _is_ours(self, job: Any) -> bool:
        return not self._ours.isdisjoint(job.output)

    def _never_for_ours(self, changed: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps one of Snakemake's tests for a change, so that it finds none in our jobs."""
        return lambda job, *rest, **more: () if self._is_ours(job) else changed(job, *rest, **more)

    def take_charge_of(self, output: Path, run: bool) -> None:
        """Marks the job of that output as ours, and forces it if it is to `run`."""
        self._ours.add(str(output))
        if run:
            self._dag.forcefiles.add(str(output))

    def is_forced(self, outputs: Iterable[Path]) -> bool:
        """Tells whether the user has forced the job of these outputs, with -R, -f or -F."""
        names = [str(path) for path in outputs]
        return not self._forced_files.isdisjoint(names) or any(
            rule.is_producer(names[0]) for rule in self._forced_rules
        )

    def process(self) -> None:
        """Has the new jobs reviewed. Snakemake calls this whenever its graph is complete."""
        if not self.leads:
            return
        jobs = [job for job in self._dag.jobs if self._is_ours(job) and job not in self._seen]
        if jobs or not self.reviewed:
            self._seen.update(jobs)
            steps = [Step(tuple(map(Path, job.output)), self._dag.needrun(job)) for job in jobs]
            self._review(steps)
        self.reviewed = True
