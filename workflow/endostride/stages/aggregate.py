"""Computes every metric from the predictions, and works out the intervals."""

from pathlib import Path

from endostride.formats.results import write_results
from endostride.jobs import paths
from endostride.report.cohort import COHORT, cohort_table
from endostride.report.ranking import write_ranking
from endostride.report.subgroup_scores import SUBGROUPS, write_subgroups
from endostride.report.summary import write_summaries
from endostride.report.views.data import videos_table
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes the CSV files of the study that the job in `file` is about."""
    job, study, presentation = read_final_job(file)
    scores = write_summaries(study, presentation)
    if presentation.ranking in job.outputs:
        write_ranking(presentation.ranking, study, scores)
    if presentation.lists_videos:
        write_results(paths.VIDEOS, videos_table(study))
    if presentation.folder / SUBGROUPS in job.outputs:
        write_subgroups(study, presentation, scores)
    if presentation.folder / COHORT in job.outputs:
        write_results(presentation.folder / COHORT, cohort_table(study))
