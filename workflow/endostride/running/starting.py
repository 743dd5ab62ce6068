"""What happens to the results folder when a run begins: under the lock, and before any job."""

import shutil
from collections.abc import Iterator, Sequence

from endostride.config.parts import dataset_named
from endostride.config.schema import Config
from endostride.datasets.fingerprints import holds_content
from endostride.formats.atomic import update_text
from endostride.formats.damage import set_aside
from endostride.formats.encoder import KEPT_WEIGHTS, WEIGHTS
from endostride.formats.origins import ORIGIN, Origin, embedding_file, origin_of
from endostride.formats.weights import (
    record_checksums,
    recorded_checksums,
    unsound_files,
    weight_files,
)
from endostride.jobs import paths
from endostride.jobs.inspection import Inspector
from endostride.jobs.receipts import read_receipt, write_receipt
from endostride.jobs.records import (
    BaselineJob,
    EmbedJob,
    ExtractJob,
    FinalJob,
    FitJob,
    Job,
    PretrainJob,
)
from endostride.jobs.schedule import Schedule
from endostride.running.plans import Plan, report_of, started_configs
from endostride.running.roster import Roster
from endostride.study.archives import sharing_an_archive
from endostride.study.primary import record_primary



def phantom_objections(config: Config) -> list[str]:
    """The phantom is what a forgotten config file gives, and it would replace the real tables."""

    def real(settings: Config) -> list[str]:
        return [
            name
            for name, source in settings.datasets.items()
            if not dataset_named(source.kind).synthetic
        ]

    return [
        f"This folder holds a study of {', '.join(names)}, and these settings are the phantom's. "
        "Did you forget --configfile? To try the phantom, use another folder (-d). To let it "
        f"replace that study's tables here, delete {paths.started(study)}."
        for study, started in ({} if real(config) else started_configs()).items()
        if (names := real(started))
    ]


def forcing_objections(running: Sequence[Job]) -> list[str]:
    """Snakemake deletes an output before it runs the job."""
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
    """`running` are the jobs that this run will carry out. Returns what the user should know."""
    notices: list[str] = []
    for plan in plans:
        plan.save()
        update_text(paths.started(plan.study.rule), plan.study.name)
        if not (roster := paths.roster(plan.study.rule, plan.study.name)).exists() or running:
            Roster.of(plan, schedule, running, on_a_cluster).write(roster)
        notices += [notice for job in plan.jobs for notice in _adopt(job, schedule.inspector)]
    for shared in sharing_an_archive(job for plan in plans for job in plan.jobs):
        shared.save()
    report = report_of(plans)
    report.save()
    notices += [notice for job in running for notice in _make_room(job, schedule)]
    for job in running:
        if companions := schedule.members(job)[:-1]:
            schedule.as_told(job).save()
        for each in companions:  # As Snakemake does for the job that it sees.
            each.output.unlink(missing_ok=True)
    rules = {job.rule for job in running}
    for plan in plans:
        if plan.presentation.rules.scores in rules:
            record_primary(plan.study)
        # Tables of earlier settings would otherwise outlive a run that fails half-way.
        if any(job.rule in rules and job.writes_tables for job in plan.finals):
            finals = [*plan.finals, *plan.on_request]
            if plan.study.rule in plan.study.config.studies:
                finals.append(report)
            for job in filter(schedule.is_due, finals):
                _remove_outputs(job)
    return notices


def _remove_outputs(job: FinalJob) -> None:
    for path in job.outputs:
        path.unlink(missing_ok=True)
    if "aggregate" in job.steps:
        for study in job.studies:
            shutil.rmtree(paths.predictions(study), ignore_errors=True)


def _adopt(job: Job, inspector: Inspector) -> Iterator[str]:
    """Gives work of the first release the stamps that it lacks, unless its date speaks against it.

    That must happen now: a job that finds a folder without a stamp empties it.
    """
    if isinstance(job, PretrainJob | BaselineJob):
        folder = job.output.parent
        if weight_files(folder) and not recorded_checksums(folder):
            record_checksums(folder)
    elif isinstance(job, EmbedJob) and _can_be_identified(job):
        folders = [folder for each in job.sets for folder in each.folders.values()]
        for folder in (f for f in folders if f.exists() and not origin_of(f)):
            current = inspector.current_files(job, folder)
            outdated = [file for file in folder.glob("*.parquet") if file.name not in current]
            for file in outdated:
                file.unlink()
            if outdated:
                yield f"{folder} held embeddings older than their weights. They are made again."
            Origin(made_from=inspector.made_from(job)).write(folder / ORIGIN)
    elif (
        isinstance(job, FitJob) and job.trains and not read_receipt(job) and _can_be_identified(job)
    ):
        if not inspector.is_adoptable(job):
            return
        Origin(made_from=inspector.made_from(job)).write(job.output.parent / ORIGIN)
        if job.output.exists():
            write_receipt(job, inspector.made_from(job))


def _can_be_identified(job: Job) -> bool:
    return all(path.exists() or weight_files(path.parent) for path in job.made_from)


def _make_room(job: Job, schedule: Schedule) -> Iterator[str]:
    folder = job.output.parent
    if isinstance(job, PretrainJob | BaselineJob):
        for file in unsound_files(folder):
            if file.exists():
                yield f"{file} differs from its checksum. It is now {set_aside(file)}."
    if isinstance(job, PretrainJob) and (folder / WEIGHTS).exists() and not schedule.is_forced(job):
        (folder / WEIGHTS).replace(folder / KEPT_WEIGHTS)
    if isinstance(job, EmbedJob) and schedule.is_forced(job):
        for each in job.sets:
            for path in each.folders.values():
                for store in job.stores.values():
                    embedding_file(path, store).unlink(missing_ok=True)
