"""Writes an HTML report."""

from pathlib import Path
from pkgutil import resolve_name

from endostride.formats.atomic import write_text
from endostride.jobs.records import FinalJob
from endostride.report.page import Numbering, render_page
from endostride.report.results import Results
from endostride.stages.launch import Allocation
from endostride.study.record import StudyRecord

_SECTIONS = {
    "stride": "endostride.report.study_page:section",
    "msn": "endostride.presets.endossl.page:section",
}


def run(file: Path, allocation: Allocation) -> None:
    job = FinalJob.read(file)
    studies = [
        Results(StudyRecord.read(job.studies[name])) for name in _SECTIONS if name in job.studies
    ]
    number = Numbering()
    sections = [resolve_name(_SECTIONS[each.study.rule])(each, number) for each in studies]
    write_text(job.output, render_page(studies, sections))
