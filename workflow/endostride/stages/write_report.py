"""Writes an HTML report."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.jobs.records import FinalJob
from endostride.presets import DESIGNS, presentation_of
from endostride.report.page import render_report
from endostride.report.results import Results
from endostride.stages.launch import Allocation
from endostride.study.record import StudyRecord


def run(file: Path, allocation: Allocation) -> None:
    """Writes the page of the studies that the job in `file` is about, the main study first."""
    job = FinalJob.read(file)
    studies = [StudyRecord.read(job.studies[name]) for name in DESIGNS if name in job.studies]
    page = render_report([(Results(study), presentation_of(study)) for study in studies])
    write_text(job.output, page)
