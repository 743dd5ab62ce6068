"""Runs a job's stages, and leaves the results folder such that the next run can go on."""

from collections.abc import Hashable, Sequence
from importlib import import_module
from pathlib import Path

from endostride.errors import DamagedFile, StudyError, raise_all
from endostride.formats.atomic import write_text
from endostride.formats.damage import checksum, set_aside
from endostride.formats.remembering import remembering
from endostride.jobs import paths
from endostride.jobs.receipts import made_from, read_receipt, receipt_for
from endostride.jobs.records import BatchJob, ExtractJob, FinalJob, Job, read_job
from endostride.stages.launch import Allocation


def run_job(file: Path, allocation: Allocation) -> None:
    """Runs the job in `file`, which may be a batch of several."""
    job = read_job(file)
    with remembering():
        if isinstance(job, BatchJob):
            _run_batch(job, allocation)
        else:
            _run_together([job], allocation)


def _run_batch(batch: BatchJob, allocation: Allocation) -> None:
    """Runs every member, even after one has failed. The marker says that all are done."""
    groups: dict[Hashable, list[Job]] = {}
    for job in map(read_job, batch.members):
        if not (job.output.exists() and read_receipt(job)):  # Else an earlier attempt has done it.
            key = job.decoding if isinstance(job, ExtractJob) else job.name
            groups.setdefault(key, []).append(job)
    problems = []
    for jobs in groups.values():
        try:
            _run_together(jobs, allocation)
        except StudyError as error:
            problems.append(str(error))
    raise_all(list(dict.fromkeys(problems)))
    write_text(batch.output, "".join(f"{file}\n" for file in batch.members))


def _run_together(jobs: Sequence[Job], allocation: Allocation) -> None:
    """Runs one job; or several that store the same video, each at its own size."""
    job = jobs[0]
    for path, expected in job.code.items():
        if not path.exists() or checksum(path) != expected:
            raise StudyError(f"{path} has changed since this run began. Start the workflow again.")
    try:
        if job.makes_an_encoder:  # Its stage lists the checksums in the encoder's own folder.
            _run_stages(jobs, allocation)
            return
        for member in jobs:
            member.receipt.unlink(missing_ok=True)
        source = made_from(job)
        _run_stages(jobs, allocation)
        for member in jobs:
            receipt_for(member, source).write(member.receipt)
    except DamagedFile as error:
        # An encoder that the user brought is theirs, wherever they keep it.
        was_brought = job.brought and error.path.is_relative_to(job.brought)
        if was_brought or not error.path.is_relative_to(paths.RESULTS):
            raise
        raise StudyError(
            f"{error.path} cannot be read: {error.reason}. It is now {set_aside(error.path)}. "
            "Start the workflow again to have it made anew."
        ) from error


def _run_stages(jobs: Sequence[Job], allocation: Allocation) -> None:
    """Runs the modules of this package that do the jobs' work. Most are named as their rule."""
    job = jobs[0]
    if isinstance(job, ExtractJob):
        import_module("endostride.stages.extract_frames").store(jobs, allocation)
        return
    stages = [job.rule]
    if isinstance(job, FinalJob):
        stages = list(job.steps)
    elif job.output.is_relative_to(paths.EVALUATIONS):
        stages = ["fit_probe"]
    elif job.output.is_relative_to(paths.EMBEDDINGS):
        stages = ["embed"]
    for name in stages:
        import_module(f"endostride.stages.{name}").run(job.file, allocation)
