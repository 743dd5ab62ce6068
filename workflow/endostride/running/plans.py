"""Goes from the settings to every job of a study, and finds the studies that were run before.

A study is named by a key of `DESIGNS`, such as "stride". Its record says what was planned, and is
saved when it runs. A view is one table or figure, and its presentation is its set of views. A
plug-in is the user's own code.
"""

from collections.abc import Sequence
from contextlib import suppress

from endostride.config.parts import is_plugin
from endostride.config.schema import Config
from endostride.errors import StudyError
from endostride.jobs import paths
from endostride.jobs.names import Names
from endostride.jobs.records import FinalJob, Job
from endostride.presets import DESIGNS, presentation_of
from endostride.running.finals import final_jobs, jobs_on_request, report_job
from endostride.running.own_files import inputs_in_the_way
from endostride.running.unusable import with_every_video
from endostride.study.archives import archive_downloads
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan
from endostride.study.guard import waiting_for
from endostride.study.planner import plan_study
from endostride.study.record import StudyRecord
from endostride.study.sharing import decoding_once, taking_turns
from endostride.upgrade.study_records import settings_in_version_1


class Plan:
    """Every job of one study, and what is wrong with it."""

    def __init__(self, builder: PlanBuilder, study: StudyRecord) -> None:
        self.study = study
        self.names = builder.names
        self.presentation = presentation_of(study)
        footage_jobs = builder.guard.footage_jobs()
        self.finals = [
            waiting_for(footage_jobs, with_every_video(job, builder.data_plans))
            for job in final_jobs(study, self.presentation)
        ]
        """The jobs that write its tables, figures and pages."""
        self.on_request = jobs_on_request(study, self.presentation)
        """The jobs of the views that do not apply. They run only if their files are asked for."""
        self.has_default_folds = builder.has_default_folds
        self.data: list[DataPlan] = builder.data_plans
        # Jobs of one name do the same work, such as the default cell of every ablation.
        data_jobs = [job for data in self.data for job in data.jobs]
        every_job = (*archive_downloads(self.data), *data_jobs, *footage_jobs, *builder.jobs)
        by_name = {(job.rule, job.name): job for job in every_job}
        jobs = taking_turns(decoding_once(list(by_name.values())), self.data)
        self.jobs = [waiting_for(footage_jobs, job) for job in jobs]
        """All other jobs, whose outputs are named after their content."""
        problems = [problem for data in self.data for problem in data.problems]
        problems += [*builder.problems, *builder.guard.problems]
        problems += inputs_in_the_way(builder.config.model_dump())
        self.problems = list(dict.fromkeys(problems))
        """Messages about what is wrong. The plan must not be run unless this is empty."""

    def of(self, rule: str) -> list[Job]:
        """Returns its jobs of one rule."""
        return [job for job in (*self.jobs, *self.finals, *self.on_request) if job.rule == rule]

    def save(self) -> None:
        """Writes the names, the splits, each job's file and the study's record."""
        self.names.save()
        for data in self.data:
            data.save()
        for job in (*self.jobs, *self.finals, *self.on_request, self.study):
            job.save()


def build_plan(config: Config, study: str = "stride", names: Names | None = None) -> Plan:
    """Plans one study. It reads the listings of the data sets, and writes nothing under results.

    Plans that are to run together must share their `names`.
    """
    builder = PlanBuilder(config, names or Names())
    return Plan(builder, plan_study(builder, DESIGNS[study](config)))


def report_of(plans: Sequence[Plan]) -> FinalJob:
    """Returns the job of the one page for those of the `plans` that are in `studies`."""
    shown = [plan for plan in plans if plan.study.rule in plan.study.config.studies] or plans
    return report_job(
        [plan.study for plan in shown], [job for plan in shown for job in plan.finals]
    )


def _started(study: str) -> StudyRecord | Config | None:
    """Returns the record of the study's last run, or its settings alone if no more can be read."""
    with suppress(StudyError, OSError, ValueError, KeyError):  # A lost record is passed over.
        file = paths.job_file(study, paths.started(study).read_text())
        return settings_in_version_1(file) or StudyRecord.read(file)
    return None


def started_configs() -> dict[str, Config]:
    """Returns the settings that each study was last run with here."""
    configs = {}
    for study in DESIGNS:
        if found := _started(study):
            configs[study] = found.config if isinstance(found, StudyRecord) else found
    return configs


def started_studies() -> list[StudyRecord]:
    """Returns each study as it was last run here."""
    studies = []
    for name in DESIGNS:
        found = _started(name)
        if isinstance(found, StudyRecord):
            studies.append(found)
        # A plug-in must not run on the word of a stored file.
        elif found and not any(is_plugin(options.kind) for options in found.datasets.values()):
            with suppress(StudyError):
                studies.append(build_plan(found, name).study)
    return studies
