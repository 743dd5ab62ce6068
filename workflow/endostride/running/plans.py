"""From settings to every job of a study."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from endostride.config.load import load_config
from endostride.config.parts import is_plugin
from endostride.config.schema import Config
from endostride.errors import StudyError
from endostride.jobs import paths
from endostride.jobs.names import Names
from endostride.jobs.records import FinalJob, Job
from endostride.presets import DESIGNS, presentation_of
from endostride.running.finals import final_jobs, jobs_on_request, report_job
from endostride.running.own_files import inputs_in_the_way
from endostride.study.archives import archive_downloads
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan
from endostride.study.guard import waiting_for
from endostride.study.planner import plan_study
from endostride.study.record import StudyRecord


class Plan:
    """Every job of one study, and what is wrong with it."""

    def __init__(self, builder: PlanBuilder, study: StudyRecord) -> None:
        self.study = study
        self.names = builder.names
        self.presentation = presentation_of(study)
        footage_jobs = builder.guard.footage_jobs()
        self.finals = [
            waiting_for(footage_jobs, job) for job in final_jobs(study, self.presentation)
        ]
        """Those that write its tables, figures and pages."""
        self.on_request = jobs_on_request(study, self.presentation)
        """Those of the views that do not apply."""
        self.has_default_folds = builder.has_default_folds
        self.data: list[DataPlan] = builder.data_plans
        # Jobs of one name do the same work, such as the default cell of every ablation.
        data_jobs = [job for each in self.data for job in each.jobs]
        every_job = (*archive_downloads(self.data), *data_jobs, *footage_jobs, *builder.jobs)
        by_name = {(job.rule, job.name): job for job in every_job}
        self.jobs = [waiting_for(footage_jobs, job) for job in by_name.values()]
        """Those whose outputs are named after their content."""
        problems = [problem for each in self.data for problem in each.problems]
        problems += [*builder.problems, *builder.guard.problems]
        problems += inputs_in_the_way(builder.config.model_dump())
        self.problems = list(dict.fromkeys(problems))
        """The plan must not be run unless this is empty."""

    def of(self, rule: str) -> list[Job]:
        """Returns its jobs of one rule."""
        return [job for job in (*self.jobs, *self.finals, *self.on_request) if job.rule == rule]

    def save(self) -> None:
        self.names.save()
        for each in self.data:
            each.save()
        for job in (*self.jobs, *self.finals, *self.on_request, self.study):
            job.save()


def build_plan(config: Config, study: str = "stride", names: Names | None = None) -> Plan:
    """Reads the listings of the data sets, and writes nothing under results.

    Plans that are to run together must share their `names`.
    """
    builder = PlanBuilder(config, names or Names())
    return Plan(builder, plan_study(builder, DESIGNS[study](config)))


def report_of(plans: Sequence[Plan]) -> FinalJob:
    """The one page for those of the `plans` that are in `studies`."""
    shown = [plan for plan in plans if plan.study.rule in plan.study.config.studies] or plans
    return report_job([plan.study for plan in shown], [job for p in shown for job in p.finals])


def _started(study: str) -> StudyRecord | Config | None:
    """Of the first release, only the settings can be read. A lost record is passed over."""
    with suppress(StudyError, OSError, ValueError, KeyError):
        file = paths.job_file(study, paths.started(study).read_text())
        saved: dict[str, Any] = json.loads(file.read_bytes())
        return StudyRecord.read(file) if "format" in saved else load_config(saved["config"], [file])
    return None


def started_configs() -> dict[str, Config]:
    """The settings that each study was last run with here."""
    found = {study: each for study in DESIGNS if (each := _started(study))}
    return {
        name: each.config if isinstance(each, StudyRecord) else each for name, each in found.items()
    }


def started_studies() -> list[StudyRecord]:
    studies = []
    for name in DESIGNS:
        if isinstance(found := _started(name), StudyRecord):
            studies.append(found)
        # A plug-in must not run on the word of a stored file.
        elif found and not any(is_plugin(each.kind) for each in found.datasets.values()):
            with suppress(StudyError):
                studies.append(build_plan(found, name).study)
    return studies
