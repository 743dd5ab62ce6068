"""Computes every metric from the predictions, and works out the intervals."""

from pathlib import Path

from endostride.formats.results import write_results
from endostride.jobs import paths
from endostride.report.ranking import write_ranking
from endostride.report.summary import write_summaries
from endostride.report.views.data import videos_table
from endostride.running.own_files import has_stamp
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes the CSV files of the study that the job in `file` is about."""
    job, study, presentation = read_final_job(file)
    scores = write_summaries(study, presentation)
    ranking = presentation.ranking
    if ranking in job.outputs:
        write_ranking(ranking, study, scores)
    elif ranking.is_file() and has_stamp(ranking, "results"):
        ranking.unlink()  # It is from when the study had several tasks.
    if presentation.lists_videos:
        write_results(paths.VIDEOS, videos_table(study))
