"""Shows the stored frames on the page, as a strip of small frames for each video."""

from endostride.report.blocks import ContactSheets, contact_sheets
from endostride.report.results import Results

_MOST_VIDEOS = 300


def page(results: Results) -> list[ContactSheets]:
    """Returns a few frames of each video, with the labels of the first task that has any."""
    task = results.study.labelled_task
    return [contact_sheets(task, results.indices[task.name], most=_MOST_VIDEOS)]
