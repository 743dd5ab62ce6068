"""Shows what was stored, before any training."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.formats.dataset import DatasetIndex
from endostride.plan import paths
from endostride.plan.jobs import stride_study_of
from endostride.report.page import render_contact_sheets
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    write_text(
        paths.CONTACT_SHEETS, render_contact_sheets(DatasetIndex.read(stride_study_of(file).index))
    )
