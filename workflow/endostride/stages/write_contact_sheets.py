"""Shows what was stored, before any training."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.plan import paths
from endostride.plan.study import study_of
from endostride.report.page import render_contact_sheets
from endostride.stages.launch import Allocation
from endostride.studies.stride.focus import labelled_task


def run(file: Path, allocation: Allocation) -> None:
    task = labelled_task(study_of(file, "stride").tasks)
    write_text(paths.CONTACT_SHEETS, render_contact_sheets(task))
