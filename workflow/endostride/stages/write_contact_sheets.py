"""Shows what was stored, before any training."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.jobs import paths
from endostride.report.page import render_contact_sheets
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes frames.html for the study that the job in `file` is about."""
    _, study, _ = read_final_job(file)
    write_text(paths.CONTACT_SHEETS, render_contact_sheets(study.labelled_task))
