"""Writes an HTML report."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.plan.jobs import FinalJob, MsnStudyJob, StudyJob
from endostride.report.msn_results import MsnResults
from endostride.report.page import render_page
from endostride.report.results import Results
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    job = FinalJob.read(file)
    stride, msn = job.studies.get("stride"), job.studies.get("msn")
    page = render_page(
        Results(StudyJob.read(stride)) if stride else None,
        MsnResults(MsnStudyJob.read(msn)) if msn else None,
    )
    write_text(job.output, page)
