"""Reads what a job that writes tables or figures is about."""

from pathlib import Path

from endostride.jobs.records import FinalJob
from endostride.presets import presentation_of
from endostride.report.presentation import Presentation
from endostride.study.record import StudyRecord


def read_final_job(file: Path) -> tuple[FinalJob, StudyRecord, Presentation]:
    """Returns the job in `file`, its one study, and how that is shown."""
    job = FinalJob.read(file)
    (study_file,) = job.studies.values()
    study = StudyRecord.read(study_file)
    return job, study, presentation_of(study)
