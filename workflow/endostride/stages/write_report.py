"""Writes the HTML report."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.plan import paths
from endostride.plan.jobs import StudyJob
from endostride.report.page import render_page
from endostride.report.results import Results
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    write_text(paths.REPORT, render_page(Results(StudyJob.read(file))))
