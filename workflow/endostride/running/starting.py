"""Prepares the results folder when a run begins: under the lock, and before any job.

A plan is every job of one study, and a roster is the list of them that the display shows. A job is
due if it has to run, and leaves a receipt when it has finished. A batch is several short jobs, its
members, in one process. Final jobs write tables, figures and pages. A store is the file of one
video's decoded frames.
"""

import shutil
from collections.abc import Iterator, Sequence

from endostride.config.parts import dataset_named
from endostride.config.schema import Config
from endostride.datasets.fingerprints import holds_content
from endostride.formats.atomic import update_text
from endostride.formats.damage import set_aside
from endostride.formats.encoder import KEPT_WEIGHTS, WEIGHTS
from endostride.formats.kept import VECTORS, kept_files, kept_grids
from endostride.formats.origins import embedding_file
from endostride.formats.weights import unsound_files
from endostride.jobs import paths
from endostride.jobs.checkpoints import CheckpointedJob
from endostride.jobs.records import (
    BatchJob,
    EmbedJob,
    ExtractJob,
    FinalJob,
    FitJob,
    Job,
    PretrainJob,
)
from endostride.running.own_files import has_stamp
from endostride.running.plans import Plan, report_of, started_configs
from endostride.running.roster import Roster
from endostride.running.schedule import Schedule
from endostride.study.archives import sharing_an_archive
from endostride.study.primary import record_primary
from endostride.upgrade.receipts import adopt


def phantom_objections(config: Config) -> list[str]:
    """Returns a problem if the phantom would replace the tables of a real study.

    The phantom is the built-in video, and is what a forgotten config file gives.
    """
    if _real_datasets(config):
        return []
    real = {study: _real_datasets(started) for study, started in started_configs().items()}
    return [
        f"This folder holds a study of {', '.join(names)}, and these settings are the phantom's. "
        "Did you forget --configfile? To try the phantom, use another folder (-d). To let it "
        f"replace that study's tables here, delete {paths.started(study)}."
        for study, names in real.items()
        if names
    ]


def _real_datasets(config: Config) -> list[str]:
    datasets = config.datasets.items()
    return [name for name, options in datasets if not dataset_named(options.kind).synthetic]


def forcing_objections(running: Sequence[Job]) -> list[str]:
    """Returns a problem for each store that is to be made again, though its source is gone."""
    return [
        f"{job.output} cannot be made again, since {job.video.source} is gone. Put that back, or "
        "do not force extract_frames."
        for job in running
        if isinstance(job, ExtractJob) and job.output.exists()
        if not holds_content(job.video.own_source)
    ]


def begin(
    plans: Sequence[Plan], schedule: Schedule, running: Sequence[Job], on_a_cluster: bool = False
) -> list[str]:
    """Saves the plans, and clears the way for the jobs that are about to be `running`.

    Returns what the user should know.
    """
    notices: list[str] = []
    for plan in plans:
        plan.save()
        update_text(paths.started(plan.study.rule), plan.study.name)
        roster = paths.roster(plan.study.rule, plan.study.name)
        if running or not roster.exists():
            Roster.of(plan, schedule, running, on_a_cluster).write(roster)
        notices += [notice for job in plan.jobs for notice in adopt(job)]
    for shared in sharing_an_archive(job for plan in plans for job in plan.jobs):
        shared.save()
    for run in (job for plan in plans for job in plan.jobs if isinstance(job, CheckpointedJob)):
        run.save()  # Another study may have the same run, without its checkpoints.
    report = report_of(plans)
    report.save()
    for job in running:
        notices += _make_room(job, schedule)
    rules = {job.rule for job in running}
    for plan in plans:
        if plan.presentation.rules.scores in rules:
            record_primary(plan.study)
            _remove_summaries_without_a_job(plan)
        # Tables of earlier settings would otherwise outlive a run that fails half-way.
        if any(job.rule in rules and job.writes_tables for job in plan.finals):
            finals = [*plan.finals, *plan.on_request]
            if plan.study.rule in plan.study.config.studies:
                finals.append(report)
            for job in filter(schedule.is_due, finals):
                _remove_outputs(job)
    return notices


def _remove_summaries_without_a_job(plan: Plan) -> None:
    """Removes the CSV files that only earlier settings asked for, such as subgroups.csv."""
    made = {path for job in plan.finals for path in job.outputs}
    for path in set(plan.presentation.every_file) - made:
        if path.suffix == ".csv" and path.exists() and has_stamp(path, "results"):
            path.unlink()


def _remove_outputs(job: FinalJob) -> None:
    for path in job.outputs:
        path.unlink(missing_ok=True)
    if "aggregate" in job.steps:
        for study in job.studies:
            shutil.rmtree(paths.predictions(study), ignore_errors=True)


def _make_room(job: Job, schedule: Schedule) -> Iterator[str]:
    """Moves away what the job must not build on. Yields what the user should know."""
    if isinstance(job, BatchJob):
        job.save()
        for member in schedule.members(job):
            member.receipt.unlink(missing_ok=True)  # The batch passes over one that has it.
            if not isinstance(member, ExtractJob):  # A store stays until its successor is whole.
                member.output.unlink(missing_ok=True)
    folder = job.output.parent
    if job.makes_an_encoder:
        for file in unsound_files(folder):
            if file.exists():
                yield f"{file} differs from its checksum. It is now {set_aside(file)}."
    if isinstance(job, PretrainJob) and (folder / WEIGHTS).exists():
        is_checkpoint = isinstance(job, CheckpointedJob) and not job.trains
        if is_checkpoint or not schedule.is_forced(job):
            (folder / WEIGHTS).replace(folder / KEPT_WEIGHTS)
    if schedule.is_forced(job):
        _forget_passes(job)


def _forget_passes(job: Job) -> None:
    """Sees to it that a forced job runs its encoder again, and takes over no earlier result."""
    if isinstance(job, EmbedJob):
        stores = job.stores.values()
        own = (embedding_file(folder, store) for folder in job.folders for store in stores)
        for file in (*own, *kept_files(job.root, stores, VECTORS)):
            file.unlink(missing_ok=True)
        job.model_copy(update={"afresh": True}).save()
    elif isinstance(job, FitJob) and job.shares_grids:
        shutil.rmtree(kept_grids(job.root), ignore_errors=True)
