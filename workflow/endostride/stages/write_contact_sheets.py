"""Shows what was stored, before any training."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.jobs import paths
from endostride.report.focus import labelled_task
from endostride.report.page import render_contact_sheets
from endostride.stages.launch import Allocation
from endostride.study.record import study_of


def run(file: Path, allocation: Allocation) -> None:
    task = labelled_task(study_of(file, "stride").tasks)
    write_text(paths.CONTACT_SHEETS, render_contact_sheets(task))
