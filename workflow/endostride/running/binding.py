"""Answers what the Snakemake rules ask of the plan: each job's inputs, resources and file.

- A plan is every job of one study. The schedule says which of them are due, that is, have to run.
- The engine is the running Snakemake. It leads in the process that the user started, and not in a
  cluster job.
- A batch is several short jobs, its members, that Snakemake runs as one. Its output is a marker
  file.
- A final job writes tables, figures or pages. A view is one table or figure, and a presentation is
  a study's set of views.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from endostride.config.load import load_config
from endostride.config.yaml_files import read_yaml
from endostride.errors import StudyError, raise_all
from endostride.formats.locks import try_lock
from endostride.jobs import paths
from endostride.jobs.names import Names
from endostride.jobs.records import BatchJob, FinalJob, Job, read_job
from endostride.presets import DESIGNS, PRESENTATIONS
from endostride.report.presentation import Form, View
from endostride.running.adapter.graph import Engine, Step, unsupported, without_dates
from endostride.running.finals import made_views
from endostride.running.inspection import Inspector
from endostride.running.leftovers import unmasked_warning
from endostride.running.objections import objections
from endostride.running.plans import Plan, build_plan, report_of
from endostride.running.schedule import Schedule
from endostride.running.starting import begin, forcing_objections, phantom_objections
from endostride.running.unusable import summary_of
from endostride.study.needs import Needs

InputFunction = Callable[[Any], list[str]]


class Binding:
    """Stands between the Snakefile and the plans. The Snakefile calls it `jobs`.

    Only the process that the user started reads the config and the data. A cluster job parses the
    Snakefile again when it starts, perhaps days later. There the rules are answered from the saved
    job files, so later edits cannot change what it computes.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.engine = Engine(workflow, self._review)
        self.schedule = Schedule(
            is_forced=lambda job: self.engine.is_forced([job.marker] if job.marker else job.outputs)
        )
        self._built: dict[str, Plan] = {}
        self._plans: dict[str, Plan] = {}
        """Those of `_built` that some file was asked of."""
        self._failures: dict[str, StudyError | OSError] = {}
        self._jobs: dict[tuple[str, str], Job] = {}
        self._needs: dict[Path, Needs] = {}
        self._running: list[Job] = []
        self.studies: tuple[str, ...] = ()
        if self.engine.leads:
            with _stopping_on_mistakes():
                for file in self.engine.config_files:
                    read_yaml(file)  # Snakemake has read it, but less strictly.
                self._config = load_config(config, self.engine.config_files)
            self.studies = self._config.studies

    @cached_property
    def _names(self) -> Names:
        return Names()

    def _plan(self, study: str) -> Plan:
        """Returns a study's plan, which is made only once. It raises what is wrong with it."""
        if study in self._failures:
            raise self._failures[study]
        if study not in self._plans:
            if study not in self._built:
                self._built[study] = build_plan(self._config, study, self._names)
            raise_all(self._built[study].problems)
            self._take(self._built[study])
        return self._plans[study]

    def _made_views(self, study: str) -> list[View]:
        """Returns the views that a study's rules write. The Snakefile asks while it is parsed."""
        if study in self.studies and study not in self._built and study not in self._failures:
            try:
                self._built[study] = build_plan(self._config, study, self._names)
            except (StudyError, OSError) as error:
                self._failures[study] = error  # It must not stand in the way of --unlock.
        if plan := self._built.get(study):
            return made_views(plan.study, plan.presentation)
        return PRESENTATIONS[study].views_with_files

    def files(self, study: str, rule: str) -> list[str]:
        """Returns the outputs of one of the rules that write a study's tables and figures."""
        return list(map(str, PRESENTATIONS[study].files_by_rule(self._made_views(study))[rule]))

    def other_views(self, study: str, form: Form) -> str:
        """Returns a regular expression for the names of the views that do not apply."""
        made = {view.name for view in self._made_views(study) if view.form == form}
        views = PRESENTATIONS[study].views_with_files
        names = [view.name for view in views if view.form == form and view.name not in made]
        return "|".join(names) or "(?!)"

    def _take(self, plan: Plan) -> None:
        """Adds a plan's jobs to those that the rules may ask about."""
        self._plans[plan.study.rule] = plan
        needs = Needs(plan.jobs, plan.data)
        self._needs |= {job.output: needs for job in plan.jobs}
        self._add([*plan.jobs, *plan.finals, *plan.on_request])

    def _add(self, jobs: list[Job]) -> None:
        self._jobs = {(job.rule, job.name): job for job in jobs if not job.marker} | self._jobs
        self.schedule.add(jobs)

    def job(self, rule: str, name: str, study: str | None) -> Job:
        """Returns the job that Snakemake asks about, and tells Snakemake whether to run it.

        `study` is the only one that has jobs of this rule, if there is just one.
        """
        with _stopping_on_mistakes():
            self.engine.attach()
            job = self._known(rule, name) or self._find(rule, name, study)
            planned = self.engine.leads and self.schedule.producer(job.output)
            self.engine.take_charge_of(job.output, run=bool(planned) and self.schedule.is_due(job))
        return job

    def _known(self, rule: str, name: str) -> Job | None:
        """Returns the job or the batch of that rule and name, if it has been planned or read."""
        if self.engine.leads and rule in paths.BATCHED:
            return self.schedule.producer(paths.marker(rule, name))
        return self._jobs.get((rule, name))

    def _find(self, rule: str, name: str, study: str | None) -> Job:
        """Plans the studies until one has the job. A cluster job reads its saved file instead."""
        if not self.engine.leads:
            self._jobs[rule, name] = read_job(_job_file(rule, name))
            return self._jobs[rule, name]
        plans = list(map(self._plan, [study] if study else self.studies))
        if rule == "write_report":
            self._add([report_of(plans)])
        for other in DESIGNS.keys() - self._plans.keys():
            if not self._known(rule, name):
                plan = self._built.get(other) or build_plan(self._config, other, self._names)
                has_it = any(name in (job.name, job.batch) for job in plan.of(rule))
                if has_it and not plan.problems:
                    self._take(plan)
        if job := self._known(rule, name):
            return job
        # A file of other settings can be read, but not made.
        if rule in paths.BATCHED:
            return BatchJob(rule=rule, name=name, members=())
        return self._jobs.setdefault((rule, name), Job(rule=rule, name=name))

    def gpus(self, job: Job) -> int:
        """Returns how many GPUs a job asks for."""
        return job.gpus or int(job.wants_gpu and self.engine.on_a_cluster)

    def request(self, job: Job, attempt: int) -> tuple[int, int]:
        """Returns the megabytes and the minutes to ask for. Each attempt asks for more."""
        if not (self.engine.leads and self.schedule.producer(job.output)):
            return 0, 1  # In a cluster job, which has what it asked for.
        job = self.schedule.members(job)[-1]  # The jobs of a batch are much alike.
        needs = self._needs[job.output]
        compute = self._config.compute
        megabytes = needs.megabytes(job) * (attempt + 1) // 2 if compute.request_memory else 0
        minutes = needs.minutes(job, bool(self.gpus(job))) * 2 ** (attempt - 1)
        return megabytes, math.ceil(min(minutes, 60 * compute.longest_hours))

    def of(self, rule: str, name: str = paths.CURRENT, study: str | None = None) -> "RuleJobs":
        """Returns what fills in one rule. `name` is the part of its output that names a job."""
        return RuleJobs(self, rule, name, study)

    def outputs(self, *rules: str) -> InputFunction:
        """Returns the input function of a target: the outputs of these rules in all studies."""
        return self._for_target(
            lambda plans: [job.output for plan in plans for rule in rules for job in plan.of(rule)]
        )

    @property
    def finals(self) -> InputFunction:
        """The input function for all studies' tables, figures and pages."""
        return self._for_target(
            lambda plans: [path for plan in plans for job in plan.finals for path in job.outputs]
        )

    @property
    def lost(self) -> InputFunction:
        """The input function for stored work that is gone, though no due job needs it."""

        def files(plans: list[Plan]) -> list[Path]:
            jobs = [job for plan in plans for job in (*plan.jobs, *plan.finals)]
            ends = self.schedule.unawaited_outputs(jobs)
            return [path for path in ends if not isinstance(self.schedule.producer(path), FinalJob)]

        return self._for_target(files)

    def _for_target(self, choose: Callable[[list[Plan]], list[Path]]) -> InputFunction:
        """Returns an input function for the files that `choose` picks from all studies' plans."""

        def files(wildcards: Any) -> list[str]:
            with _stopping_on_mistakes():
                self.engine.attach()
                chosen = choose(list(map(self._plan, self.studies)))
                return list(map(str, self.schedule.targets(chosen)))

        return files

    def _review(self, steps: list[Step]) -> None:
        """Checks the jobs that Snakemake is about to run, and then prepares the folder for them."""
        with _stopping_on_mistakes():
            running: list[Job] = []
            for step in steps:
                confirmed = self._confirmed(step)
                if confirmed and step.runs:
                    running.append(confirmed)
            members = [member for job in running for member in self.schedule.members(job)]
            raise_all([*phantom_objections(self._config), *forcing_objections(members)])
            plans = list(self._plans.values())
            if self.engine.executes:
                raise_all([problem for plan in plans for problem in objections(plan, members)])
            warnings = list(self._names.notices)
            warnings += [warning for plan in plans for warning in plan.study.warnings]
            warnings += filter(None, [unmasked_warning(plans)])
            if self.engine.executes:
                paths.JOBS.mkdir(parents=True, exist_ok=True)
                try_lock(paths.RUN_LOCK, shared=True)  # Keeps `clean` away until this process ends.
                self._running += running
                warnings += begin(plans, self.schedule, running, self.engine.on_a_cluster)
        for warning in dict.fromkeys(warnings):
            print(f"Warning: {warning}", file=sys.stderr)
        if self.engine.executes and self.engine.is_idle:  # Snakemake then calls no handler.
            self._show_results()

    def _confirmed(self, step: Step) -> Job | None:
        """Returns the planned job, if Snakemake is about to do with it what the schedule says."""
        path = step.outputs[0]
        job = self.schedule.producer(path)
        if not job:
            if step.runs:
                raise StudyError(f"These settings do not make {path}. Use those that it came from.")
            return None
        due = self.schedule.is_due(job)
        if set(step.outputs) != set(job.outputs):
            raise StudyError(f"The rule {job.rule} has other outputs than its job writes.")
        # A final rule that is itself the target also runs for a missing benchmark file.
        if step.runs and not due and not isinstance(job, FinalJob):
            raise unsupported(f"Snakemake was about to make {path} again, though it is finished")
        if due and not step.runs and not self.engine.skips_rules:
            raise unsupported(f"Snakemake was about to pass over {path}, though it is out of date")
        return job

    def started(self) -> None:
        """Stops a run that Snakemake has begun without the review."""
        with _stopping_on_mistakes():
            if not self.engine.reviewed:
                raise unsupported("Snakemake did not let endostride check which jobs it would run")

    def finished(self) -> None:
        """Shows the results, unless something that they rest on has changed meanwhile."""
        inspector = Inspector()
        for job in self._running:
            if isinstance(job, FinalJob) and not _is_current(job, inspector):
                print(f"{job.output} changed while this ran. Start again.", file=sys.stderr)
                raise SystemExit(1)
        self._show_results()

    def _show_results(self) -> None:
        """Prints each study's Table 1 and the path of the report, as far as they are up to date."""

        def is_current(path: Path) -> bool:
            maker = self.schedule.producer(path)
            return bool(maker and (maker in self._running or not self.schedule.is_due(maker)))

        shown = [plan.presentation for plan in self._plans.values()]
        for table in filter(is_current, (presentation.unusable for presentation in shown)):
            if summary := summary_of(table):
                print(summary)
        tables = [presentation.folder / paths.TABLE_1 for presentation in shown]
        for table in filter(is_current, tables):
            print(f"\n{table.read_text(encoding='utf-8')}\nResults: {table.parent.resolve()}")
        pages = [paths.REPORT, *(presentation.own_page for presentation in shown)]
        if report := next(filter(is_current, pages), None):
            print(f"Report: {report.resolve()}")
        elif is_current(paths.CONTACT_SHEETS):
            print(f"Frames to check: {paths.CONTACT_SHEETS.resolve()}")


def _job_file(rule: str, name: str) -> Path:
    if rule in paths.BATCHED:
        return paths.marker(rule, name).with_suffix(".json")
    return paths.job_file(rule, name)


def _is_current(job: Job, inspector: Inspector) -> bool:
    return all(path.exists() for path in job.made_from) and inspector.is_sound(job)


class RuleJobs:
    """Fills in the directives of one rule."""

    def __init__(self, binding: Binding, rule: str, name: str, study: str | None) -> None:
        self._binding = binding
        self._rule = rule
        self._name = name
        self._study = study
        self.file = str(_job_file(rule, name))
        self.log = paths.log(rule, name)
        self.benchmark = paths.benchmark(rule, name)

    def _job(self, wildcards: Any) -> Job:
        name = self._name.format(**dict(wildcards.items()))
        return self._binding.job(self._rule, name, self._study)

    def input(self, name: str) -> InputFunction:
        """Returns the input function for the job's inputs of that name."""

        def files(wildcards: Any) -> list[str]:
            job = self._job(wildcards)
            schedule = self._binding.schedule
            if not self._binding.engine.leads:  # Only jobs of the same group are still to come.
                return [str(path) for path in job.inputs.get(name, ()) if not path.exists()]
            names = list(map(str, schedule.inputs(job, name)))
            # The date of an input says nothing about a job that the schedule lets rest.
            return names if not names or schedule.is_due(job) else without_dates(names)

        return files

    def missing_frames(self, wildcards: Any) -> list[str]:
        """Returns the files of decoded frames that the job reads, and that are still to be made."""
        job = self._job(wildcards)
        planned = self._binding.engine.leads and job.inputs
        return list(map(str, self._binding.schedule.missing_frames(job))) if planned else []

    def threads(self, wildcards: Any) -> int:
        """Returns the job's threads."""
        return self._job(wildcards).threads

    def gpus(self, wildcards: Any) -> int:
        """Returns how many GPUs the job asks for."""
        return self._binding.gpus(self._job(wildcards))

    def megabytes(self, wildcards: Any, attempt: int) -> int:
        """Returns the memory that this attempt asks for."""
        megabytes, _ = self._binding.request(self._job(wildcards), attempt)
        return megabytes

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Returns the time that this attempt asks for."""
        _, minutes = self._binding.request(self._job(wildcards), attempt)
        return minutes


@contextmanager
def _stopping_on_mistakes() -> Iterator[None]:
    """Prints a user's mistake and exits, since Snakemake would bury it under a traceback."""
    try:
        yield
    except (StudyError, OSError) as error:
        print(f"endostride cannot start:\n{error}", file=sys.stderr)
        raise SystemExit(1) from None


def allocation(wildcards: Any, resources: Any) -> list[str]:
    """Returns a job's flags --gpus and --nodes, from the resources that Snakemake gave it.

    The GPUs are those of each node, whether they were asked for as gpu=2 or as gres=gpu:2.
    """
    gres = re.search(
        r"\bgpu(?::[^:,]*[^\d:,'][^:,']*)?(?::(\d+))?", str(resources.get("gres") or "")
    )
    gpus = (gres[1] or 1) if gres else resources.get("gpu") or 0
    return ["--gpus", str(gpus), "--nodes", str(resources.get("nodes") or 1)]
