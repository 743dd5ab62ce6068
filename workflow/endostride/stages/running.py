"""Runs a job's stage, and leaves the results folder such that the next run can go on."""

from importlib import import_module
from pathlib import Path

from endostride.errors import DamagedFile, StudyError, raise_all
from endostride.formats.damage import checksum, set_aside
from endostride.formats.remembering import remembering
from endostride.jobs import paths
from endostride.jobs.receipts import made_from, read_receipt, write_receipt
from endostride.jobs.records import FinalJob, Job
from endostride.stages.launch import Allocation



def run_job(file: Path, allocation: Allocation) -> None:
    """With its companions. It goes last itself, since its output tells that all are done."""
    job, problems = Job.read_outline(file), list[str]()
    with remembering():
        for other in map(Job.read_outline, job.companions):
            # An earlier attempt may have finished it.
            if other.output.exists() and (not other.leaves_receipt or read_receipt(other)):
                continue
            try:
                _run_alone(other, allocation)
            except StudyError as error:
                problems.append(str(error))
        try:
            _run_alone(job, allocation)
        except StudyError as error:
            if not problems:
                raise
            problems.append(str(error))
    if problems:
        job.output.unlink(missing_ok=True)
        raise_all(list(dict.fromkeys(problems)))


def _run_alone(job: Job, allocation: Allocation) -> None:
    for path, expected in job.code.items():
        if not path.exists() or checksum(path) != expected:
            raise StudyError(f"{path} has changed since this run began. Start the workflow again.")
    try:
        if not job.leaves_receipt:
            _run_stages(job, allocation)
            return
        job.receipt.unlink(missing_ok=True)
        source = made_from(job)
        _run_stages(job, allocation)
        write_receipt(job, source)
    except DamagedFile as error:
        # An encoder that the user brought is theirs, wherever they keep it.
        brought = error.path.is_relative_to(job.brought) if job.brought else False
        if brought or not error.path.is_relative_to(paths.RESULTS):
            raise
        raise StudyError(
            f"{error.path} cannot be read: {error.reason}. It is now {set_aside(error.path)}. "
            "Start the workflow again to have it made anew."
        ) from error


def _run_stages(job: Job, allocation: Allocation) -> None:
    """Runs the modules of this package that do the job's work. Most are named as their rule."""
    stages = [job.rule]
    if isinstance(job, FinalJob):
        stages = list(job.steps)
    elif job.output.is_relative_to(paths.EVALUATIONS):
        stages = ["fit_probe"]
    elif job.output.is_relative_to(paths.EMBEDDINGS):
        stages = ["embed"]
    for name in stages:
        import_module(f"endostride.stages.{name}").run(job.file, allocation)
