"""Lists the blank, frozen and blurred stretches of a study's videos."""

from pathlib import Path

from endostride.formats.results import write_results
from endostride.report.unusable import survey, table_of
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes unusable.csv for the study that the job in `file` is about."""
    job, study, presentation = read_final_job(file)
    videos = survey(job.inputs["whole_frames"], study.config.dataset)
    write_results(presentation.unusable, table_of(list(videos.values())))
