"""Runs a job's stage, and leaves the results folder such that the next run can go on."""

from importlib import import_module
from pathlib import Path

from endostride.errors import DamagedFile, StudyError
from endostride.formats.damage import set_aside
from endostride.plan import paths
from endostride.plan.jobs import Job
from endostride.plan.receipts import made_from, write_receipt
from endostride.stages.launch import Allocation

_STAGE_OF_RULE = {
    "embed_colour": "embed",
    "write_msn_report": "write_report",
    **{f"evaluate_{name}": "evaluate" for name in ("linear", "anomaly", "matrix", "controls")},
}


def run_job(file: Path, allocation: Allocation) -> None:
    job = Job.read_outline(file)
    stage = import_module(f"endostride.stages.{_STAGE_OF_RULE.get(job.rule, job.rule)}")
    try:
        if not job.leaves_receipt:
            stage.run(file, allocation)
            return
        job.receipt.unlink(missing_ok=True)
        source = made_from(job)
        stage.run(file, allocation)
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
